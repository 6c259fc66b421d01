"""No record on any topic stops a worker, the agents or a gateway for good."""

import random
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick import CatalogRow
from nextclick.events.rules import Block, RuleChange
from nextclick.hosts.replica.observations import Observation
from nextclick.hosts.worker.quarantine import EngineFailure, Quarantine
from nextclick.kafka.control import MOST_PROBLEMS, ControlState, Generation, ProblemReport, Unkeyed
from tests.api.harness import Server
from tests.hosts.harness import eventually, view

KEYS = [None, b"", b"\xff", b"1 x 1/1", b"1 2 1/1", b"2 2 1/1", b"1 3 1/2", b"1 9 2/2", b"1 999999 1/1"]
VALUES = [
    None,
    b"",
    b"\xff\n\x00",
    b"[" * 100_000,
    b'{"item_id": {"a": []}, "id": 7, "visitor_hash": null}',
    b'{"visitor_hash": "no hash", "at": "2024-05-01T10:00:00Z"}',
    b'{"visitor_hash": "%032x", "at": "9999-12-31T23:59:59.999999-23:00"}' % 1,
    b'{"kind": "problem/1", "at": "2024-05-01T10:00:00", "name": "a", "text": "b"}',
    msgspec.msgpack.encode({"next_offset": 5, "idle_seconds": float("nan")}),
    random.Random(0).randbytes(500),
]
FAULTY_WORKER = """
from nextclick import Engine
from nextclick.cli.app import main

def process(self, events, sound=Engine.process, **options):
    output = sound(self, events, **options)
    assert all(event.item_id != "poison" for event in events)
    return output

Engine.process = process
main()
"""


@pytest.mark.soak
def test_junk_on_every_topic_stops_nothing(make_site, tmp_path):
    site = make_site(partitions=2, engine_partial_catalog="true", serve_deadline_ms=60_000)
    worker = site.start_worker()
    site.send([view("ann", "tent", event_id="before")])
    site.settle()
    for topic in site.topics.all:
        keys = [key for key in KEYS if key is not None or topic not in site.topics.compacted]
        for partition in range(len(site.cluster.places(topic))):
            records = [(key, value, partition) for key in keys for value in VALUES]
            site.send_raw(records, topic, headers=[(b"\xff", b"\xff")])
    site.send_raw([(b"1 999999 1/1", msgspec.msgpack.encode(Observation(5)), 0)], site.topics.observations)
    now = datetime.now(UTC)
    for message in (Unkeyed(now, "nobody", {0: 2**40, 1: -5}), Generation(now, "../absent", "")):
        site.publisher.control(message).result()
    eventually(lambda: "no worker has written a batch of that number" in worker.text)
    site.send([view("ann", "stove", 1, event_id="during"), view("bob", "tent", 10**6)])
    site.settle()
    worker.kill()

    # A worker with no snapshot reads it all again, and fills a Redis that has missed it.
    site.environment["NEXTCLICK_REDIS"] = site.settings.redis.removesuffix("0") + "1"
    agents, worker = site.start("agents", "--monitor-port", "0"), site.start_worker()
    worker.await_log("Redis has caught up")
    eventually(lambda: worker.events_learned == 3)
    with Server(tmp_path / "gateway", site.environment | {"NEXTCLICK_ADMIN_TOKEN": "t" * 32}) as gateway:
        assert not gateway.ask("cat", item_id="tent").get("fallback")
    eventually(lambda: "nothing is waiting" in site.run("status", status=1).split("Agents")[1].split("\n")[0])
    assert not worker.logged("Discarding memory")
    assert agents.process.poll() is None


def test_an_event_that_makes_the_engine_fail_is_set_aside_alone(make_site):
    site = make_site()
    events = [view(f"v{n}", "poison" if n == 7 else "tent", n, event_id=str(n)) for n in range(20)]
    site.send(events)
    worker = site.start("worker", program=("-c", FAULTY_WORKER))
    site.settle()

    assert [each.event_id for each in site.recommendations()] == [str(n) for n in range(20) if n != 7]
    [reject] = site.rejects(1)
    assert (reject.reason, reject.origin[-8:]) == ("event made the engine fail", "offset 7")
    eventually(lambda: worker.events_learned == 19)


