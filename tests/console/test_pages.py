"""The console over HTTP, on a server that starts empty."""

import html
import re
from contextlib import closing

import pytest

from nextclick.console import wording
from tests.api.harness import Server, Shelf, eventually, ids, new_id
from tests.console.harness import MARKUP, PAGES, Merchandiser, words


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("console"), {"NEXTCLICK_ENGINE_TIME_ZONE": "Asia/Kolkata"}) as server:
        with closing(Merchandiser(server)) as console:
            server.when_empty = {page: console.read(page) for page in PAGES if "?id=" not in page}
        yield server


@pytest.fixture
def console(server):
    with closing(Merchandiser(server)) as console:
        yield console


@pytest.fixture
def shelf(server):
    return Shelf(server)


def rule_id_of(console, section, name):
    return re.search(rf'edit\?id=({name}-\w+)"', console.get(f"/console/{section}").text)[1]


def test_an_empty_console_says_what_will_come(server):
    assert "Waiting for the first click" in server.when_empty[""]
    assert "Create a campaign" in server.when_empty["/campaigns"]
    assert not [page for page, text in server.when_empty.items() if re.search(r"\b(nan|None)\b(?! \w)", text)]


def test_nothing_is_shown_or_changed_without_signing_in(server):
    with server.client() as stranger:
        for page in [*PAGES, "/session?visitor=a", "/suggestions", "/edit?kind=pin"]:
            assert stranger.get(f"/console{page}").headers["location"].startswith("/console/login")
        for action in ("save", "end", "delete", "preview"):
            assert stranger.post(f"/console/{action}").headers["location"] == "/console/login"
        wrong = stranger.post("/console/login", data={"token": "wröng"})
        assert wrong.status_code == 401 and not wrong.cookies


@pytest.mark.parametrize(
    ("wanted", "reached"), [("/console/item?id=a", "/console/item?id=a"), ("//shop.example/", "/console")]
)
def test_signing_in_leads_on_within_the_console_only(server, wanted, reached):
    with server.client() as client:
        response = client.post("/console/login", params={"next": wanted}, data={"token": server.token})
    assert response.headers["location"] == reached
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and server.token not in cookie


def test_a_form_needs_its_own_sign_ins_token_and_our_own_page(server, console):
    fields = {"kind": "cap", "attribute": "price", "most": "100", "name": "unwanted"}
    with closing(Merchandiser(server)) as other:
        for token in ("", other.csrf_token):
            assert console.send_form("/save", **fields, csrf_token=token).status_code == 403
    console.headers["Sec-Fetch-Site"] = "same-site"
    assert console.send_form("/save", **fields).status_code == 403
    assert "unwanted" not in console.read("/rules")


def test_signing_out_ends_the_sign_in(console):
    kept = dict(console.cookies)
    console.send_form("/logout")
    console.cookies.update(kept)
    assert console.get("/console").status_code == 303


def test_pages_allow_no_inline_script_or_framing(console):
    for page in ("", "/login", "/no-such-page"):
        policy = console.get(f"/console{page}").headers["content-security-policy"]
        assert (
            "script-src 'self';" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )


@pytest.mark.parametrize("kind", wording.KINDS)
def test_each_kind_has_an_editor(console, kind):
    assert wording.KINDS[kind].purpose in console.read(f"/edit?kind={kind}")


def test_a_pin_is_previewed_saved_ended_and_deleted(console, shelf):
    def first():
        return shelf.ask(new_id(), type="request")["items"][0]

    fields = {"kind": "pin", "name": "top", "items": "one", "item_id": shelf.items[7], "position": "1"}
    fields["scenarios"] = shelf.name
    assert "With this rule Item 7 Featured: top" in words(console.send_form("/preview", **fields))
    assert first()["source"] != "pin"

    assert console.send_form("/save", **fields).status_code == 303
    assert (first()["item_id"], first()["source"]) == (shelf.items[7], "pin")
    rule_id = rule_id_of(console, "rules", "top")
    console.send_form("/end", id=rule_id)
    assert first()["source"] != "pin" and "top Pin Ended" in console.read("/rules")
    console.send_form("/delete", id=rule_id)
    assert console.get("/console/edit", params={"id": rule_id}).status_code == 404


def test_a_scenario_made_in_the_console_answers(server, console, shelf):
    fields = {"kind": "scenario", "key": "maps", "top": "3", "filter_test": ["any_of", "any_of"]}
    fields |= {"filter_attribute": ["shelf", "Category"], "filter_value": [shelf.name, "maps"]}
    assert console.send_form("/save", **fields).status_code == 303
    listed = ids(server.ask(new_id(), type="request", scenario="maps"))
    assert len(listed) == 3 and set(listed) <= set(shelf.items[2::3])
    assert "is taken" in words(console.send_form("/save", **fields | {"top": "4"}))


def test_a_slip_is_refused_and_what_was_typed_is_kept(console, shelf):
    response = console.send_form("/save", kind="campaign", name="Spring", items="one", item_id="Itme 3")
    assert response.status_code == 400
    assert "No item is called “Itme 3”" in words(response) and 'value="Spring"' in response.text
    misspelt = {"filter_attribute": "categroy", "filter_test": "any_of", "filter_value": "maps"}
    assert "no attribute “categroy”" in words(console.send_form("/save", kind="require", **misspelt))


