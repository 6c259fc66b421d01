"""Several workers, and everything that may happen to them."""

from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from nextclick import Engine
from nextclick.analytics.facts import analyse
from nextclick.analytics.summary import Summary
from nextclick.hosts.replica.ownership import ownership_of
from nextclick.hosts.replica.read_replica import ReadReplica
from nextclick.kafka.clients import make_consumer, make_producer
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from tests.hosts.harness import assert_each_counted_once, clean_sessions, eventually, flowing, traffic, view


def totals(summary):
    """Those that do not depend on which lists were shown."""
    names = ("sessions", "bots", "events", "searches", "price_check", "purchase")
    return {name: getattr(summary.total(), name) for name in names}


def await_partitions(worker, count):
    eventually(lambda: worker.metric("partitions_owned") == count, f"{count} partitions")


def await_answers(*workers):
    for worker in workers:
        before = worker.metric("events_total")
        eventually(lambda each=worker, before=before: each.metric("events_total") > before)


def test_each_event_counts_once_while_workers_come_die_freeze_and_leave(make_site):
    site, events = make_site(partitions=4, worker_snapshot_seconds=3), traffic(1500)
    site.start("agents")
    first = site.start_worker()
    with flowing(site, events[:-500]):
        await_answers(first)
        second = site.start_worker()
        await_partitions(first, 2)
        await_answers(first, second)
        assert first.await_log("Started")["monitor"] != second.await_log("Started")["monitor"]

        first.kill()
        third = site.start_worker()
        await_answers(second, third)

        second.freeze()
        await_partitions(third, 4)
        await_answers(third)
        second.wake()
        await_partitions(third, 2)
        await_answers(second, third)
    site.settle()
    for worker in (second, third):
        eventually(lambda each=worker: each.events_learned == len(events) - 500)

    with flowing(site, events[-500:]):
        third.stop()
    sent = assert_each_counted_once(site, events)
    eventually(lambda: second.events_learned == len(sent))

    clean = Summary()
    for session in clean_sessions(events):
        clean.add(analyse(session))
    with closing(Database(site.settings.database)) as database:
        eventually(lambda: totals(SqlReader(database).summary()) == totals(clean), "the SQL totals")
    assert "WRONG" not in site.run("status")

    replica = ReadReplica(site.settings)
    eventually(lambda: replica.problem is None)
    site.send([view("ann", "tent", 10**6)])

    def sees_ann():
        with replica.engine() as engine:
            return engine.session("ann") and engine.stats().events_learned == len(sent) + 1

    eventually(sees_ann)
    replica.close()


@pytest.mark.soak
def test_each_event_counts_once_across_a_restart_of_kafka(make_site, servers):
    site, events = make_site(partitions=2), traffic(400)
    workers = [site.start_worker(wait=False), site.start_worker(wait=False)]
    for worker in workers:
        await_partitions(worker, 1)
    with flowing(site, events):
        await_answers(*workers)
        servers.stop("kafka")
        eventually(lambda: all(worker.get("/readyz")[0] == 503 for worker in workers))
        assert all(worker.get("/healthz")[0] == 200 for worker in workers)
        servers.start("kafka")
    sent = assert_each_counted_once(site, events)
    for worker in workers:
        eventually(lambda each=worker: each.events_learned == len(sent))


def test_the_next_owner_aborts_a_dead_workers_open_transaction(make_site):
    site, events = make_site(), traffic(20)
    worker = site.start_worker()
    site.send(events[:100])
    site.settle()
    worker.stop()
    [committed] = site.cluster.committed(site.topics.worker_group).values()

    # It would stay open for longer than this test waits.
    dead = make_producer(
        site.settings, {"transactional.id": ownership_of(committed).worker}, transaction_timeout_ms=600_000
    )
    dead.init_transactions(60)
    dead.begin_transaction()
    dead.produce(site.topics.recommendations, b"never committed", partition=0)
    dead.produce(site.topics.observations, b"never committed", b"1 2 1/1", partition=0)
    consumer = make_consumer(site.settings, site.topics.worker_group)
    dead.send_offsets_to_transaction(
        [TopicPartition(site.topics.clicks, 0, 150)], consumer.consumer_group_metadata()
    )
    dead.flush()
    consumer.close()

    site.send(events[100:])
    site.start_worker()
    assert_each_counted_once(site, events)


def test_a_standby_that_takes_over_ranks_as_its_owner_would_have(make_site):
    site, events = make_site(partitions=1), traffic(250)
    workers = [site.start_worker(), site.start_worker()]
    site.send(events[:-300])
    site.settle()
    max(workers, key=lambda worker: worker.metric("partitions_owned")).stop()
    site.send(events[-300:])
    expected = Engine().process(events).recommendations
    assert [each.items for each in site.recommendations(len(expected))] == [each.items for each in expected]
