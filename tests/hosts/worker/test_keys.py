"""Clicks that are not keyed as they should be."""

import json
import random
import signal
import sys
import zlib
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from confluent_kafka import consistent, fnv1a, murmur2
from confluent_kafka.cimpl import NewPartitions, NewTopic
from msgspec.structs import replace

from nextclick import Engine, Event
from nextclick.analytics.facts import analyse
from nextclick.hosts.worker import upgrade
from nextclick.hosts.worker.partitioners import PartitionerEvidence
from nextclick.hosts.worker.survey import KeySurvey
from nextclick.kafka.control import Rekeyed, Unkeyed
from tests.hosts.harness import (
    answerable,
    assert_each_counted_once,
    clean_sessions,
    eventually,
    traffic,
    view,
)

HURRIED_WORKER = """
import signal
from nextclick import Engine
from nextclick.cli.app import main

def tick(self, idle_seconds, sound=Engine.tick, **options):
    return sound(self, idle_seconds + 3600, **options)

signal.signal(signal.SIGUSR1, lambda *_: setattr(Engine, "tick", tick))
main()
"""


def scattered(events, partitions, key=lambda event: None):
    chance = random.Random(0)
    return [(key(event), event, chance.randrange(partitions)) for event in events]


@pytest.mark.soak
def test_a_backlog_without_keys_still_gives_the_right_sessions(make_site):
    site, events = make_site(partitions=3), traffic(200)
    site.send_raw(scattered(events, 3, lambda event: event.item_id))
    workers = [site.start_worker(wait=False), site.start_worker(wait=False)]
    site.recommendations(len(answerable(events)))
    assert_each_counted_once(site, events)

    problems = {line["problem"] for worker in workers for line in worker.logged(site.topics.clicks)}
    assert problems == {"missing_key", "wrong_key"}
    assert f"Messages on {site.topics.clicks} have no key" in site.run("status", status=1)


@pytest.mark.soak
def test_an_existing_topic_is_rekeyed_once_across_a_restart(make_site, environment):
    source, events = f"{environment['NEXTCLICK_PREFIX']}-tracker", traffic(200)
    site = make_site(partitions=2, worker_sources=json.dumps([source]))
    assert f"Kafka has no topic {source}" in site.run("worker", status=1)
    site.cluster.admin.create_topics([NewTopic(source, 5)])[source].result()
    eventually(lambda: site.cluster.places(source))

    site.send_raw([*scattered(events[:1500], 5), (None, b"junk", 4)], source)
    worker = site.start_worker()
    site.recommendations(len(answerable(events[:1500])))
    worker.stop()
    site.send_raw(scattered(events[1500:], 5), source)
    site.start_worker()
    site.recommendations(len(answerable(events)))
    assert_each_counted_once(site, events)
    assert [each.origin.startswith(f"{source} partition 4") for each in site.rejects()] == [True]


@pytest.mark.soak
def test_another_partitioner_is_fine_but_two_are_reported_and_so_are_new_partitions(make_site):
    site, events = make_site(partitions=2), traffic(50)
    worker = site.start_worker()
    site.send_raw((event.visitor_id, event, zlib.crc32(event.visitor_id.encode()) % 2) for event in events)
    sent = assert_each_counted_once(site, events)
    assert worker.metric("miskeyed_events_total") == 0

    for partition in (0, 1):
        site.send_raw([(b"ann", view("ann", "tent", 10**6), partition)])
        site.settle()
    assert worker.await_log("arrive in two partitions")["problem"] == "two_partitions"

    site.cluster.admin.create_partitions([NewPartitions(site.topics.clicks, 3)])[site.topics.clicks].result()
    worker.await_log(f"The partition count of {site.topics.clicks} has changed from 2 to 3")
    site.send_raw([(b"ann", view("ann", "stove", 10**6), 2)])
    site.settle()
    assert len(site.recommendations()) == len(answerable(sent)) + 3
    assert len({each.session_id for each in site.recommendations() if each.visitor_id == "ann"}) == 1


def by_two_partitioners(events, count):
    chance = random.Random(0)
    return [
        (each.visitor_id, each, chance.choice([murmur2, consistent])(each.visitor_id.encode(), count))
        for each in events
    ]


def partly_unkeyed(events, count):
    chance = random.Random(0)
    return [
        (None, each, chance.randrange(count))
        if chance.random() < 0.2
        else (each.visitor_id, each, murmur2(each.visitor_id.encode(), count))
        for each in events
    ]


def start_workers(site, count, **options):
    """Each with one partition."""
    workers = [site.start("worker", **options) for _ in range(count)]
    await_one_partition_each(workers)
    return workers


def totals(session):
    """Those that depend neither on which lists were shown nor on the order of two workers' commits."""
    counts = replace(analyse(session).traffic, lists_judged=0, hits=0)
    return session.started_at, sorted(each.event_id for each in session.events), counts