def test_an_experiment_counts_impressions_and_then_keeps_its_variants(server, console, shelf):
    fields = {"kind": "experiment", "name": "trial", "scenarios": shelf.name, "variant_name": ["a", "b"]}
    fields |= {"variant_strategy": ["holdout", "learned"], "variant_weight": ["1", "1"]}
    assert "a: holdout An empty list" in words(console.send_form("/preview", **fields))
    unstarted = fields | {"variant_strategy": ["markov", "learned"]}
    assert "a: markov This strategy is not running" in words(console.send_form("/preview", **unstarted))
    assert console.send_form("/save", **fields).status_code == 303
    variants = []
    for visitor in (new_id() for _ in range(6)):
        served = shelf.ask(visitor, type="request")
        variants.append(served["variant"])
        seen = {"visitor_id": visitor, "type": "impression", "recommendation_id": served["recommendation_id"]}
        server.call("POST", "/v1/events", seen)
    count = variants.count("a")
    eventually(lambda: f"{count} saw a list, of {count} assigned b" in console.read("/experiments"))

    fields["id"] = rule_id_of(console, "experiments", "trial")
    results = server.call("GET", f"/v1/experiments/{fields['id']}/results")
    assert [each["exposed"] for each in results["variants"]] == [count, 6 - count]
    assert f",a,{count},{count}," in console.get("/console/experiment.csv", params={"id": fields["id"]}).text
    assert server.admin.get("/v1/experiments/unknown/results").status_code == 404
    assert server.anyone.get(f"/v1/experiments/{fields['id']}/results").status_code == 401
    assert console.send_form("/save", **fields | {"name": "renamed"}).status_code == 303
    assert "would mix their results" in words(
        console.send_form("/save", **fields | {"variant_weight": [1, 9]})
    )


def test_the_end_of_a_long_list_can_be_reached(server, console):
    visitor = new_id()
    searches = [{"visitor_id": visitor, "query": f"zz{n:03}", "scenario": f"zz{n:03}"} for n in range(130)]
    for start in range(0, 130, 26):  # more at once would be a bot's pace
        server.lists([each | {"visitor_id": f"{visitor}{start}"} for each in searches[start : start + 26]])
    server.lists([{"visitor_id": f"{visitor}-{number}", "type": "enter"} for number in range(45)])

    def all_pages(path):
        pages = [console.get(f"/console{path}").text]
        while following := re.search(r'rel="next" href="([^"]+)"', pages[-1]):
            pages.append(console.get(f"/console{path.partition('?')[0]}{html.unescape(following[1])}").text)
        return " ".join(pages)

    eventually(lambda: "See all" in console.read("/behaviour"))
    for path in ("/ranking?of=search", "/results"):
        eventually(lambda path=path: len(set(re.findall(r"zz\d{3}", all_pages(path)))) == 130)
    assert len(set(re.findall(rf"visitor={visitor}-\d+", all_pages("/sessions")))) == 45


def test_a_purchase_of_no_item_is_a_purchase_with_its_cents(server, console):
    server.ask(visitor := new_id(), type="purchase", value=39.9)
    assert "Purchased" in console.read(f"/sessions?visitor={visitor}")
    assert "for 39.90" in console.read(f"/session?visitor={visitor}")
    eventually(lambda: "of 39.90 in all" in console.read(""))
    assert "Purchased" in console.read("") and "Began booking" not in console.read("")


def test_the_list_of_sessions_names_each_facet(server, console):
    server.ask(visitor := new_id(), type="search", query="dome tent", facets={"adults": 2, "nights": 2})
    assert "“dome tent”, adults: 2, nights: 2" in console.read(f"/sessions?visitor={visitor}")


def test_the_inspector_tells_why_and_forgets_an_erased_visitor(server, console, shelf):
    visitor = f"a/b?c#{new_id()}"
    for each in (new_id(), visitor):
        shelf.ask(each, query="dome tent")
        shelf.ask(each, item_id=shelf.items[0])
        if each != visitor:
            shelf.ask(each, item_id=shelf.items[1])
    latest = server.latest(visitor)["items"]

    page = words(console.get("/console/session", params={"visitor": visitor}))
    assert "query: dome tent" in page and "Item 0 Viewed an item" in page
    assert all(f"{item['title']} {item['reason']}" in page for item in latest)
    assert re.search(
        "Neighbours.*Item 1.*Keywords.*query: dome tent", console.read(f"/item?id={shelf.items[0]}")
    )
    server.erase(visitor)
    assert console.get("/console/session", params={"visitor": visitor}).status_code == 404


def test_markup_stays_text_on_every_page(server, console):
    visitor = MARKUP + new_id()
    server.call(
        "PUT", "/v1/catalog", [{"item_id": MARKUP, "title": MARKUP, "image": "javascript:1", MARKUP: MARKUP}]
    )
    fields = {"kind": "campaign", "name": MARKUP, "items": "one", "item_id": MARKUP, "keywords": "onerror"}
    assert console.send_form("/save", **fields).status_code == 303
    server.ask(visitor, query=MARKUP, facets={MARKUP: MARKUP}, referrer=MARKUP, scenario=MARKUP)
    server.ask(visitor, item_id=MARKUP)
    server.admin.post("/v1/events", json={"visitor_id": visitor, "type": MARKUP})
    eventually(lambda: "onerror" in console.read("/rejects") and "onerror" in console.read("/results"))

    showing = [console.get(f"/console/{page}") for page in ("behaviour", "results", "campaigns", "rejects")]
    for page, name, value in (
        ("session", "visitor", visitor),
        ("item", "id", MARKUP),
        ("items", "q", MARKUP),
    ):
        showing.append(console.get(f"/console/{page}", params={name: value}))
    showing.append(console.get("/console/edit", params={"kind": "pin", "item": MARKUP}))
    showing.append(console.send_form("/preview", **fields, try_query=MARKUP))
    for response in showing:
        assert "&lt;img src=x" in response.text and "<img src=x" not in response.text, response.url
        assert "javascript:1" not in response.text
