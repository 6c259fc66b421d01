"""What a released installation left in its snapshots folder, Kafka, Redis and PostgreSQL."""

import base64
import json
import re

import psycopg
import redis
import xxhash
from confluent_kafka import TopicCollection, TopicPartition
from confluent_kafka.cimpl import NewTopic

from tests.stored.fixtures import (
    assert_later_changes_hold,
    assert_still_learned,
    assert_totals_went_on,
    examples,
    own_items,
    unpack,
)
from tests.stored.hosts import PARTITIONS, Installation, totals
from tests.stored.shop import event

COMPACTED = ("catalog", "rules", "erasures", "control")


def put_back_topics(site):
    kafka = json.loads((site.folder / "kafka.json").read_text())
    topics = [
        NewTopic(f"{site.prefix}.{name}", 1, config={"cleanup.policy": "compact"}) for name in COMPACTED
    ]
    topics += [
        NewTopic(f"{site.prefix}.{name}", PARTITIONS) for name in ("clicks", "observations", "sessions")
    ]
    for made in site.admin.create_topics(topics).values():
        made.result()
    # Only writing moves an offset on. Deleting what was written leaves the topic as retention would.
    for name, starts in kafka["starts"].items():
        site.produce(name, [(at, None, b"", 0) for at, start in enumerate(starts) for _ in range(start)])
        places = [TopicPartition(f"{site.prefix}.{name}", *each) for each in enumerate(starts)]
        for deleted in site.admin.delete_records(places).values():
            deleted.result()
    for name, records in kafka["records"].items():
        site.produce(name, [(at, key, value and base64.b64decode(value), 0) for at, key, value in records])
    with site.consumer("workers") as consumer:
        places = [
            TopicPartition(f"{site.prefix}.clicks", at, *each) for at, each in enumerate(kafka["committed"])
        ]
        consumer.commit(offsets=places, asynchronous=False)


def readdress_snapshots(site, old_prefix):
    """A header names its topics, and the id of the observations, which Kafka lets nobody choose."""
    topic = f"{site.prefix}.observations"
    topic_id = site.admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id
    for path in [*site.folder.glob("*.snapshot"), *site.folder.glob("*.model")]:
        magic, header, _checksum, engine = path.read_bytes().split(b"\n", 3)
        assert magic == b"nextclick-snapshot 1"
        fields = json.loads(header.replace(old_prefix.encode(), site.prefix.encode()))
        header = json.dumps(fields | {"log_id": str(topic_id)}).encode()
        checksum = xxhash.xxh3_64_hexdigest(header + b"\n").encode()
        path.write_bytes(b"\n".join([magic, header, checksum, engine]))


def put_back_stores(site, old_prefix):
    with psycopg.connect(site.environment["NEXTCLICK_DATABASE"]) as connection:
        connection.execute((site.folder / "postgres.sql").read_text())
    with redis.Redis.from_url(site.environment["NEXTCLICK_REDIS"]) as client:
        for key, value in json.loads((site.folder / "redis.json").read_text()).items():
            client.set(site.prefix + key.removeprefix(old_prefix), value, ex=3600)


def test_a_worker_the_agents_and_the_manuals_programs_go_on(release, environment, tmp_path):
    expected = unpack(release / "kafka.tar.xz", tmp_path)
    with (
        Installation(tmp_path, environment | {"NEXTCLICK_SNAPSHOTS": "."}) as site,
        psycopg.connect(environment["NEXTCLICK_DATABASE"], autocommit=True) as sql,
    ):
        put_back_topics(site)
        readdress_snapshots(site, release.name)
        put_back_stores(site, release.name)
        assert site.in_redis(expected["redis"]["visitors"]) == expected["redis"]

        worker, agents = site.start("worker"), site.start("agents", "--monitor-port", 0)
        own_agent, consumer = examples(release, "python", "agents.md")
        own_agent = site.python("-c", own_agent)
        site.logged(worker, "Answering")
        consumer = site.python("-c", consumer.replace("nextclick.", f"{site.prefix}."))

        # The agents get three sessions again: one is stored already, and two were erased.
        site.eventually(
            lambda: re.search(r'records_total\{agent="sessions"\} 3', site.metrics(agents)), agents
        )
        assert totals(sql, expected["queries"]) == expected["stored_totals"]
        (query,) = examples(release, "sql", "agents.md")
        assert sum(shown for _, _, shown, *_ in sql.execute(query)) == expected["stored_totals"]["results"][1]

        sizes = site.eventually(lambda: site.sizes(worker), worker)
        for kind in ("items", "open_sessions", "events_learned"):
            assert sizes[kind] == expected["sizes"][kind]
        # The totals below would show any of these that counted.
        site.send(expected["redelivered"])
        for strategy, recorded in expected["requests"].items():
            assert_still_learned(strategy, site.answers(recorded["events"], worker), recorded["lists"])
        for partition, closer in enumerate(expected["closers"]):
            site.answers([closer], worker, partition)
        site.eventually(
            lambda: totals(sql, expected["queries"])["sessions"] >= expected["totals"]["sessions"], agents
        )
        assert_totals_went_on(totals(sql, expected["queries"]), expected)

        site.send(event(visitor, -1, item_id="tent-0") for visitor in ("erased", "erased-later"))
        site.eventually(lambda: len(site.messages("rejects")) == 2, worker)
        assert {each["reason"] for each in site.records("rejects")} == {"visitor was erased"}
        assert_later_changes_hold(lambda events: site.answers(events, worker))

        # The control topic says which generation came before, and only the backfill's model knows kayaks.
        assert "from generation initial to spring" in site.run("backfill", "--switch-back")
        site.logged(worker, "Switched the model")
        options = {"strategy": "neighbours"}
        asked = [
            event(item, 600, "request", item, event_id=item, options=options) for item in ("kayak", "rope")
        ]
        assert own_items("neighbours", site.answers(asked, worker)) == [("kayak", "paddle"), ("rope", "hook")]

        site.logged(consumer, r"kayak \['paddle'")
        orders = tmp_path / "large-orders.txt"
        site.eventually(lambda: orders.exists() and orders.read_text().endswith(" 1200.0\n"), own_agent)
        assert "Skipped" not in site.log(worker)
