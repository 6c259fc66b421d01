"""Properties of what is written, with no server."""

import json
import logging
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from nextclick import Engine, Event, Session
from nextclick.events.contract import Keyword, Profile, ShownList
from nextclick.hosts.replica import observations
from nextclick.hosts.replica.snapshots import LIVE, MODEL, Progress, Snapshots
from nextclick.hosts.worker import backlog
from nextclick.kafka import outputs, send
from nextclick.monitoring.logs import JsonFormatter
from nextclick.settings import Settings
from tests.hosts.harness import START, view

texts = st.text(max_size=300)
events = st.builds(Event, visitor_id=texts, type=st.just("view"), item_id=texts, query=st.none() | texts)


def as_message(key, value):
    return SimpleNamespace(key=key.encode, value=lambda: value, partition=lambda: 0, offset=lambda: 0)


@given(st.lists(st.lists(events, max_size=8), max_size=4), st.integers(20, 3000))
def test_observations_come_back_whole_however_they_are_cut(batches, limit):
    sent = [observations.Observation(7, batch, [1.5] * len(batch)) for batch in batches]
    with patch.object(observations, "MAX_RECORD_BYTES", limit):
        records = [record for n, each in enumerate(sent, 1) for record in observations.to_records(n, each)]
    assert all(len(value) <= limit for _, value in records)
    found = filter(None, map(observations.Assembler().add, [as_message(*record) for record in records]))
    assert [(batch.number, batch.decode()) for batch in found] == list(enumerate(sent, 1))


@given(st.lists(events, max_size=12), st.lists(texts, max_size=12), st.integers(400, 5000))
def test_a_session_of_any_shape_is_cut_to_fit(happened, item_ids, limit):
    profile = Profile(dict.fromkeys(item_ids, 1), tuple(Keyword("word", each, 1.0) for each in item_ids))
    lists = [ShownList("id", "event", "home", tuple(item_ids), ()) for _ in happened]
    session = Session("id", "ann", START, START, len(happened), happened, profile, lists)
    with patch.object(outputs, "MAX_RECORD_BYTES", limit):
        [value] = outputs.encode_sessions([session])
    stored = msgspec.json.decode(value, type=Session)
    assert len(value) <= limit
    assert stored.event_count == len(happened)
    assert all(event in happened for event in stored.events)
    assert stored == session or len(msgspec.json.encode(session)) > limit


@given(st.lists(st.integers(0, 10_000).map(lambda ms: ms / 1000), max_size=30), st.sampled_from([0.5, 1, 60]))
def test_paced_events_leave_in_order_when_they_are_due(seconds, speed):
    log, clock = [view("ann", "tent", each) for each in sorted(seconds)], SimpleNamespace(now=50.0)
    fake = SimpleNamespace(
        monotonic=lambda: clock.now, sleep=lambda pause: setattr(clock, "now", clock.now + pause)
    )
    with patch.object(send, "time", fake):
        left = [(event, clock.now - 50) for batch in send.paced(log, speed) for event in batch]
    assert [event for event, _ in left] == log
    for event, at in left:
        assert (
            abs((event.timestamp - log[0].timestamp).total_seconds() / speed - at) <= send.STEP_SECONDS + 1e-9
        )


def test_old_snapshots_expire(tmp_path: Path):
    snapshots, engine = Snapshots(Settings(snapshots=str(tmp_path))), Engine()
    for name in ("1-ancient.model", "2-new.snapshot", "notes.txt"):
        (tmp_path / name).touch()
    for generation, kind, times in [("old", LIVE, 3), ("new", MODEL, 1), ("new", LIVE, 4)]:
        for _ in range(times):
            snapshots.write(engine, Progress("log", generation), kind)
    kept = sorted(path.name.rpartition("-")[2] for path in tmp_path.iterdir())
    assert kept == ["new.model", *["new.snapshot"] * 3, "notes.txt", "old.snapshot"]


@given(texts)
def test_a_log_line_is_one_line_of_json(text):
    line = JsonFormatter().format(logging.makeLogRecord({"msg": text, "detail": text, "levelname": "INFO"}))
    assert "\n" not in line
    assert json.loads(line).items() >= {"message": text, "detail": text, "level": "info"}.items()


class Fetched(bytes):
    def timestamp(self):
        return 1, int(self)


@given(
    st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=20).map(sorted), max_size=4), st.integers(1, 9)
)
def test_a_backlog_comes_out_by_arrival_with_each_partition_in_order(partitions, share):
    waiting, runs = backlog.Backlog(), []
    with patch.object(backlog, "RUN_MESSAGES", 3):
        for partition, times in enumerate(partitions):
            waiting.add(partition, [Fetched(b"%d" % time) for time in times])
    while waiting:
        runs += waiting.take(share)
    assert [run.arrival for run in runs] == sorted(run.arrival for run in runs)
    for partition, times in enumerate(partitions):
        assert [int(each) for run in runs if run.partition == partition for each in run.messages] == times
