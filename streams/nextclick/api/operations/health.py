"""Health, readiness and metrics."""

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import Response

from nextclick.api.calls import Call, Operation, Refusal, json


class Health(Struct):
    """Always `ok`."""

    status: str


async def get_health(call: Call) -> Response:
    """Answers for as long as the server runs."""
    return json(Health("ok"))


async def get_readiness(call: Call) -> Response:
    """503 while the embedded server cannot write its file."""
    if call.site.backend.problems():
        raise Refusal(503, "Events cannot be stored. The server's log says why.")
    return json(Health("ok"))


async def get_metrics(call: Call) -> Response:
    """For Prometheus. With `serve.monitor_port` they are also on that port, without a key."""
    return Response(generate_latest(call.site.metrics.registry), media_type=CONTENT_TYPE_LATEST)


OPERATIONS = [
    Operation("GET", "/healthz", get_health, "open", "Operations", "Health", Health),
    Operation("GET", "/readyz", get_readiness, "open", "Operations", "Readiness", Health),
    Operation("GET", "/metrics", get_metrics, "viewer", "Operations", "Metrics", "text/plain"),
]
