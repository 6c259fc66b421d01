"""New generations of the model."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka.cimpl import NewTopic

from nextclick import Engine
from nextclick.hosts.replica.snapshots import MODEL, UNFINISHED, Snapshots
from nextclick.hosts.worker.backfill import Backfill
from nextclick.hosts.worker.history import EVERY_PARTITION, BackfillInput
from tests.hosts.harness import (
    START,
    answerable,
    assert_each_counted_once,
    eventually,
    flowing,
    traffic,
    view,
)


def build(site, name, **history):
    assert Backfill(site.settings, BackfillInput(**history), name).run(lambda: False, lambda _: None)
    snapshots = Snapshots(site.settings)
    return snapshots.load(snapshots.saved(MODEL, generation=name))[0]


@pytest.mark.soak
def test_workers_switch_and_switch_back_under_traffic_with_no_gap_or_double_count(make_site):
    site, events = make_site(partitions=2), traffic(500)
    bug = [view(f"buggy{n}", item, event_id=f"bug{n}{item}") for n in range(20) for item in ("x", "y")]
    assert all(event.timestamp > START + timedelta(seconds=1) for event in events)
    workers = [site.start_worker(wait=False), site.start_worker(wait=False)]
    site.send(bug + events[:1000])
    site.settle()

    with flowing(site, events[1000:-1500]):
        said = site.run("backfill", "--name", "clean", "--skip", "2024-05-01T10:00:00Z..2024-05-01T10:00:01Z")
        assert "from generation initial to clean" in said
        for worker in workers:
            worker.await_log("Switched the model")
    site.settle()
    for worker in workers:
        eventually(lambda each=worker: each.events_learned == len(events) - 1500)

    workers[0].kill()
    workers[0] = site.start_worker(wait=False)
    eventually(lambda: workers[0].events_learned == len(events) - 1500)
    with flowing(site, events[-1500:]):
        assert "from generation clean to initial" in site.run("backfill", "--switch-back")
        for worker in workers:
            eventually(
                lambda each=worker: "initial" in [line["generation"] for line in each.logged("Switched")]
            )
    sent = assert_each_counted_once(site, bug + events)
    for worker in workers:
        eventually(lambda each=worker: each.events_learned == len(sent))


@pytest.mark.parametrize("role", ["clicks", "tracker"])
def test_history_on_a_new_site_is_learned_and_not_answered(make_site, environment, role):
    topic, events = f"{environment['NEXTCLICK_PREFIX']}.{role}", traffic(100)
    site = make_site(partitions=3, worker_sources=json.dumps([topic] if role == "tracker" else []))
    if role == "tracker":
        site.cluster.admin.create_topics([NewTopic(topic, 2)])[topic].result()
        eventually(lambda: site.cluster.places(topic))
    history = [*events, view("ann", "tent"), view("ann", "stove", 1)]
    site.send_raw([(event.visitor_id, event, -1) for event in history], topic)
    assert f"has learned {len(history):,} events" in site.run("backfill", "--topic", topic)

    worker = site.start_worker()
    site.send_raw([("bob", view("bob", "tent", 86_400 * 2), -1)], topic)
    [answer] = site.recommendations(1)
    assert (answer.visitor_id, answer.items[0].item_id) == ("bob", "stove")
    eventually(lambda: worker.events_learned == len(events) + 3)
    assert site.redis("visitor", "ann").recommendation is None


@pytest.mark.soak
def test_files_are_followed_by_the_clicks_that_came_after_them(make_site):
    site, events = make_site(), traffic(100)
    worker = site.start_worker()
    site.send(events[400:])
    site.settle()
    site.run("backfill", site.write("old.jsonl", events[:800]))
    worker.await_log("Switched the model")
    eventually(lambda: worker.events_learned == len(events))
    assert len(site.recommendations()) == len(answerable(events[400:]))


@pytest.mark.parametrize("answered", [0, 300])
@pytest.mark.soak
def test_a_file_that_overlaps_the_waiting_clicks_is_learned_once(make_site, answered):
    site, events = make_site(partitions=2), traffic(100)
    if answered:
        worker = site.start_worker()
        site.send(events[100 : 100 + answered])
        site.settle()
        worker.stop()
    site.send(events[100 + answered :])
    said = site.run("backfill", site.write("old.jsonl", events[:800]))
    assert f"{700 - answered} more are also waiting" in said

    worker = site.start_worker()
    site.settle()
    eventually(lambda: worker.events_learned >= len(events))
    assert worker.events_learned == len(events)
    assert len(site.recommendations()) == len(answerable(events[100:]))


@pytest.mark.parametrize("source", ["topic", "files"])
def test_a_resumed_backfill_learns_what_an_engine_given_the_sorted_log_does(make_site, source):
    site, events = make_site(partitions=3), traffic(500)
    events = list({event.timestamp: event for event in events}.values())
    erased = events[0].visitor_id
    site.publisher.erasure(erased, datetime.now(UTC)).result()
    if source == "topic":
        site.send(events)
    history = BackfillInput(files=[str(site.write("log.jsonl", events[::-1]))] if source == "files" else [])

    assert not Backfill(site.settings, history, "new").run(lambda: True, lambda _: None)
    job = Backfill(site.settings, history)
    assert (job.name, job.resumed_at) == ("new", 2000)
    assert job.run(lambda: False, lambda _: None)

    snapshots, expected = Snapshots(site.settings), Engine()
    built, _ = snapshots.load(snapshots.saved(MODEL))
    expected.learn([event for event in events if event.visitor_id != erased], practise=True)
    assert built.stats() == expected.stats()
    assert built.preview(events[-3:]) == expected.preview(events[-3:])
    assert not snapshots.saved(UNFINISHED)


@pytest.mark.soak
def test_times_and_offsets_bound_what_is_learned(make_site):
    site = make_site(partitions=2)
    site.send_raw((f"v{n}", view(f"v{n}", f"item{n}", n), n % 2) for n in range(20))
    site.start_worker()
    site.settle()

    def seconds(engine):
        return sorted(int(session.visitor_id[1:]) for session in engine.open_sessions())

    at = [START + timedelta(seconds=n) for n in range(20)]
    assert seconds(build(site, "a", since=at[3], until=at[9], skips=[(at[5], at[7])])) == [3, 4, 7, 8]
    assert seconds(build(site, "b", from_offsets={EVERY_PARTITION: 2}, to_offsets={0: 3, 1: 5})) == [
        4,
        5,
        7,
        9,
    ]
    assert "has no event to learn" in site.run("backfill", "--since", "2025-01-01", status=1)
    assert "Choose from: a, b, initial" in site.run("backfill", "--switch-to", "c", status=1)
