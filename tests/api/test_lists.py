"""Events in and lists out, in both modes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from nextclick.api.lists import ServedItem, ServedList
from nextclick.events.contract import Recommendation, RecommendedItem
from tests.api.harness import Shelf, eventually, ids, new_id

HUGE = {"attribute": "a", "any_of": [10**30]}


def test_a_list_reflects_the_click_that_asked_for_it(server, shelf, visitor):
    tent, stove = shelf.items[3], shelf.items[8]
    for other in (new_id() for _ in range(5)):
        shelf.ask(other, item_id=tent)
        shelf.ask(other, item_id=stove)

    event = {"visitor_id": visitor, "item_id": tent, "scenario": shelf.name, "event_id": "click"}
    served = server.anyone.post("/v1/events?recommend=true", json=event).json()

    assert (served["visitor_id"], served["event_id"], served["scenario"]) == (visitor, "click", shelf.name)
    assert "fallback" not in served and tent not in ids(served) and len(ids(served)) == 4
    best = served["items"][0]
    assert (best["item_id"], best["title"], best["price"]) == (stove, "Item 8", 18)
    assert (best["url"], best["image"]) == (f"/items/{stove}", f"/images/{stove}.png")
    assert server.anyone.get("/v1/recommendations", params={"visitor_id": visitor}).json() == served


@pytest.mark.parametrize(("served", "made"), [(ServedList, Recommendation), (ServedItem, RecommendedItem)])
def test_what_is_served_begins_with_the_fields_of_what_was_made(served, made):
    assert served.__struct_fields__[: len(made.__struct_fields__)] == made.__struct_fields__


def test_callers_at_the_same_moment_each_get_their_own_list(server, shelf):
    def click(number):
        visitor, item = f"{shelf.name}-{number % 7}", shelf.items[number % 12]
        served = shelf.ask(visitor, item_id=item, event_id=str(number))
        assert (served["visitor_id"], served["event_id"]) == (visitor, str(number))
        assert item not in ids(served)
        return served["recommendation_id"]

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(click, range(100)))) == 100


def test_an_array_is_answered_for_its_last_event_though_all_share_an_id(server, shelf, visitor):
    events = [{"visitor_id": visitor, "item_id": item, "event_id": "same"} for item in shelf.items[:3]]
    seen = {"visitor_id": visitor, "type": "impression", "recommendation_id": "earlier"}
    served = server.call("POST", "/v1/events", [events[0], seen, *events, seen], recommend=True)
    assert served["recommendation_id"] == f"{served['session_id']}-4"


def widgets(shelf, visitor, page_id, **fields):
    page = {"visitor_id": visitor, "scenario": shelf.name, "page_id": page_id, **fields}
    return [{**page, "type": "request", "event_id": new_id(), "options": {"top": top}} for top in (2, 3, 4)]


def test_each_event_of_a_call_gets_its_own_list(server, shelf):
    ann, bob = new_id(), new_id()
    seen = {"visitor_id": ann, "type": "impression", "recommendation_id": "earlier"}
    views = [
        {"visitor_id": who, "item_id": item, "scenario": shelf.name}
        for who, item in zip((ann, bob, ann), shelf.items, strict=False)
    ]
    answer = server.anyone.post("/v1/events?recommend=all", json=[views[0], seen, 7, *views[1:], seen]).json()
    assert [each["visitor_id"] for each in answer["lists"]] == [ann, bob, ann]
    assert [each["recommendation_id"][-2:] for each in answer["lists"]] == ["-1", "-1", "-3"]
    assert all(view["item_id"] not in ids(each) for view, each in zip(views, answer["lists"], strict=True))
    assert [each["index"] for each in answer["rejected"]] == [2]
    assert server.lists([seen]) == []


@pytest.mark.parametrize("consent", [True, False])
def test_the_lists_of_a_page_repeat_no_item(server, shelf, visitor, consent):
    events = widgets(shelf, visitor, new_id(), consent=consent)
    first = server.anyone.post("/v1/events?recommend=all", json=events[:2]).json()["lists"]
    more = server.anyone.post("/v1/events?recommend=all", json=events[2]).json()["lists"]
    shown = [item for each in first + more for item in ids(each)]
    assert len(shown) == len(set(shown)) == 9


def test_a_users_list_is_asked_for_by_their_id(server, shelf):
    user = new_id()
    server.call("POST", "/v1/events", {"user_id": user, "type": "dismiss", "item_ids": shelf.items[:9]})
    served = server.call("GET", "/v1/recommendations", user_id=user, scenario=shelf.name)
    assert set(ids(served)) == set(shelf.items[9:]) and "fallback" not in served


def test_an_event_sent_again_counts_once_and_gets_the_same_list(embedded, visitor):
    event = {"visitor_id": visitor, "item_id": "again", "event_id": "once"}
    first, second = (embedded.anyone.post("/v1/events?recommend=true", json=event).json() for _ in range(2))
    assert first["recommendation_id"] == second["recommendation_id"] and "fallback" not in second
    assert embedded.ask(visitor, type="request")["recommendation_id"].endswith("-2")


def test_an_array_loses_only_its_wrong_events(server, visitor):
    events = [
        {"visitor_id": visitor, "item_id": "a"},
        {"item_id": "b"},
        7,
        {"visitor_id": visitor, "query": "c"},
    ]
    receipt = server.anyone.post("/v1/events", json=events).json()
    assert receipt["accepted"] == 2
    assert [(each["index"], each["reason"]) for each in receipt["rejected"]] == [
        (1, "visitor_id is missing"),
        (2, "not an event"),
    ]
    assert server.ask(visitor, type="request")["recommendation_id"].endswith("-3")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"item_id": "a"}', "visitor_id"),
        ('{"visitor_id": "undefined", "item_id": "a"}', "visitor_id"),
        ('{"visitor_id": "v", "type": "view"}', "item_id"),
        ('{"visitor_id": "v", "type": "wink"}', "type"),
        ('{"visitor_id": "v", "item_id": "a", "timestamp": "soon"}', "timestamp"),
        ('{"visitor_id": "v", "item_id": "a", "options": {"strategy": "magic"}}', "options"),
        (
            json.dumps({"visitor_id": "v", "query": "a", "options": {"filters": [HUGE]}}),
            "options",
        ),
        ("{", "JSON"),
        ("[" * 5000, "nested"),
        (json.dumps([{}] * 1001), "1,000"),
    ],
    ids=lambda value: value[:12],
)
def test_a_wrong_event_gets_400_naming_the_field(embedded, body, named):
    response = embedded.admin.post("/v1/events", content=body)
    assert response.status_code == 400 and named in response.json()["error"]


def test_ids_come_back_unchanged(server, shelf):
    odd = f"{shelf.name} a/b:c?%2F\n"
    server.call("PUT", "/v1/catalog", [{"item_id": odd, "title": "Odd"}])
    assert server.call("GET", f"/v1/catalog/{quote(odd, safe='')}")["item_id"] == odd
    served = shelf.ask(odd, query="a/b:c")
    assert served["visitor_id"] == odd and server.latest(odd) == served
    server.erase(odd)
    assert server.latest(odd)["fallback"]


def test_a_call_overrides_its_scenario(server, shelf, visitor):
    cheap = [shelf.filter, {"attribute": "price", "max": 12}]
    assert sorted(ids(shelf.ask(visitor, type="request", options={"filters": cheap}))) == shelf.items[:3]
    asked = {"visitor_id": visitor, "scenario": shelf.name, "top": 11, "item_id": shelf.items[0]}
    assert set(ids(server.anyone.get("/v1/recommendations", params=asked).json())) == set(shelf.items[1:])


def test_a_stored_list_follows_the_catalog_and_the_rules(server, shelf, visitor):
    viewed, dismissed = shelf.items[:2]
    shelf.ask(visitor, type="dismiss", item_id=dismissed)
    sold_out, removed, moved, blocked = ids(shelf.ask(visitor, item_id=viewed))

    patches = [{"item_id": sold_out, "available": False}, {"item_id": moved, "shelf": "elsewhere"}]
    server.call("PATCH", "/v1/catalog", patches)
    server.call("DELETE", f"/v1/catalog/{removed}")
    shelf.rule("block", item_id=blocked)

    allowed = set(shelf.items) - {viewed, dismissed, sold_out, removed, moved, blocked}
    for served in (server.latest(visitor), shelf.ask(visitor, item_id=viewed)):
        assert len(ids(served)) == 4 and set(ids(served)) <= allowed


def test_a_refill_obeys_the_filters_of_the_call(server, shelf, visitor):
    options = {"top": 3, "filters": [{"attribute": "category", "any_of": ["maps"]}]}
    gone, *kept = ids(shelf.ask(visitor, type="request", options=options))
    server.call("PATCH", "/v1/catalog", [{"item_id": gone, "available": False}])
    refilled = ids(server.latest(visitor))
    assert refilled[:2] == kept and set(refilled) == set(shelf.items[2::3]) - {gone}


def test_a_refill_of_the_carts_list_leaves_out_the_cart(server, shelf, visitor):
    server.call(
        "POST", "/v1/events", {"visitor_id": visitor, "type": "add_to_cart", "item_ids": shelf.items[:6]}
    )
    served = server.ask(visitor, item_id=shelf.items[6], scenario="cart", options={"filters": [shelf.filter]})
    server.call("PATCH", "/v1/catalog", [{"item_id": item, "available": False} for item in ids(served)])
    refilled = ids(server.latest(visitor))
    assert refilled and not set(refilled) & {*shelf.items[:7], *ids(served)}


def test_an_unknown_visitor_gets_a_popular_list_marked_as_such(server, shelf, visitor):
    served = server.latest(visitor)
    assert served["fallback"] and len(served["items"]) == 5


def test_new_lists_can_be_followed(server, shelf, visitor):
    with server.anyone.stream("GET", "/v1/recommendations/stream", params={"visitor_id": visitor}) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        shelf.ask(new_id(), item_id=shelf.items[0])
        made = [shelf.ask(visitor, item_id=item) for item in shelf.items[:2]]
        messages = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        assert [next(messages), next(messages)] == made


def test_streams_are_limited_and_given_back(embedded, visitor):
    def opened():
        request = embedded.anyone.build_request("GET", f"/v1/recommendations/stream?visitor_id={visitor}")
        response = embedded.anyone.send(request, stream=True)
        return response if response.status_code == 200 else response.close()

    for _ in range(2):
        streams = [eventually(opened) for _ in range(20)]
        assert opened() is None
        for stream in streams:
            stream.close()


def test_health_and_metrics(server, visitor):
    server.ask(visitor, item_id="a")
    assert [server.anyone.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [
        200,
        200,
        401,
    ]
    metrics = server.admin.get("/metrics").text
    assert 'nextclick_http_request_seconds_count{route="/v1/events",status="200"}' in metrics


def test_an_embedded_server_exports_its_rankers_training(embedded):
    def totals():
        metrics = embedded.admin.get("/metrics").text
        found = re.findall(r"nextclick_ranker_(\w+)_total\{placement=.*\} (.*)", metrics)
        return [sum(float(value) for name, value in found if name == each) for each in ("examples", "loss")]

    before, shelf = totals(), Shelf(embedded)
    walk = [{"visitor_id": f"{shelf.name}-{n // 6}", "item_id": shelf.items[n % 12]} for n in range(600)]
    embedded.lists(walk)
    eventually(lambda: all(later > earlier for earlier, later in zip(before, totals(), strict=True)))
