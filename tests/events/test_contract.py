import json
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from nextclick.events import limits
from nextclick.events.contract import Event, Reject
from nextclick.events.parse import Parser
from nextclick.events.rules import ListOptions
from nextclick.events.settings import InputSettings

TEN = datetime(2024, 3, 14, 10, tzinfo=UTC)


def parse(settings=None, /, **fields):
    return Parser(settings).parse(json.dumps({"visitor_id": "v", "item_id": "a", **fields}).encode(), "here")


@pytest.mark.parametrize(
    ("given", "meant"),
    [("007", "007"), (7, "7"), (7.0, "7"), (2**70, str(2**70)), (" a/b:c\0ü😀 ", " a/b:c\0ü😀 "), (0, "0")],
)
def test_ids_are_opaque_text(given, meant):
    event = parse(visitor_id=given, item_id=given, event_id=given, item_ids=[given])
    assert (event.visitor_id, event.item_id, event.event_id, event.item_ids) == (meant,) * 3 + ((meant,),)


def test_values_of_a_data_frame_become_plain_ones():
    class Timestamp(datetime):
        pass

    fields = {"visitor_id": np.str_("v"), "timestamp": Timestamp(2024, 3, 14, 10), "value": np.float64("nan")}
    for row in (fields | {"item_id": np.int64(7)}, fields | {"item_id": "7", "value": None}):
        event = Parser().parse(row, "here")
        assert msgspec.json.encode(event) == msgspec.json.encode(Event("v", "view", TEN, "7"))


def test_a_query_comes_back_unchanged():
    assert parse(item_id=None, query="a/b:c ").query == "a/b:c "


@pytest.mark.parametrize("visitor", ["undefined", "null", "", " ", None, "[object Object]", True, {}, 1e300])
def test_a_visitor_without_an_id_is_refused_by_the_name_of_the_field(visitor):
    reject = parse(visitor_id=visitor)
    assert reject.reason.startswith("visitor_id")
    assert (reject.origin, json.loads(reject.original)["visitor_id"]) == ("here", visitor)


@pytest.mark.parametrize(
    "given",
    [
        "2024-03-14T10:00:00Z",
        "2024-03-14T10:00:00",
        "2024-03-14T15:30:00+05:30",
        "2024-03-14 11:00:00+0100",
        "2024-03-14 10:00:00.000000 UTC",
        "Thu, 14 Mar 2024 10:00:00 GMT",
        "March 14, 2024 10:00 AM",
        "3/14/2024 10:00:00 AM",
        "2024/03/14 10:00",
        1710410400,
        1710410400.0,
        "1710410400",
        1710410400_000,
        1710410400_000_000,
    ],
)
def test_every_spelling_of_a_time_gives_utc(given):
    when = parse(timestamp=given).timestamp
    assert (when, when.tzinfo) == (TEN, UTC)


@pytest.mark.parametrize(
    "given", ["soon", "2024-02-30", "01/02/2024", "0001-01-01T00:00:00+01:00", 1e30, True]
)
def test_a_wrong_or_ambiguous_time_is_refused(given):
    assert parse(timestamp=given).reason.startswith("timestamp")


@pytest.mark.parametrize(("given", "year"), [("9999-12-31T23:59:59Z", 9999), (253402300799, 9999), (0, 1970)])
def test_a_wild_device_clock_is_left_for_the_engine_to_cap(given, year):
    assert parse(timestamp=given).timestamp.year == year


def test_the_type_follows_from_the_fields():
    assert parse().type == "view"
    assert parse(item_id=None, query="tent").type == "search"
    assert parse(item_id=None, facets={"city": "Rome"}).type == "search"
    assert parse(item_id=None).reason == "type is missing"
    assert parse(type="Add To Cart").type == "add_to_cart"


def test_an_unknown_type_names_the_setting_that_maps_it():
    assert "'click'" in parse(type="click").detail
    assert "input.types" in parse(type="click").detail
    assert parse(InputSettings(types={"click": "view"}), type="click").type == "view"