def await_one_partition_each(workers):
    eventually(lambda: all(worker.metric("partitions_owned") == 1 for worker in workers))


def send_while_frozen(site, workers, records):
    """All get them at one moment, and none has seen a visitor of another's."""
    for worker in workers:
        worker.freeze()
    site.send_raw(records)
    for worker in workers:
        worker.wake()


def test_a_backlog_from_two_partitioners_gives_the_sessions_of_a_clean_run(make_site):
    site, events = make_site(partitions=2), traffic(400)
    site.send_raw(by_two_partitioners(events, 2))
    worker = site.start_worker()
    site.recommendations(len(answerable(events)))
    assert_each_counted_once(site, events)
    assert worker.metric("miskeyed_events_total", cause="two_partitions") > 100


def test_clicks_of_one_visitor_in_two_partitions_at_once_are_answered_in_one(make_site):
    site, now = make_site(partitions=2), datetime.now(UTC)
    worker = site.start_worker()
    clicks = [Event("ann", "view", now, item) for item in ("tent", "stove")]
    send_while_frozen(site, [worker], [("ann", click, partition) for partition, click in enumerate(clicks)])
    site.recommendations(2)
    assert len({each.partition() for each in site.messages(site.topics.recommendations)}) == 1
    eventually(lambda: worker.metric("miskeyed_events_total", cause="two_partitions") == 1)


def with_one_stray(events, keyed):
    """All where murmur2 puts them but one click, in the middle of a visit in the middle of the day."""
    visit = next(
        each
        for each in sorted(clean_sessions(events), key=lambda each: each.started_at)[100:]
        if each.event_count > 5
    )
    records = [(each.visitor_id, each, murmur2(each.visitor_id.encode(), 2)) for each in events]
    at = [each.event_id for each in events].index(visit.events[2].event_id)
    key, event, partition = records[at]
    records[at] = key if keyed else None, event, 1 - partition
    return records


@pytest.mark.parametrize(
    ("workers", "keyed"),
    [
        (1, True),
        pytest.param(2, True, marks=pytest.mark.soak),
        pytest.param(2, False, marks=pytest.mark.soak),
    ],
)
def test_one_stray_click_deep_in_a_backlog_splits_no_session(make_site, workers, keyed):
    site, events = make_site(partitions=2), traffic(400)
    records = with_one_stray(events, keyed)
    if workers == 1:
        site.send_raw(records)
        site.start_worker()
    else:
        send_while_frozen(site, start_workers(site, workers), records)
    site.recommendations(len(answerable(events)))
    assert_each_counted_once(site, events)


def test_a_survey_finds_a_wrong_key_or_partition_and_no_fault_in_one_partitioner(make_site):
    site, engine = make_site(partitions=2), Engine()
    site.send_raw(
        (f"v{n % 50}", view(f"v{n % 50}", "tent"), custom(b"v%d" % (n % 50), 2)) for n in range(500)
    )
    with closing(KeySurvey(site.settings, site.cluster, SimpleNamespace(engine=engine))) as survey:
        assert not survey.is_mixed_after(site.messages(site.topics.clicks))
        engine.process([view("ann", "tent")], partition=0)
        for partition, visitor, is_mixed in [(0, "bob", False), (1, "ann", True), (1, "cy", False)]:
            site.send_raw([(visitor, view(visitor, "stove"), partition)])
            assert survey.is_mixed_after(site.messages(site.topics.clicks)[-1:]) == is_mixed
        site.send_raw([("order-17", view("cy", "tent"), 1)])
        assert survey.is_mixed_after(site.messages(site.topics.clicks)[-1:])


@pytest.mark.soak
@pytest.mark.parametrize("misplaced", [by_two_partitioners, partly_unkeyed])
def test_one_of_three_workers_merges_such_a_backlog_and_the_others_come_back(make_site, misplaced):
    site, events = make_site(partitions=3), traffic(1500)
    workers = start_workers(site, 3)
    send_while_frozen(site, workers, misplaced(events, 3))
    site.recommendations(len(answerable(events)))
    sent = assert_each_counted_once(site, events)
    assert sum(bool(worker.logged("Standing by")) for worker in workers) == 2

    await_one_partition_each(workers)
    assert not any(worker.logged("Discarding memory") for worker in workers)
    assert f"has learned {len(sent):,} events" in site.run("backfill", "--no-switch")


@pytest.mark.soak
def test_another_worker_finishes_the_merge_of_one_that_died(make_site):
    site, events = make_site(partitions=2), traffic(6000)
    site.send_raw(by_two_partitioners(events, 2))
    workers = [site.start_worker(wait=False), site.start_worker(wait=False)]
    [merging] = eventually(lambda: [each for each in workers if each.metric("events_total")])
    merging.kill()
    assert len(site.recommendations()) < len(answerable(events))
    site.recommendations(len(answerable(events)))
    assert_each_counted_once(site, events)