@given(st.sets(st.integers(0, 29), max_size=5), st.randoms(), st.integers(1, 3))
def test_the_quarantine_finds_exactly_the_messages_that_fail(failing, chance, partitions):
    messages = [
        SimpleNamespace(offset=lambda n=n: n, topic=str, partition=lambda n=n: n % partitions)
        for n in range(30)
    ]
    quarantine = Quarantine()

    def answer_all():
        answered, rejected, start = [], [], 0
        while run := messages[start : (start := start + chance.randint(1, 30))]:
            for some, reject in quarantine.split(run):
                offsets = [message.offset() for message in some]
                with quarantine.blaming(some):
                    assert reject or not failing.intersection(offsets)
                (rejected if reject else answered).extend(offsets)
        return answered, rejected

    for _ in range(2 * len(failing) + 1):
        try:
            assert answer_all() == (sorted(set(range(30)) - failing), sorted(failing))
            return
        except EngineFailure:
            pass
    pytest.fail("It took more than two restores for each")


def test_only_the_latest_problems_are_kept():
    control = ControlState()
    for name in map(str, [*range(MOST_PROBLEMS), 0, MOST_PROBLEMS]):
        control.add(ProblemReport(datetime.now(UTC), name, ""))
    assert control.problems.keys() == set(map(str, range(MOST_PROBLEMS + 1))) - {"1"}


def test_a_catalog_beyond_its_limits_is_cut_short_and_reported(make_site):
    site = make_site(engine_max_items=1000)
    site.publisher.catalog(CatalogRow(f"item{n}") for n in range(1200)).result()
    site.publisher.catalog([CatalogRow("item1", available=False)]).result()
    site.publisher.catalog([CatalogRow("item2", "x" * 500_000, available=False)], parsed=True).result()
    site.publisher.remove_from_catalog(["x" * 500_000]).result()
    worker = site.start_worker()
    site.send([view("ann", item, at) for at, item in enumerate(["item0", "item1", "item2"])])
    site.send([view("bob", "item0", 5)])

    listed = [item.item_id for item in site.recommendations(4)[-1].items]
    assert listed[0] == "item2"
    assert "item1" not in listed
    assert sum(line["count"] for line in worker.logged("Skipped catalog rows")) == 350
    assert [line["cause"].count("too long") for line in worker.logged("Skipped a record")] == [1, 1]
    eventually(lambda: "engine.max_items" in site.run("status", status=1))


@pytest.mark.soak
def test_a_compacted_topic_made_again_is_a_named_gap_with_a_way_on(make_site):
    site = make_site(worker_snapshot_seconds=0.5)
    site.publisher.catalog(map(CatalogRow, ["old", "kept", "tent"])).result()
    site.publisher.rules([RuleChange("block", Block(item_id="kept"))]).result()
    worker = site.start_worker()
    worker.await_log("Wrote a snapshot")
    worker.freeze()
    for topic in (site.topics.catalog, site.topics.rules):
        site.make_again(topic)
    # More rows than before, so the old offset still exists.
    site.run("send", "--catalog", site.write("new.jsonl", [{"item_id": each} for each in ["kept", *"abcd"]]))
    worker.wake()

    said = worker.await_exit()
    assert f"Topic {site.topics.catalog} was made again" in said
    assert "--skip-gaps" in said
    worker = site.start_worker("--skip-gaps")
    worker.await_log("Wrote a snapshot")
    worker.kill()
    site.start_worker()
    site.send([view("ann", item, at) for at, item in enumerate(["old", "tent", "kept", *"abcd"])])
    site.send([view("bob", "d", 10)])
    assert {item.item_id for item in site.recommendations(8)[-1].items} == {"kept", *"abc"}


@pytest.mark.soak
@pytest.mark.parametrize("name", ["erasures", "clicks"])
def test_so_is_the_topic_of_erasures_or_of_clicks(make_site, name):
    site = make_site(worker_snapshot_seconds=0.5)
    site.publisher.erasure("gone", datetime.now(UTC)).result()
    site.send([view("ann", "tent"), view("ann", "stove", 1)])
    worker = site.start_worker()
    site.settle()
    worker.await_log("Wrote a snapshot")
    worker.stop()
    site.make_again(topic := getattr(site.topics, name))

    said = site.start_worker(wait=False).await_exit()
    assert f"Topic {topic} was made again" in said and "--skip-gaps" in said
    site.start_worker("--skip-gaps")
    site.send([view("bob", "tent", 10)])
    assert [item.item_id for item in site.recommendations(3)[-1].items] == ["stove"]
