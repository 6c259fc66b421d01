"""Months of ever-new items, visitors and queries: do memory, Redis and SQL level off?

    python -m benchmarks.soak [--events N] [--months N] [--only engine|stores]

The engine learns every event and answers one hour's batch in 23. The stores get the same traffic at a
hundredth of its rate, all of it answered, on real servers. Redis expires keys by the wall clock, so each
simulated day takes a day off every key's expiry. The full run takes several minutes.
"""

import argparse
import time
from collections import deque
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import psutil
from redis import Redis
from sqlalchemy import text

from nextclick import Engine, Event
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Block, Filter, RuleChange
from nextclick.hosts.garbage import rare_collections
from nextclick.hosts.worker.redis_feed import Answered, RedisFeed
from nextclick.kafka.cluster import Cluster
from nextclick.settings import load_settings
from nextclick.stack.run import fresh_stack
from nextclick.stores import tables
from nextclick.stores.database import Database
from nextclick.stores.redis_writer import RedisWriter
from nextclick.stores.sql import SqlStore

START = datetime(2025, 1, 1, tzinfo=UTC)
MONTH = 30
ANSWER_ONE_IN = 23
STORES_ONE_IN = 100
EVENTS_A_VISIT = 5
EVENTS_AN_ITEM = 100
LISTED_DAYS = 20
ONE_DAY_PASSES = """
for _, key in ipairs(redis.call("KEYS", "*")) do
  local left = redis.call("TTL", key)
  if left >= 0 then redis.call("EXPIRE", key, left - 86400) end
end"""


class Site:
    """No visitor returns and no query recurs. Items are listed for some days, then gone for good."""

    def __init__(self, engine, events_a_day):
        self.engine, self.events_a_day = engine, events_a_day
        self.random, self.numbers = np.random.default_rng(0), count()
        self.listed = deque()
        engine.update_rules([RuleChange("brand", Block(filters=(Filter("brand", any_of=("b7",)),)))])

    def restock(self):
        numbers = [next(self.numbers) for _ in range(self.events_a_day // EVENTS_AN_ITEM + 1)]
        rows = [
            CatalogRow(f"i{n}", f"Model {n}", price=n % 300 + 0.5, attributes={"brand": f"b{n}"})
            for n in numbers
        ]
        self.engine.update_catalog(rows)
        self.listed.append([row.item_id for row in rows])
        if len(self.listed) > LISTED_DAYS:
            self.engine.remove_from_catalog(self.listed.popleft())

    def batches(self, day, parts):
        self.restock()
        item_ids = [item_id for added in reversed(self.listed) for item_id in added]
        visits = self.events_a_day // parts // EVENTS_A_VISIT
        for part in range(parts):
            stamp = START + timedelta(day + part / parts)
            first = self.random.random((visits, 1)) ** 3 * len(item_ids)
            places = (first + self.random.integers(0, 40, (visits, EVENTS_A_VISIT))).astype(int)
            yield [
                event
                for visit in (places % len(item_ids)).tolist()
                for event in self.visit(stamp, [item_ids[place] for place in visit])
            ]

    def visit(self, stamp, item_ids):
        number = next(self.numbers)
        visitor = f"v{number}"
        events = [Event(visitor, "view", stamp, item_id) for item_id in item_ids]
        if number % 10 == 0:
            events[0] = Event(visitor, "search", stamp, query=f"model {number}")
        if number % 30 == 1:
            events[-1] = Event(visitor, "purchase", stamp, item_ids[-2], value=20.0)
        return events


def soak_engine(events_a_day, months):
    engine, batches = Engine(), count()
    site = Site(engine, events_a_day)
    print(f"{'month':>5}{'events':>12}{'items':>9}{'keywords':>10}{'resident MB':>13}{'CPU s':>7}")
    for month in range(months):
        began = time.process_time()
        for day in range(month * MONTH, (month + 1) * MONTH):
            for batch in site.batches(day, 24):
                (engine.learn if next(batches) % ANSWER_ONE_IN else engine.process)(batch)
        stats, resident = engine.stats(), psutil.Process().memory_info().rss
        print(
            f"{month + 1:5}{stats.events_learned:12,}{stats.items:9,}{stats.keywords:10,}"
            f"{resident / 1e6:13.0f}{time.process_time() - began:7.0f}",
            flush=True,
        )


def soak_stores(settings, events_a_day, months):
    engine, now, offset = Engine(), START, 0
    site, database = Site(engine, events_a_day), Database(settings.database)
    database.migrate()
    store = SqlStore(database, lambda: now)
    writer = RedisWriter(settings.redis, settings.prefix, settings.worker.redis_minutes * 60)
    feed = RedisFeed(settings, Cluster(settings), engine, writer)
    feed.start({0: 0})
    print(f"{'month':>5}{'events':>12}{'Redis keys':>12}{'Redis MB':>10}{'SQL rows':>10}{'SQL MB':>8}")
    with closing(writer), closing(database), Redis.from_url(settings.redis) as redis:
        for day in range(months * MONTH):
            now = START + timedelta(day + 1)
            redis.eval(ONE_DAY_PASSES, 0)
            [batch] = site.batches(day, 1)
            output = engine.process(batch)
            offset += len(batch)
            visitors = [each.visitor_id for each in output.recommendations]
            feed.add(
                0,
                offset,
                batch,
                Answered(output.answered, visitors, output.recommendations_json, output.profiles, []),
            )
            feed.send()
            store.add_sessions(output.sessions)
            store.prune(settings.store.retention_days)
            assert writer.settled(writer.ticket, 60) and not writer.losses
            if (day + 1) % MONTH == 0:
                rows, size = vacuumed_size(database)
                print(
                    f"{(day + 1) // MONTH:5}{offset:12,}{redis.dbsize():12,}"
                    f"{redis.info('memory')['used_memory'] / 1e6:10.2f}{rows:10,}{size / 1e6:8.1f}",
                    flush=True,
                )


def vacuumed_size(database):
    """Rows and bytes. Simulated months pass too quickly for autovacuum, so this does its work."""
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("VACUUM ANALYZE"))
        names = tables.sessions.metadata.tables
        rows = sum(connection.scalar(text(f"SELECT count(*) FROM {name}")) for name in names)
        return rows, connection.scalar(text("SELECT pg_database_size(current_database())"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--months", type=int, default=12)
    parser.add_argument("--only", choices=["engine", "stores"])
    arguments = parser.parse_args()
    events_a_day = -(-arguments.events // (arguments.months * MONTH * 120)) * 120  # whole visits an hour
    with rare_collections():
        if arguments.only != "stores":
            soak_engine(events_a_day, arguments.months)
        if arguments.only != "engine":
            with fresh_stack() as stack:
                settings = load_settings(environ=stack.variables)
                soak_stores(settings, events_a_day // STORES_ONE_IN, arguments.months)


if __name__ == "__main__":
    main()