@pytest.mark.soak
def test_a_session_that_two_workers_open_at_once_closes_once(make_site):
    site, now = make_site(partitions=2), datetime.now(UTC)
    workers = start_workers(site, 2, program=("-c", HURRIED_WORKER))
    # Two visitors are too few for their keys to give the second partitioner away.
    events = [
        Event(visitor, kind, now + timedelta(milliseconds=at), item, event_id=f"{visitor}-{at}", value=value)
        for visitor in ("ann", "bob")
        for at, (kind, item, value) in enumerate(
            [
                ("view", "tent", None),
                ("view", "stove", None),
                ("purchase", "stove", 30),
                ("view", "mat", None),
            ]
        )
    ]
    first_clicks = [
        (each.visitor_id, each, (at + at // 4) % 2) for at, each in enumerate(events) if at % 4 < 3
    ]
    send_while_frozen(site, workers, first_clicks)
    assert len({each.session_id for each in site.recommendations(6)}) == 4, "the workers did not race"
    eventually(lambda: all(worker.events_learned == 6 for worker in workers))
    site.send_raw((each.visitor_id, each, 1) for each in events[3::4])
    site.settle()

    # From now on each idle moment lasts an hour.
    for worker in workers:
        worker.process.send_signal(signal.SIGUSR1)
    sessions, engine = site.sessions(2), Engine()
    engine.process(events)
    eventually(lambda: not any(worker.metric("state_size", kind="open_sessions") for worker in workers))
    assert site.sessions() == sessions
    assert Counter(each.event_id for each in site.recommendations()) == Counter(
        each.event_id for each in events
    )
    assert sorted(map(totals, sessions)) == sorted(map(totals, engine.close_sessions().sessions))
    assert {each.event_id for session in sessions for each in session.lists} == {
        each.event_id for each in events
    }


@pytest.mark.soak
def test_clicks_that_the_last_release_had_begun_to_rekey_are_answered_once(make_site):
    site, events = make_site(partitions=2), [view(f"v{n}", "tent", n, event_id=str(n)) for n in range(8)]
    clicks = site.topics.clicks
    site.send_raw((None, each, n % 2) for n, each in enumerate(events))
    # Its re-keyer was behind the workers in partition 0, and ahead of them in partition 1.
    site.send([events[0], *events[1:6:2]])
    site.cluster.commit(site.topics.rekey_group, {(clicks, 0): 1, (clicks, 1): 3})
    site.cluster.commit(site.topics.worker_group, {(clicks, 0): 3, (clicks, 1): 1})
    site.publisher.control(Unkeyed(datetime.now(UTC), "released", {})).result()

    worker = site.start_worker()
    site.recommendations(8)
    worker.kill()
    site.start_worker()
    site.settle()
    assert sorted(each.event_id for each in site.recommendations()) == [each.event_id for each in events]
    assert "has learned 8 events" in site.run("backfill", "--no-switch")


def test_the_rest_of_that_rekeying_is_copied_in_parts_and_once_across_a_crash(make_site, monkeypatch):
    site, events = make_site(partitions=1), [view(f"v{n}", "tent", n, event_id=str(n)) for n in range(8)]
    site.send_raw((None, each, 0) for each in events)
    site.publisher.control(Unkeyed(datetime.now(UTC), "released", {})).result()
    monkeypatch.setattr(upgrade, "TRANSACTION_MESSAGES", 3)

    def copies():
        return [each.key().decode() for each in site.messages(site.topics.clicks) if each.key()]

    with pytest.raises(SystemExit):
        upgrade.finish_rekeying(site.settings, site.cluster, 0, 8, sys.exit)
    assert eventually(copies) == ["v0", "v1", "v2"]
    assert upgrade.finish_rekeying(site.settings, site.cluster, 0, 8, lambda: None) == Rekeyed(0, 8)
    eventually(lambda: "v7" in copies())
    assert copies() == [each.visitor_id for each in events]


def custom(key, count):
    return zlib.adler32(key) % count


@pytest.mark.parametrize("count", [2, 6])
@pytest.mark.parametrize("used", [[murmur2], [consistent], [custom], [murmur2, consistent], [murmur2, fnv1a]])
def test_keys_show_two_partitioners_and_never_one(used, count):
    chance, evidence = random.Random(0), PartitionerEvidence(count)
    visitors = [chance.randbytes(8).hex() for _ in range(2000)]
    shown = [evidence.shows_two(chance.choice(used)(each.encode(), count), [each]) for each in visitors]
    assert any(shown[:40]) if len(used) == 2 else not any(shown)
