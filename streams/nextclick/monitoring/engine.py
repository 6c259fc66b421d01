"""Metrics of an engine, the same in every host that has one."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class _Measured(Protocol):
    def ranker_stats(self) -> Mapping[str, tuple[int, float]]: ...
    @property
    def failed_sources(self) -> Mapping[str, str]: ...


class EngineCollector(Collector):
    """`engine` gives the one in use, or None while there is none."""

    def __init__(self, engine: Callable[[], _Measured | None]) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        examples, loss = (
            CounterMetricFamily(f"nextclick_ranker_{name}", text, labels=["placement"])
            for name, text in (
                ("examples", "Examples trained on"),
                ("loss", "The sum of those examples' losses"),
            )
        )
        failed = GaugeMetricFamily("nextclick_source_failed", "1 for a source that raised", labels=["source"])
        if engine := self._engine():
            for placement, (count, summed_loss) in engine.ranker_stats().items():
                examples.add_metric([placement], count)
                loss.add_metric([placement], summed_loss)
            for source in engine.failed_sources:
                failed.add_metric([source], 1)
        yield from (examples, loss, failed)
