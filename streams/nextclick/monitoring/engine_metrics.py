"""What an engine says of its own health, as metrics with the same names in every host."""

import logging
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

log = logging.getLogger(__name__)


class EngineMetrics(Collector):
    """Call `measure` regularly from the engine's thread. A scrape reads only what that has kept."""

    def __init__(self) -> None:
        self._ranker: Mapping[str, tuple[int, float]] = {}
        self._held_back = 0
        self._failed: Mapping[str, str] = {}

    def measure(
        self, ranker: Mapping[str, tuple[int, float]], held_back: int, failed_sources: Mapping[str, str]
    ) -> None:
        for name in failed_sources.keys() - self._failed.keys():
            log.error(
                "A source raised, and is set aside", extra={"source": name, "cause": failed_sources[name]}
            )
        self._ranker, self._held_back, self._failed = ranker, held_back, failed_sources

    def collect(self) -> Iterator[Metric]:
        examples = CounterMetricFamily(
            "nextclick_ranker_examples", "Examples trained on", labels=["placement"]
        )
        loss = CounterMetricFamily("nextclick_ranker_loss", "The sum of their losses", labels=["placement"])
        for placement, (count, summed) in self._ranker.items():
            examples.add_metric([placement], count)
            loss.add_metric([placement], summed)
        yield from (examples, loss)
        text = "Events that taught nothing, as their sender had taught too much"
        yield CounterMetricFamily("nextclick_held_back_events", text, self._held_back)
        yield GaugeMetricFamily(
            "nextclick_failed_sources", "Sources set aside as they raised", len(self._failed)
        )
