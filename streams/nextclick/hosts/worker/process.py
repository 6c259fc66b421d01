"""The worker: restores, answers until something fails, and restores again."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

from confluent_kafka import KafkaException

from nextclick.engine.engine import Engine
from nextclick.events.contract import CatalogRow, Event
from nextclick.hosts.replica.generations import Switcher
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.worker.loop import WorkerLoop
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.hosts.worker.rekey import Rekeyer, check_sources
from nextclick.hosts.worker.snapshot_schedule import SnapshotSchedule
from nextclick.kafka.clients import Unreachable, connect, explain
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.topics import ensure_topics
from nextclick.monitoring.server import Monitor
from nextclick.settings import Settings
from nextclick.stores.redis_writer import RedisWriter

log = logging.getLogger(__name__)

TEND_SECONDS = 0.5
STUCK_SECONDS = 600


class _Stopped(Exception):
    """Leaves a restore or a takeover, where there is nothing to commit."""


class Worker:
    def __init__(self, settings: Settings, *, skip_gaps: bool = False) -> None:
        self._settings = settings
        self._skip_gaps = skip_gaps
        self._metrics = WorkerMetrics()
        self._stopping = False
        self._unready: str | None = "Starting."
        self._alive_at = time.monotonic()
        self._rekeyer: Rekeyer | None = None

    def stop(self) -> None:
        """Safe in a signal handler. `run` then commits, leaves the group and takes a snapshot."""
        self._stopping = True

    def run(self) -> None:
        settings, options = self._settings, self._settings.worker
        ensure_topics(settings)
        check_sources(settings, Cluster(settings))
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
            _load_compiled_code(settings)
            log.info("Started", extra={"monitor": monitor.address})
            while not self._stopping:
                try:
                    with suppress(_Stopped):
                        self._work(redis, snapshots)
                except (KafkaException, Unreachable) as error:
                    self._metrics.restores.inc()
                    self._unready = explain(error) if isinstance(error, KafkaException) else str(error)
                    log.warning("Discarding memory, to restore it", extra={"cause": self._unready})
                    self._await_kafka()
        log.info("Stopped")

    def _work(self, redis: RedisWriter | None, snapshots: SnapshotSchedule) -> None:
        settings = self._settings
        self._unready = "Restoring."
        gc.unfreeze()
        gc.collect()
        ensure_topics(settings)
        cluster = Cluster(settings)
        with (
            closing(Replica.restore(settings, cluster, skip_gaps=self._skip_gaps)) as replica,
            closing(Switcher(settings, cluster, replica)) as switcher,
        ):
            for _ in replica.catch_up():
                self._checkpoint()
            for _ in switcher.switch_now():
                self._checkpoint()
            # The collector need never walk through what was restored.
            gc.freeze()
            self._unready = "Joining the consumer group."
            shift = WorkerLoop(settings, cluster, replica, switcher, self._metrics, redis, self._checkpoint)
            with closing(shift):
                try:
                    self._answer(shift, replica, snapshots)
                finally:
                    self._unready = "Leaving the consumer group."
                    self._rekey(None)
            snapshots.take_last(replica)

    def _answer(self, shift: WorkerLoop, replica: Replica, snapshots: SnapshotSchedule) -> None:
        self._metrics.restart(replica)
        tend_at = 0.0
        while not self._stopping:
            shift.step()
            if shift.membership.owned or shift.membership.spare:
                self._unready = None
            if (now := time.monotonic()) >= tend_at:
                self._alive_at, tend_at = now, now + TEND_SECONDS
                shift.tend()
                if shift.membership.owned or shift.membership.spare:
                    self._rekey(replica if shift.leads else None)
                if snapshots.due(replica, leads=shift.leads):
                    shift.commit()
                    snapshots.take(replica)
                self._metrics.measure(replica, shift.membership.lags())
        shift.commit()

    def _rekey(self, replica: Replica | None) -> None:
        """Starts or stops the re-keyer. Only the leader passes its replica."""
        unkeyed = replica.notes.unkeyed if replica else []
        wanted = replica is not None and bool(unkeyed or self._settings.worker.sources)
        if self._rekeyer and (not wanted or self._rekeyer.reads_clicks != bool(unkeyed)):
            self._rekeyer.close()
            self._rekeyer = None
        if self._rekeyer and self._rekeyer.failure:
            raise self._rekeyer.failure
        if wanted and not self._rekeyer:
            self._rekeyer = Rekeyer(self._settings, unkeyed, skip_gaps=self._skip_gaps)

    def _await_kafka(self) -> None:
        while not self._stopping:
            self._alive_at = time.monotonic()
            time.sleep(0.5)
            try:
                connect(self._settings)
            except Unreachable as error:
                self._unready = str(error)
            else:
                return

    def _checkpoint(self) -> None:
        self._alive_at = time.monotonic()
        if self._stopping:
            raise _Stopped

    def _problems(self) -> list[str]:
        return [self._unready] if self._unready else []

    def _faults(self) -> Iterator[str]:
        if time.monotonic() - self._alive_at > STUCK_SECONDS:
            yield f"The worker has made no step for {STUCK_SECONDS} s."


def _load_compiled_code(settings: Settings) -> None:
    """So that the first click does not wait for it."""
    engine = Engine(settings.engine)
    engine.update_catalog([CatalogRow("a", "Tent", price=1.0, attributes={"category": "camping"})])
    events = [Event("visitor", "search", event_id="first", query="tent", facets={"size": ("2",)})]
    events += [Event("visitor", "view", item_id=item_id) for item_id in "abca"]
    events += [Event("visitor", "purchase", item_id="b"), Event("visitor", "request")]
    # A day later, when old counts are swept.
    for day in (1, 2):
        engine.process(events, arrivals=[day * 86_400.0] * len(events))
    engine.popular(1)
    engine.close_sessions()
