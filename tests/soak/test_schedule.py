"""A seeded schedule of kills, freezes and restarts, with a backfill in the middle."""

import random
import time
from contextlib import closing

import pytest

from nextclick.analytics.facts import analyse
from nextclick.analytics.summary import Summary
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from tests.hosts.harness import assert_each_counted_once, clean_sessions, eventually, flowing, traffic
from tests.hosts.worker.test_group import totals


class Faults:
    def __init__(self, site, servers, chance):
        self._site, self._servers, self._chance = site, servers, chance
        self.workers = [site.start_worker(wait=False) for _ in range(2)]
        self._agents = site.start("agents", "--monitor-port", "0")

    def kill_a_worker(self):
        self._replace_a_worker(lambda worker: worker.kill())

    def restart_a_worker(self):
        self._replace_a_worker(lambda worker: worker.await_log("Started") and worker.stop())

    def freeze_a_worker(self):
        """For less or more than its session lasts."""
        worker = self._chance.choice(self.workers)
        worker.freeze()
        time.sleep(self._chance.choice([2, 8, 13]))
        worker.wake()

    def kill_the_agents(self):
        self._agents.kill()
        self._agents = self._site.start("agents", "--monitor-port", "0")

    def restart_kafka(self):
        self._servers.restart("kafka")

    def restart_redis(self):
        self._servers.restart("redis")

    def restart_postgres(self):
        self._agents.await_log("Agents started")
        self._servers.restart("postgres")

    def _replace_a_worker(self, end):
        end(self.workers.pop(self._chance.randrange(2)))
        self.workers.append(self._site.start_worker(wait=False))


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("seed", [1, 2])
def test_each_event_gets_one_answer_and_the_totals_are_a_clean_runs(make_site, servers, seed):
    site, chance, events = (
        make_site(partitions=4, worker_snapshot_seconds=5),
        random.Random(seed),
        traffic(3000),
    )
    faults = Faults(site, servers, chance)
    schedule = [faults.kill_a_worker, faults.freeze_a_worker] * 3 + [faults.restart_a_worker] * 2
    schedule += [faults.kill_the_agents, faults.restart_kafka, faults.restart_redis, faults.restart_postgres]
    chance.shuffle(schedule)
    schedule.insert(len(schedule) // 2, lambda: site.run("backfill", "--name", "midway"))

    share = len(events) // len(schedule) + 1
    for step, fault in enumerate(schedule):
        answered = len(site.messages(site.topics.recommendations))
        with flowing(site, events[step * share : (step + 1) * share]):
            eventually(lambda before=answered: len(site.messages(site.topics.recommendations)) > before)
            time.sleep(chance.uniform(0, 3))
            print(step, fault.__name__)
            fault()
    sent = assert_each_counted_once(site, events)

    for worker in faults.workers:
        eventually(lambda each=worker: each.events_learned == len(sent))
    clean = Summary()
    for session in clean_sessions(events):
        clean.add(analyse(session))
    with closing(Database(site.settings.database)) as database:
        eventually(lambda: totals(SqlReader(database).summary()) == totals(clean), "the SQL totals")
    assert "Generation midway." in site.run("status")
