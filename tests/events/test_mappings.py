"""The names of types and fields: the usual ones, the site's own, and wrong ones."""

import json
from datetime import datetime

import polars as pl
import pytest

from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.events.frames import as_events, records
from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from nextclick.events.trackers.mapping import RECORDS_BEFORE_WARNING
from nextclick.events.values import Unused
from tests.events.written import START

TABLE = "visitor_id,timestamp,{},item_id,note\nv,1,view,a,\nv,2,purchase,a,\n"


@pytest.mark.parametrize("column", ["event_type", "Event Name", "EVENT", "action", "eventType"])
def test_the_usual_names_of_the_types_column(read, column):
    events, [reject] = read(TABLE.format(column) + "v,3,buy,a,\n")
    assert ([event.type for event in events], reject.reason) == (["view", "purchase"], "type is unknown")
    record = {"visitor_id": "v", "item_id": "a", column: "purchase"}
    messages = [json.dumps(each).encode() for each in (record, record, record | {"type": "view"})]
    assert [each.type for each in Parser().parse_messages(messages, str)[0]] == [
        "purchase",
        "purchase",
        "view",
    ]


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_only_the_mark_on_our_own_messages_spares_them_the_mapping(separators):
    message = json.dumps({"visitor_id": "v", "type": "booking"}, separators=separators).encode()
    parser = Parser(InputSettings(types={"booking": "purchase"}))
    events, _, _ = parser.parse_messages([message, message], str, lambda index: index == 1)
    assert [event.type for event in events] == ["purchase", "booking"]
    assert parser.parse(message, "").type == "purchase"


def test_a_type_can_be_ignored():
    parser = Parser(InputSettings(types={"scroll": "ignore", "Product Viewed": "ignore"}))
    call = {"type": "track", "anonymousId": "v", "event": "Product Viewed", "properties": {"sku": "a"}}
    for record in ({"visitor_id": "v", "item_id": "a", "type": "scroll"}, call):
        assert parser.parse(json.dumps(record).encode(), "").reason == Unused.REASON


def test_a_user_stands_in_for_a_visitor_and_a_sites_own_sender_is_not_ours():
    event = Parser().parse({"user_id": 7, "type": "sign_out", "sender": "web"}, "")
    assert event == Event("user:7", "sign_out", user_id="7")


def test_a_mapping_that_no_record_has_is_an_error(read):
    with pytest.raises(NextclickError, match="type = 'kynd', which no record has"):
        read(TABLE.format("kind"), fields={"type": "kynd"})
    line = json.dumps({"who": "v", "timestamp": 1, "item_id": "a", "user": {"id": None}})
    with pytest.raises(NextclickError, match=r"maps item_id = 'skus', which"):
        read(line, fields={"visitor_id": "who", "item_id": "skus", "user_id": "user.id"})


def test_an_empty_column_or_a_file_in_the_contracts_form_is_no_error(read):
    assert len(read(TABLE.format("kind"), fields={"type": "kind", "query": "note"})[0]) == 2
    assert len(read(TABLE.format("type"), fields={"visitor_id": "cookie", "facet.a": "b"})[0]) == 2


def test_a_stream_warns_of_such_a_mapping_once(caplog):
    parser = Parser(InputSettings(fields={"type": "kynd"}))
    parser.parse_messages([b'{"visitor_id": "v", "item_id": "a"}'] * (RECORDS_BEFORE_WARNING + 5), str)
    assert ["'kynd'" in each.message for each in caplog.records] == [True]


def test_frames_and_dicts_become_events():
    when = datetime(2024, 3, 14, 10)
    rows = [
        {"visitor_id": 1, "timestamp": when, "item_id": 7.0, "query": None},
        {"visitor_id": 2, "timestamp": when, "item_id": float("nan"), "query": "tent"},
    ]
    events = [Event("1", "view", START, "7"), Event("2", "search", START, query="tent")]
    for given in (rows, iter(rows), events, pl.DataFrame(rows), pl.LazyFrame(rows)):
        assert as_events(given) == events
    assert records(rows[0]) == rows[:1]
    with pytest.raises(NextclickError, match="row 3: visitor_id is missing"):
        as_events([*rows, {"item_id": "a"}])
    with pytest.raises(NextclickError, match="read_log"):
        records("clicks.csv")
