"""A worker's Prometheus metrics. Counters move when a transaction commits."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from prometheus_client import Counter, Gauge
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from nextclick.hosts.replica.replica import Replica
from nextclick.monitoring.engine_metrics import EngineMetrics
from nextclick.monitoring.server import new_registry

LATENCY_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0)


class Latency(Collector):
    """A histogram that takes a whole batch at once."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(LATENCY_BOUNDS) + 1, np.int64)
        self._sum = 0.0

    def observe(self, arrivals: Sequence[float], now: float) -> None:
        seconds = now - np.array(arrivals)
        self._counts += np.bincount(np.searchsorted(LATENCY_BOUNDS, seconds), minlength=len(self._counts))
        self._sum += float(seconds.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = list(zip([*map(str, LATENCY_BOUNDS), "+Inf"], self._counts.cumsum().tolist(), strict=True))
        text = "From a click's arrival in Kafka to the commit of its answer"
        yield HistogramMetricFamily("nextclick_latency_seconds", text, buckets, self._sum)


class WorkerMetrics:
    def __init__(self) -> None:
        self.registry = new_registry()
        self.latency = Latency()
        self.registry.register(self.latency)
        self._engine = EngineMetrics()
        self.registry.register(self._engine)
        self.events = self._counter("events", "Events read from this worker's partitions")
        self.recommendations = self._counter("recommendations", "Recommendation events written")
        self.observed = self._counter("observed_events", "Events learned from the observations")
        self.sessions = self._counter("sessions_closed", "Closed sessions written")
        self.rejects = self._counter("rejects", "Messages set aside", "reason")
        self.redeliveries = self._counter("redeliveries", "Events dropped as exact repeats")
        self.miskeyed = self._counter("miskeyed_events", "Events not where their visitor belongs", "cause")
        self.restores = self._counter("restores", "Times that memory was discarded and restored")
        self.lists_judged = self._counter("lists_judged", "Lists followed by a click, in all traffic")
        self.hits = self._counter("hits", "Judged lists that held the item clicked next")
        self.lag = self._gauge("lag_events", "Clicks not yet read", "partition")
        self.state_size = self._gauge("state_size", "What the engine holds", "kind")
        self.partitions = self._gauge("partitions_owned", "Partitions of the clicks that this worker answers")
        self.redis_up = self._gauge("redis_up", "0 while writes to Redis fail")
        self.snapshot_time = self._gauge("snapshot_timestamp_seconds", "When the newest snapshot was taken")
        self.snapshot_pause = self._gauge(
            "snapshot_pause_seconds", "How long the last one held up the stream"
        )
        self.redis_up.set(1)
        self._totals = (0, 0, 0)
        self._lagging: set[int] = set()

    def restart(self, replica: Replica) -> None:
        """What a restore brought back was counted before."""
        stats = replica.engine.stats()
        self._totals = replica.observed_events, stats.lists_judged, stats.hits

    def measure(self, replica: Replica, lags: Mapping[int, int]) -> None:
        before, stats = self._totals, replica.engine.stats()
        self._totals = replica.observed_events, stats.lists_judged, stats.hits
        counters = self.observed, self.lists_judged, self.hits
        for counter, then, now in zip(counters, before, self._totals, strict=True):
            counter.inc(max(now - then, 0))
        for kind in ("items", "keywords", "open_sessions", "events_learned"):
            self.state_size.labels(kind).set(getattr(stats, kind))
        self._engine.measure(replica.engine.ranker_stats(), stats.held_back, replica.engine.failed_sources)
        self.partitions.set(len(lags))
        for partition in self._lagging - lags.keys():
            self.lag.remove(str(partition))
        for partition, lag in lags.items():
            self.lag.labels(str(partition)).set(lag)
        self._lagging = set(lags)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"nextclick_{name}", text, labels, registry=self.registry)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"nextclick_{name}", text, labels, registry=self.registry)
