"""Clicks that are not keyed as they should be."""

import json
import random
import zlib
from collections import Counter

import pytest
from confluent_kafka import consistent, fnv1a, murmur2
from confluent_kafka.cimpl import NewPartitions, NewTopic

from nextclick.hosts.worker.partitioners import PartitionerEvidence
from tests.hosts.harness import answerable, assert_each_counted_once, eventually, traffic, view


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


@pytest.mark.soak
def test_two_partitioners_under_two_workers_lose_and_double_nothing(make_site):
    site, events = make_site(partitions=2), traffic(400)
    workers = [site.start_worker(wait=False), site.start_worker(wait=False)]
    for worker in workers:
        eventually(lambda each=worker: each.metric("partitions_owned") == 1)
    chance = random.Random(0)
    partitioners = [lambda key: murmur2(key, 2), lambda key: zlib.crc32(key) % 2]
    records = [
        (each.visitor_id, each, chance.choice(partitioners)(each.visitor_id.encode())) for each in events
    ]
    # Both get a backlog at one moment, and neither has seen a visitor of the other's.
    for worker in workers:
        worker.freeze()
    site.send_raw(records)
    for worker in workers:
        worker.wake()
    site.recommendations(len(answerable(events)))
    site.settle()
    site.send(view(f"closer-{n}", "tent", 10**6, event_id="closer") for n in range(10))
    site.settle()

    expected = Counter(each.event_id for each in events)
    assert Counter(event.event_id for session in site.sessions() for event in session.events) == expected
    answers = Counter(each.event_id for each in site.recommendations())
    assert answers == Counter(each.event_id for each in answerable(events)) + Counter(closer=10)
    assert sum(worker.metric("miskeyed_events_total", cause="two_partitions") for worker in workers) > 100
    rebuilt = f"has learned {len(events) + 10:,} events"
    assert rebuilt in site.run("backfill", "--no-switch")


def custom(key, count):
    return zlib.adler32(key) % count


@pytest.mark.parametrize("count", [2, 6])
@pytest.mark.parametrize("used", [[murmur2], [consistent], [custom], [murmur2, consistent], [murmur2, fnv1a]])
def test_keys_show_two_partitioners_and_never_one(used, count):
    chance, evidence = random.Random(0), PartitionerEvidence(count)
    visitors = [chance.randbytes(8).hex() for _ in range(2000)]
    shown = [evidence.shows_two(chance.choice(used)(each.encode(), count), [each]) for each in visitors]
    assert any(shown[:40]) if len(used) == 2 else not any(shown)
