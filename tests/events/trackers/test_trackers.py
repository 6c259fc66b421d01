import json
from datetime import timedelta

import msgspec
import pytest

from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from tests.events import written
from tests.events.written import SNOWPLOW, START

VISITS = written.visits()
ENTER, SEARCH, VIEW = VISITS[:3]


def parse(record, **settings):
    return Parser(InputSettings(**settings)).parse(json.dumps(record), "here")


def gist(event):
    return event.type, event.timestamp, event.item_id, event.query, event.referrer


@pytest.mark.parametrize("form", written.MESSAGES)
def test_each_format_is_recognised_on_a_topic(form):
    settings = msgspec.convert(msgspec.toml.decode(written.URLS)["input"], InputSettings)
    messages = [written.MESSAGES[form](event).encode() for event in VISITS]
    events, indexes, rejects = Parser(settings).parse_messages(messages, str)
    assert ([*map(gist, events)], indexes, rejects) == ([*map(gist, VISITS)], [*range(len(VISITS))], [])


def test_each_event_of_a_batch_stands_alone():
    calls = [written.segment(VIEW), {"type": "identify", "userId": "u"}, 7, written.segment(SEARCH)]
    batch = {"batch": calls, "context": {"location": {"country": "Italy"}}}
    events, indexes, rejects = Parser().parse_messages([b"{}", json.dumps(batch).encode()], str)
    assert ([event.traits for event in events], indexes) == ([{"country": "Italy"}] * 2, [1, 1])
    assert [each.reason for each in rejects[1:]] == ["event is of a kind that is not used", "not an event"]
    assert rejects[1].original == ""
    assert "too many" in parse({"batch": [{}] * 1001}).reason


def test_a_batch_cannot_multiply_a_large_context():
    calls, context = [written.segment(VIEW)] * 1000, {"note": "x" * 3000}
    assert parse({"batch": calls, "context": context}).reason == "batch's context is too large"
    assert parse({"batch": calls[:1], "context": context}).item_id == VIEW.item_id


def test_segments_orders_and_filters():
    order = {"revenue": 25, "total": 27.5, "products": [{"product_id": 1, "sku": "x"}, {"sku": "y"}]}
    event = parse({"type": "track", "userId": "u", "event": "Order Completed", "properties": order})
    assert (event.visitor_id, event.user_id, event.item_ids, event.value) == ("user:u", "u", ("1", "y"), 25)
    filters = [{"type": "colour", "value": "red"}, {"type": "colour", "value": "blue"}]
    listed = {"filters": filters, "products": [{"product_id": 1}]}
    event = parse(
        {"type": "track", "anonymousId": "v", "event": "Product List Filtered", "properties": listed}
    )
    assert (event.type, event.facets, event.item_id) == ("search", {"colour": ("red", "blue")}, None)


def test_a_sites_own_tracker_events_can_be_mapped():
    call = {"type": "track", "anonymousId": "v", "event": "Rates Shown", "properties": {"hotel": {"code": 7}}}
    assert "input.types" in parse(call).detail
    event = parse(call, types={"Rates Shown": "price_check"}, fields={"item_id": "properties.hotel.code"})
    assert (event.type, event.item_id) == ("price_check", "7")


def test_a_page_view_names_an_item_only_by_a_url_pattern():
    page = {
        "type": "page",
        "anonymousId": "v",
        "properties": {"url": "https://a.example/blog/one/?utm_source=x"},
    }
    assert (parse(page).type, parse(page).item_id) == ("enter", None)
    assert parse(page, urls={"/blog/**": "view"}).item_id == "/blog/one"


def test_ga4_consent_revenue_and_parameters():
    row = written.ga4(VISITS[6]) | {
        "privacy_info": {"analytics_storage": "No"},
        "ecommerce": {"purchase_revenue": 19.5},
        "geo": {"country": "(not set)"},
        "device": {"category": "mobile"},
    }
    event = parse(row, fields={"facet.visit": "event_params.ga_session_id"})
    assert (event.consent, event.value, event.traits) == (False, 19.5, {"device": "mobile"})
    assert event.facets == {"visit": ("1710410400",)}
    assert parse(row | {"user_pseudo_id": None}).reason == "visitor_id is missing"


def test_snowplows_older_orders_count_each_item_once():
    common = {"tv": "js-2", "p": "web", "duid": "v"}
    assert parse(common | {"e": "tr", "tr_tt": "30"}).reason == "event is of a kind that is not used"
    event = parse(common | {"e": "ti", "ti_sk": "a", "ti_pr": "15", "ti_qu": "2"})
    assert (event.type, event.item_id, event.value) == ("purchase", "a", 30)


def test_snowplows_anonymous_id_is_no_visitor_and_an_app_has_its_own():
    payload = {"tv": "ios", "p": "mob", "e": "pv", "tnuid": "00000000-0000-0000-0000-000000000000"}
    assert parse(payload).reason == "visitor_id is missing"
    session = {"schema": f"{SNOWPLOW}/client_session/jsonschema/1-0-2", "data": {"userId": "phone"}}
    assert parse(payload | {"co": json.dumps({"data": [session]})}).visitor_id == "phone"


