import gzip
import io
import json
import random
import sys
import tracemalloc
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from operator import attrgetter

import polars as pl
import pytest

from nextclick.errors import NextclickError
from nextclick.events import limits
from nextclick.events.contract import Event
from nextclick.events.files import records, sorting
from nextclick.events.log import read_log
from tests.events import written

LINE = '{"visitor_id": "v", "timestamp": 1710410400, "item_id": "a"}'


def shuffled(count):
    chance = random.Random(1)
    return [
        Event("v", "view", written.START + timedelta(seconds=chance.randrange(count // 5)), "a", str(number))
        for number in range(count)
    ]


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(records, "_BLOCK_BYTES", 4_000)
    for name, value in {"RUN_EVENTS": 200, "CHUNK_EVENTS": 20, "FAN_IN": 4}.items():
        monkeypatch.setattr(sorting, name, value)


def test_files_in_any_order_give_the_log_sorted_stably(read, tmp_path, little_memory):
    events = shuffled(6_000)
    first = written.write("contract", events[:4_000], tmp_path / "b")
    second = written.write("csv", events[4_000:], tmp_path / "a")
    assert read(first, second) == (sorted(events, key=attrgetter("timestamp")), [])


def test_memory_does_not_grow_with_an_unsorted_log(tmp_path, little_memory):
    def peak(count):
        path = written.write("contract", shuffled(count), tmp_path / "log")
        tracemalloc.start()
        with read_log([path]) as log:
            assert sum(map(len, log.events())) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(25_000) < 1.3 * peak(8_000)


def test_a_folder_is_read_once_without_its_markers(read, tmp_path):
    day = tmp_path / "log" / "day=1"
    day.mkdir(parents=True)
    (day / "part.gz").write_bytes(gzip.compress(LINE.encode()))
    (day / "empty").touch()
    for marker in ("_SUCCESS", ".part.crc"):
        (day / marker).write_text("not events")
    events, rejects = read(tmp_path / "log", day / "part.gz")
    assert (len(events), rejects) == (1, [])


@pytest.mark.parametrize("form", ["contract", "csv", "parquet"])
def test_standard_input_may_be_any_format_and_compressed(tmp_path, monkeypatch, form):
    data = gzip.compress(written.write(form, written.visits(), tmp_path / "log").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    with read_log(["-"]) as log:
        assert next(log.events()) == written.visits()


@pytest.mark.parametrize(
    "text",
    [
        f"{LINE}\n{LINE}",
        f"\ufeff{LINE}\r\n\r\n  \r\n{LINE}\r\n",
        f"{LINE}\r{LINE}\r",
        f"[{LINE}, {LINE}]",
        f'{{"count": 2, "events": [{LINE}, {LINE}]}}',
        json.dumps({"data": [json.loads(LINE)] * 2}, indent=2),
        json.dumps(json.loads(LINE), indent=2) * 2,
        f"{LINE}\n{LINE}".replace("visitor_id", "visitorId").replace("item_id", "Item ID"),
    ],
)
def test_json_as_it_is_saved(read, text):
    assert read(text) == ([Event("v", "view", written.START, "a")] * 2, [])


def test_an_array_longer_than_a_block(read):
    events, rejects = read("[" + ",\n".join([LINE] * 20_000) + "]")
    assert (len(events), rejects) == (20_000, [])


def test_bad_lines_are_set_aside_with_their_place(read):
    future = LINE.replace("1710410400", str(int(datetime.now(UTC).timestamp()) + 3600))
    lines = [
        "{broken",
        LINE,
        "",
        future,
        '{"visitor_id": "v", "item_id": "a"}',
        "x" * 3 * limits.MESSAGE_BYTES,
    ]
    events, rejects = read("\n".join([*lines, LINE]))
    assert len(events) == 2
    assert sorted((each.origin.rpartition(":")[2], each.reason) for each in rejects) == [
        ("1", "not valid JSON"),
        ("4", "timestamp is in the future"),
        ("5", "timestamp is missing"),
        ("6", "message is too large"),
    ]


def test_the_fast_path_for_parquet_keeps_to_the_rules_of_files_and_to_the_settings(read, tmp_path):
    times = pl.Series([written.START, written.START.replace(year=2090)]).dt.convert_time_zone("Asia/Kolkata")
    pl.DataFrame({"visitor_id": "v", "timestamp": times, "item_id": "a", "type": "view"}).write_parquet(
        tmp_path / "log"
    )
    events, [reject] = read(tmp_path / "log")
    assert (events, reject.reason) == ([Event("v", "view", written.START, "a")], "timestamp is in the future")
    assert json.loads(reject.original)["item_id"] == "a"
    assert read(tmp_path / "log", types={"view": "booking"})[0][0].type == "booking"


def test_parquet_columns_of_every_usual_type(read, tmp_path):
    local = pl.Series([written.START]).dt.convert_time_zone("Asia/Kolkata").dt.cast_time_unit("ns")
    columns = {
        "Visitor ID": [b"\xff\x01"],
        "timestamp": local,
        "type": pl.Series(["purchase"], dtype=pl.Categorical),
        "item_id": [1001.0],
        "item_ids": [[2**62, 7]],
        "user_id": [float("nan")],
        "value": [Decimal("12.500")],
        "facet.day": [date(2024, 3, 14)],
        "facet.none": pl.Series([None], dtype=pl.String),
        "traits": [{"country": "IT", "device": None}],
        "waited": [timedelta(seconds=1)],
        "payload": [{"raw": b"\xff"}],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "a [1].parquet")
    event = Event("ff01", "purchase", written.START, "1001", item_ids=(str(2**62), "7"), value=12.5)
    event.facets, event.traits = {"day": ("2024-03-14",)}, {"country": "IT"}
    assert read(tmp_path / "a [1].parquet") == ([event], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
        (gzip.compress(LINE.encode(), mtime=0)[:-12], "damaged gzip"),
        (b"\x28\xb5\x2f\xfd", "not with gzip"),
        (b"PK\x03\x04", "not a workbook"),
        (LINE.encode("utf-16"), "not in UTF-8"),
        (f"[\n{LINE},\n{LINE[:20]}".encode(), ":3 is not valid JSON"),
        (
            b"user,time,product\nv,1,a",
            r"no visitor_id column, only \['user', 'time', 'product'\].*input.fields",
        ),
        (b'{"user": "v", "time": 1}\n' * 2, r"visitor_id is missing.*'user', 'time'.*input.fields"),
        (b"visitor_id,timestamp,type,item_id\nv,1,click,a", "type is unknown.*'click'.*input.types"),
        (b"visitor_id,timestamp,type,product\nv,1,view,a", "item_id is missing.*input.fields"),
    ],
)
def test_a_file_that_gives_no_event_says_why_in_one_line(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(NextclickError, match=message) as error, read_log([tmp_path / "log"]):
        pass
    assert "\n" not in str(error.value)


def test_a_log_without_items_says_so(tmp_path):
    with read_log([written.write("segment", written.visits()[:2], tmp_path / "log")]) as log:
        assert "No event names an item" in log.summary()
