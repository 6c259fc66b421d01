import json
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from typing import get_args

import msgspec
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick.events.contract import Event, EventType
from nextclick.events.fast_path import TypedDecoder, fast_path
from nextclick.events.fields import Contract
from nextclick.events.files.parquet import frame_events
from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from tests.events import written
from tests.events.generated import anything, odd, seeded, words

SITE_TYPES = {"click": "view", "booking": "purchase"}
TYPES = [*get_args(EventType), *SITE_TYPES]

zones = st.sampled_from([None, UTC, timezone(timedelta(hours=-5, minutes=-30))])
times = st.datetimes(timezones=zones).map(lambda when: when.isoformat()) | st.integers(0) | st.floats(0, 1e13)
line = st.fixed_dictionaries(
    {"item_id": words | st.just("null")}, optional=dict.fromkeys(["quantity", "price"], st.integers(-1, 3))
)
valid = st.fixed_dictionaries(
    {"visitor_id": words, "item_id": words},
    optional={
        **dict.fromkeys(["event_id", "query", "user_id", "url", "scenario", "recommendation_id"], words),
        "type": st.sampled_from(TYPES),
        "timestamp": times,
        "item_ids": st.lists(words | st.sampled_from(["null", " "]), max_size=3),
        "facets": st.dictionaries(words, words | st.lists(words, max_size=2), max_size=3),
        "traits": st.dictionaries(words, words, max_size=2),
        "value": st.floats(0, 1e6) | st.integers(0, 99),
        "result_count": st.integers(0, 99),
        "consent": st.booleans(),
        "order_id": words,
        "lines": st.lists(line, max_size=2),
    },
)
nearly_valid = st.builds(
    dict.__or__,
    valid,
    st.dictionaries(
        st.sampled_from([*Event.__struct_fields__, "page", "userId", "facet.a", "qty", "price", "event"]),
        odd,
        max_size=1,
    ),
)


def test_the_fast_path_agrees_with_the_rules():
    rules, decoder, taken = Contract(InputSettings(types=SITE_TYPES)), TypedDecoder(), Counter()
    event_of = fast_path(dict(zip(TYPES, TYPES, strict=True)) | SITE_TYPES)

    @settings(seeded, max_examples=500)
    @given(nearly_valid)
    def check(fields):
        decoder.note(fields)
        for read_typed in (
            lambda: decoder.decode(json.dumps(fields)),
            lambda: msgspec.convert(fields, decoder.type),
        ):
            try:
                quick = event_of(read_typed())
            except msgspec.ValidationError:
                quick = None
            taken[quick is not None] += 1
            if quick is not None:
                assert msgspec.json.encode(quick) == msgspec.json.encode(rules.event(fields))

    check()
    assert min(taken[True], taken[False]) > 50


@seeded
@given(nearly_valid)
def test_an_event_that_we_wrote_reads_back_unchanged_whatever_the_mapping(fields):
    event = Parser().parse(fields, "")
    if isinstance(event, Event):
        mapping = InputSettings(SITE_TYPES, {"visitor_id": "user_id", "item_id": "url"}, {"/**": "view"})
        assert Parser().parse(msgspec.json.encode(event), "") == event
        assert Parser(mapping).parse_messages([msgspec.json.encode(event)], str, lambda _: True)[0] == [event]


def test_the_fast_path_for_parquet_agrees_with_the_rules():
    rules, taken = Contract(InputSettings()), Counter()
    letters = st.text("ab07-", min_size=1, max_size=4)
    row = st.fixed_dictionaries(
        {
            "visitor_id": letters,
            "item_id": letters,
            "timestamp": st.datetimes(datetime(1960, 1, 1), datetime(2120, 1, 1)),
        },
        optional={
            "type": st.sampled_from(TYPES),
            **dict.fromkeys(["event_id", "user_id", "recommendation_id"], letters),
        },
    )
    flaw = st.dictionaries(st.sampled_from(["visitor_id", "item_id", "event_id", "query"]), odd, max_size=1)

    @settings(seeded, max_examples=300)
    @given(row, flaw)
    def check(fields, flawed):
        quick = frame_events(pl.DataFrame([fields | flawed]))
        taken[quick is not None] += 1
        assert quick is None or quick == [rules.event(fields | flawed)]
        assert quick is None or quick[0].timestamp.tzinfo is UTC

    check()
    assert min(taken[True], taken[False]) > 20


def _damaged(record, data):
    """The record with one part, at any depth, replaced."""
    if not isinstance(record, dict | list) or not record:
        return data.draw(anything)
    key = data.draw(st.sampled_from(list(record) if isinstance(record, dict) else range(len(record))))
    record[key] = _damaged(record[key], data) if data.draw(st.booleans()) else data.draw(anything)
    return record


@settings(seeded, max_examples=400)
@given(st.sampled_from(sorted(written.MESSAGES)), st.sampled_from(written.visits()), st.data())
def test_a_damaged_message_is_still_one_event_or_one_reject(tmp_path_factory, form, event, data):
    message = written.MESSAGES[form](event).encode()
    if message.startswith(b"{"):
        message = json.dumps(_damaged(json.loads(message), data)).encode()
    else:
        at = data.draw(st.integers(0, len(message)))
        message = (
            message[:at] + data.draw(st.binary(max_size=4)) + message[at + data.draw(st.integers(0, 9)) :]
        )
    key = tmp_path_factory.getbasetemp() / "visitor.key"
    events, _, rejects = Parser(InputSettings(visitor_key_file=str(key))).parse_messages([message], str)
    assert len(events) + len(rejects) in ((1, 2) if form in ("rudderstack", "snowplow-tracker") else (1,))
    assert msgspec.json.decode(msgspec.json.encode(events), type=list[Event]) == events
