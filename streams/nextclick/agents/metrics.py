"""What an agents process reports to Prometheus."""

from collections.abc import Callable, Iterable, Mapping

from prometheus_client import Counter, Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nextclick.monitoring.server import new_registry

Lag = Callable[[], Mapping[tuple[str, int], int]]


class AgentMetrics:
    def __init__(self, lag: Lag) -> None:
        self.registry = new_registry()
        self.registry.register(_LagCollector(lag))
        self.records = self._counter("records", "Records that an agent handled, repeats included")
        self.skipped = self._counter("skipped", "Records that an agent could not read or store")
        self.failures = self._counter("failures", "Attempts at a batch that failed and will be repeated")
        self.delay = Gauge(
            "nextclick_agents_delay_seconds",
            "Age of the oldest record that an agent is handling",
            ["agent"],
            registry=self.registry,
        )

    def _counter(self, name: str, meaning: str) -> Counter:
        return Counter(f"nextclick_agents_{name}", meaning, ["agent"], registry=self.registry)


class _LagCollector(Collector):
    def __init__(self, lag: Lag) -> None:
        self._lag = lag

    def collect(self) -> Iterable[Metric]:
        gauge = GaugeMetricFamily(
            "nextclick_agents_lag_records", "Offsets not yet handled", labels=["topic", "partition"]
        )
        for (topic, partition), lag in self._lag().items():
            gauge.add_metric([topic, str(partition)], lag)
        yield gauge
