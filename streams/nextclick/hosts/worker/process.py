"""The worker: restores, answers until something fails, and restores again."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

from confluent_kafka import KafkaException

from nextclick.hosts.garbage import collect_frozen_heap, freeze_heap
from nextclick.hosts.replica.generations import Switcher
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.warm_up import warm_up
from nextclick.hosts.worker.commit import SLOW_SECONDS
from nextclick.hosts.worker.loop import WorkerLoop
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.hosts.worker.quarantine import EngineFailure, Quarantine
from nextclick.hosts.worker.rekey import Rekeyer, check_sources
from nextclick.hosts.worker.snapshot_schedule import SnapshotSchedule
from nextclick.kafka.clients import Unreachable, explain
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.replication import replication_warnings
from nextclick.kafka.startup import await_topics
from nextclick.monitoring.server import Monitor
from nextclick.rules.rulebook import strategies_named
from nextclick.settings import Settings
from nextclick.stores.redis_writer import RedisWriter

log = logging.getLogger(__name__)

PERIODIC_SECONDS = 0.5
STUCK_SECONDS = 600


class _Stopped(Exception):
    """Interrupts a restore or a takeover, where there is nothing to commit."""


class Worker:
    def __init__(self, settings: Settings, *, skip_gaps: bool = False) -> None:
        self._settings = settings
        self._skip_gaps = skip_gaps
        self._metrics = WorkerMetrics()
        self._stopping = False
        self._unready = "Starting."
        self._loop: WorkerLoop | None = None
        self._quarantine = Quarantine()
        self._alive_at = time.monotonic()
        self._rekeyer: Rekeyer | None = None

    def stop(self) -> None:
        """Safe in a signal handler. `run` then commits, leaves the group and takes a snapshot."""
        self._stopping = True

    def run(self) -> None:
        settings, options = self._settings, self._settings.worker
        snapshots = SnapshotSchedule(settings, self._metrics)
        with ExitStack() as stack:
            redis = None
            if settings.redis:
                redis = RedisWriter(settings.redis, settings.prefix, options.redis_minutes * 60)
                stack.callback(redis.close)
                self._metrics.redis_up.set_function(lambda: redis.up)
            monitor = Monitor(
                options.monitor_host,
                options.monitor_port,
                self._metrics.registry,
                self._problems,
                self._faults,
            )
            stack.callback(monitor.close)
            log.info("Started", extra={"monitor": monitor.address})
            if self._await_kafka(starting=True):
                warm_up(settings.engine)
            while not self._stopping:
                try:
                    with suppress(_Stopped):
                        self._work(redis, snapshots)
                except (KafkaException, Unreachable, EngineFailure) as error:
                    self._metrics.restores.inc()
                    self._unready = explain(error)
                    log.warning(
                        "Discarding memory, to restore it",
                        extra={"cause": self._unready},
                        exc_info=isinstance(error, EngineFailure),
                    )
                    time.sleep(0.5)
                    self._await_kafka(starting=False)
        log.info("Stopped")

    def _work(self, redis: RedisWriter | None, snapshots: SnapshotSchedule) -> None:
        settings = self._settings
        self._unready = "Restoring."
        collect_frozen_heap()
        cluster = Cluster(settings)
        check_sources(settings, cluster)
        for warning in replication_warnings(settings, cluster.admin):
            log.warning(warning)
        with (
            closing(
                Replica.restore(settings, cluster, skip_gaps=self._skip_gaps, for_worker=True)
            ) as replica,
            closing(Switcher(settings, cluster, replica)) as switcher,
        ):
            for _ in replica.catch_up():
                self._heartbeat()
            for _ in switcher.switch_now():
                self._heartbeat()
            if strategies := strategies_named(replica.engine.rules.values()):
                warm_up(settings.engine, *strategies)
            freeze_heap()
            self._unready = "Waiting for Kafka's transaction coordinator."
            loop = WorkerLoop(
                settings,
                cluster,
                replica,
                switcher,
                self._metrics,
                redis,
                self._quarantine,
                self._heartbeat,
                lambda: self._stopping,
            )
            with closing(loop):
                self._loop = loop
                try:
                    self._answer(loop, replica, snapshots)
                finally:
                    self._loop, self._unready = None, "Leaving the consumer group."
                    self._rekey(is_leader=False)
            snapshots.take_last(replica)

    def _answer(self, loop: WorkerLoop, replica: Replica, snapshots: SnapshotSchedule) -> None:
        self._metrics.restart(replica)
        periodic_at = 0.0
        while not self._stopping:
            loop.step()
            if (now := time.monotonic()) >= periodic_at:
                self._alive_at, periodic_at = now, now + PERIODIC_SECONDS
                loop.run_periodic()
                if loop.membership.owned or loop.membership.standby:
                    self._rekey(is_leader=loop.is_leader)
                if snapshots.due(replica, is_leader=loop.is_leader):
                    loop.commit()
                    snapshots.take(replica)
                self._metrics.measure(replica, loop.membership.lags())
        loop.commit()

    def _rekey(self, *, is_leader: bool) -> None:
        """Starts or stops the re-keyer."""
        wanted = is_leader and bool(self._settings.worker.sources)
        if self._rekeyer and not wanted:
            self._rekeyer.close()
            self._rekeyer = None
        if self._rekeyer and self._rekeyer.failure:
            raise self._rekeyer.failure
        if wanted and not self._rekeyer:
            self._rekeyer = Rekeyer(self._settings, skip_gaps=self._skip_gaps)

    def _await_kafka(self, *, starting: bool) -> bool:
        def report(problem: str) -> None:
            self._alive_at, self._unready = time.monotonic(), problem

        return await_topics(self._settings, lambda: self._stopping, report, starting=starting)

    def _heartbeat(self) -> None:
        """Called during long waits, to keep /healthz passing and to notice a stop."""
        self._alive_at = time.monotonic()
        if self._stopping:
            raise _Stopped

    def _problems(self) -> list[str]:
        problem = loop.problem if (loop := self._loop) else self._unready
        if not problem and (seconds := time.monotonic() - self._alive_at) > SLOW_SECONDS:
            problem = f"A step has taken {seconds:.0f} s. Kafka may be down."
        return [problem] if problem else []

    def _faults(self) -> Iterator[str]:
        if time.monotonic() - self._alive_at > STUCK_SECONDS:
            yield f"The worker has made no step for {STUCK_SECONDS} s."
