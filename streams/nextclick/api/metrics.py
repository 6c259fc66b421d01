"""The server's Prometheus metrics."""

from collections.abc import Iterable

from prometheus_client import Counter, Histogram
from prometheus_client.registry import Collector

from nextclick.monitoring.server import new_registry

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class HttpMetrics:
    def __init__(self, others: Iterable[Collector]) -> None:
        self.registry = registry = new_registry()
        for collector in others:
            registry.register(collector)
        self.seconds = Histogram(
            "nextclick_http_request_seconds",
            "Time until a request's answer began",
            ["route", "status"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self.events = Counter("nextclick_http_events", "Events taken over HTTP", registry=registry)
        self.rejects = Counter(
            "nextclick_http_rejects", "Events refused over HTTP", ["reason"], registry=registry
        )
        self.fallbacks = Counter(
            "nextclick_http_fallbacks",
            "Events that got a popular list in place of their own",
            registry=registry,
        )
