"""What is derived from the declaration of an event's fields."""

import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from nextclick.api.operations.events import SentEvent
from nextclick.events.contract import CatalogRow, Event
from nextclick.events.fields import FIELDS, declared_fields, fields_of_kind
from nextclick.events.parse import Parser
from nextclick.events.rules import ListOptions
from nextclick.events.values import Invalid

# Spelled out, since ids and fingerprints are hashed from these bytes.
WHOLE = (
    b'{"visitor_id":"v","type":"view","timestamp":"2024-03-14T10:00:00Z","item_id":"a","event_id":"e",'
    b'"query":"q","facets":{"f":["x"]},"item_ids":["b"],"user_id":"u","url":"/a","referrer":"/",'
    b'"user_agent":"ua","value":1.5,"result_count":0,"scenario":"s","recommendation_id":"r",'
    b'"consent":false,"traits":{"t":"y"},"options":{"top":3},"order_id":"o",'
    b'"lines":[{"item_id":"b","quantity":2.0,"price":0.75}],"page_id":"p","sender":"0123456789abcdef"}'
)


def test_every_field_is_read_and_written_back_in_order():
    event = Parser().parse(WHOLE, "")
    assert (event.timestamp, event.options) == (datetime(2024, 3, 14, 10, tzinfo=UTC), ListOptions(top=3))
    assert msgspec.json.encode(event) == WHOLE
    fast = msgspec.json.encode(msgspec.structs.replace(event, options=None, lines=None))
    assert msgspec.json.encode(Parser().parse(fast, "")) == fast


def test_the_manual_and_the_openapi_schema_name_every_field():
    manual = (Path(__file__).parents[2] / "docs/events.md").read_text(encoding="utf-8")
    table = manual.partition("| Field | Meaning |")[2].partition("\n\n")[0]
    documented = re.findall(r"`(\w+)`", " ".join(row.split("|")[1] for row in table.splitlines()[2:]))
    assert sorted(documented) == sorted(Event.__struct_fields__) == sorted(SentEvent.__struct_fields__)


@pytest.mark.parametrize("field", [field for field in FIELDS if field.spec.limit], ids=lambda each: each.name)
def test_the_openapi_schema_and_the_parser_have_the_same_limits(field):
    def sent(length):
        value = {"ids": ["x"], "lines": [{"item_id": "x"}]}.get(field.kind, "x") * length
        return {"visitor_id": "v", "item_id": "a", field.name: value}

    limit = field.spec.limit
    assert len(getattr(msgspec.convert(sent(limit), SentEvent), field.name)) == limit
    assert len(getattr(Parser().parse(sent(limit), ""), field.name)) == limit
    assert field.name in Parser().parse(sent(limit + 1), "").reason
    with pytest.raises(msgspec.ValidationError, match=field.name):
        msgspec.convert(sent(limit + 1), SentEvent)


@pytest.mark.parametrize("name", fields_of_kind("id", "ids"))
def test_every_id_column_is_guarded_against_spreadsheets(read, name):
    def table(cell):
        row = {"visitor_id": "v", "timestamp": "1", "item_id": "a", name: cell}
        return f"{','.join(row)}\n{','.join(row.values())}\n"

    assert read(table("1001.0")) == read(table("1001"))
    assert [reject.reason for reject in read(table("1.23457E+11"))[1]] == [f"{name} has lost digits"]


def test_a_list_of_numbers():
    [read] = [field.read for field in declared_fields(CatalogRow) if field.name == "embedding"]
    for given in ([1, -0.5], "[1, -0.5]", "1|-0.5", "[ 1.  -0.5]", ["1", "-0.5"]):
        assert read("embedding", given) == (1, -0.5)
    for given in ([1, None], [float("nan")], [float("inf")], [True], "one", 7, [0] * 4097):
        with pytest.raises(Invalid, match="embedding"):
            read("embedding", given)