def test_snowplow_from_a_warehouse():
    vendor = "com_snowplowanalytics_snowplow_ecommerce"
    row = {
        "collector_tstamp": "2024-03-14 10:00:00 UTC",
        "event": "unstruct",
        "domain_userid": "v",
        f"unstruct_event_{vendor}_snowplow_ecommerce_action_1": {"type": "product_view"},
        f"contexts_{vendor}_product_1": [{"id": "a"}],
    }
    assert gist(parse(row)) == ("view", START, "a", None, None)


def test_a_request_corrects_the_devices_clock_and_a_retry_keeps_its_time():
    payload = written.snowplow_payload(VIEW)
    for late, sent in ((0.3, 1), (7.9, 8)):
        sent_at = VIEW.timestamp + timedelta(seconds=sent)
        query = payload | {"stm": str(round(sent_at.timestamp() * 1000))}
        received = sent_at + timedelta(hours=3, seconds=late)
        [event], _ = Parser().parse_request(query, "http", received, written.BROWSER)
        assert (event.timestamp, event.user_agent) == (VIEW.timestamp + timedelta(hours=3), written.BROWSER)


def test_a_request_to_a_path_that_names_the_call():
    [event], _ = Parser().parse_request(b'{"anonymousId": "v"}', "http", START, "python-requests/2", "page")
    assert (event.type, event.user_agent) == ("enter", None)
    assert Parser().parse_request(b"{", "http", START)[1][0].reason == "not valid JSON"


def test_any_json_by_a_mapping():
    record = {
        "who": {"id": 7},
        "at": 1710410400,
        "what": "buy",
        "lines": [{"sku": "a"}, {"sku": "b"}],
        "f.c": "x",
    }
    fields = {"visitor_id": ("cookie", "who.id"), "timestamp": "at", "type": "what", "item_id": "lines.sku"}
    event = parse(record, types={"buy": "purchase"}, fields=fields | {"facet.c": "f.c"})
    assert (event.visitor_id, event.timestamp, event.type) == ("7", START, "purchase")
    assert (event.item_ids, event.facets) == (("a", "b"), {"c": ("x",)})


def test_any_table_by_a_mapping(read):
    table = 'USER ID;When;Extra\nu;14.03.2024 10:00;"{""sku"": 7}"\n'
    [event], _ = read(table, fields={"visitor_id": "user_id", "timestamp": "when", "item_id": "Extra.sku"})
    assert (event.visitor_id, event.timestamp, event.item_id) == ("u", START, "7")


@pytest.mark.parametrize(
    "settings", [{"fields": {"visitor": "a"}}, {"urls": {"/p/{sku}": "view"}}, {"encoding": "klingon"}]
)
def test_a_wrong_setting_is_refused_at_once(settings):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(settings, InputSettings)


def test_the_nil_uuid_is_no_id_in_any_field():
    nil = "00000000-0000-0000-0000-000000000000"
    session = {"schema": f"{SNOWPLOW}/client_session/jsonschema/1-0-2", "data": {"userId": nil}}
    payload = {"tv": "ios", "e": "pv", "duid": nil, "uid": nil, "co": json.dumps({"data": [session]})}
    event = parse(payload | {"tnuid": "phone"})
    assert (event.visitor_id, event.user_id) == ("phone", None)
    for record in (payload, {"visitor_id": nil, "item_id": "a"}, {"type": "page", "anonymousId": nil}):
        assert parse(record).reason == "visitor_id is missing"


@pytest.mark.parametrize("spelled", [str.lower, str.upper])
def test_snowplow_rows_with_a_sites_own_schemas(read, spelled):
    cells = {
        "collector_tstamp": "2024-03-14 10:00:00",
        "event": "unstruct",
        "event_name": "rates_shown_v2",
        "domain_userid": "v",
        "unstruct_event_uk_co_acme_rates_shown_v2_1": json.dumps({"city": "Rome"}),
        "contexts_uk_co_acme_hotel_offer_1_0_2": json.dumps([{"code": "a"}]),
    }
    row = {spelled(name): cell for name, cell in cells.items()}
    table = "\t".join(row) + "\n" + "\t".join(row.values())
    fields = {"item_id": "entities.hotel_offer.code", "facet.city": "data.city"}
    for file in (json.dumps(row), table):
        [event], _ = read(file, types={"rates_shown_v2": "price_check"}, fields=fields)
        assert (event.type, event.item_id, event.facets) == ("price_check", "a", {"city": ("Rome",)})


def test_a_product_that_was_found_by_a_search_is_still_viewed():
    call, row = written.segment(VIEW), written.ga4(VIEW)
    call["properties"]["query"] = "tents"
    row["event_params"].append({"key": "search_term", "value": {"string_value": "tents"}})
    assert gist(parse(call)) == gist(parse(row)) == gist(VIEW)