def test_only_the_last_steps_of_the_funnel_may_lack_an_item():
    for kind in ("booking", "checkout", "purchase", "enter", "request", "impression"):
        assert parse(type=kind, item_id=None).type == kind
    for kind in ("view", "price_check", "add_to_cart", "dismiss"):
        assert parse(type=kind, item_id="undefined").reason == "item_id is missing"


def test_facets_traits_and_options():
    flat = {"facet.stars": [4, 5], "facet.empty": "", "trait.country": "IT"}
    event = parse(facets={"pool": True, "city": "Rome"}, options={"top": 3}, consent="no", **flat)
    assert event.facets == {"city": ("Rome",), "pool": ("true",), "stars": ("4", "5")}
    assert (event.traits, event.options, event.consent) == ({"country": "IT"}, ListOptions(top=3), False)
    assert parse(options={"top": 0}).reason == "options is not valid"


@pytest.mark.parametrize(
    ("make", "limit", "named"),
    [
        (lambda n: {"item_id": "x" * n}, limits.ID_LENGTH, "item_id"),
        (lambda n: {"query": "x" * n}, limits.QUERY_LENGTH, "query"),
        (lambda n: {"item_ids": list(range(n))}, limits.ITEM_IDS, "item_ids"),
        (lambda n: {"facets": dict.fromkeys(map(str, range(n)), "x")}, limits.FACETS, "facets"),
        (lambda n: {"facets": {"a": list(range(n))}}, limits.FACET_VALUES, "facets"),
        (lambda n: {"facets": {"a": "x" * n}}, limits.VALUE_LENGTH, "facets"),
        (lambda n: {"facets": {"x" * n: "a"}}, limits.NAME_LENGTH, "facets"),
        (lambda n: {"traits": dict.fromkeys(map(str, range(n)), "x")}, limits.TRAITS, "traits"),
        (lambda n: {"other": json.loads("[" * (n - 1) + "]" * (n - 1))}, limits.NESTING, "nested"),
    ],
)
def test_each_limit_is_exact(make, limit, named):
    assert isinstance(parse(**make(limit)), Event)
    assert named in parse(**make(limit + 1)).reason


def test_what_is_too_large_is_refused_and_kept_only_in_part():
    assert parse(url="x" * 40_000, referrer="x" * 40_000).reason == "event is too large"
    reject = parse(other="x" * limits.MESSAGE_BYTES)
    assert (reject.reason, len(reject.original)) == ("message is too large", limits.ORIGINAL_LENGTH)


@pytest.mark.parametrize(
    "message",
    [
        None,
        b"",
        b"[]",
        b"7",
        b"{",
        b"\xff\xfe",
        b"\0\0\0\0\1avro",
        b"[" * 500_000,
        b'{"visitor_id": "\xff", "item_id": "a"}',
        rb'{"visitor_id": "\ud800", "item_id": "a"}',
        b'{"visitor_id": ' + b"9" * 9000 + b"}",
        '{"visitor_id": "\ud800", "item_id": "a"}',
        {"visitor_id": "v", "item_id": "\udc00"},
        {"visitor_id": "v", "facets": {"\udc00": "a"}},
        {"visitor_id": "v", "item_id": object()},
    ],
    ids=lambda message: ascii(message)[:40].partition(" at ")[0],
)
def test_rubbish_is_a_reject_that_can_be_stored(message):
    reject = Parser().parse(message, "here")
    assert msgspec.json.decode(msgspec.json.encode(reject), type=Reject) == reject


def test_a_bad_message_does_not_disturb_its_neighbours():
    good = b'{"visitor_id": "v", "item_id": "a"}'
    events, indexes, rejects = Parser().parse_messages([good, b"?", good], "offset {}".format)
    assert (len(events), indexes, [each.origin for each in rejects]) == (2, [0, 2], ["offset 1"])
