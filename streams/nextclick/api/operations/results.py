"""An experiment's results, as the console shows them."""

import asyncio
from datetime import UTC, datetime

from starlette.responses import Response

from nextclick.analytics.experiment_export import ExperimentReport, as_report
from nextclick.api.calls import Call, Operation, Refusal, json
from nextclick.console.figures import Figures
from nextclick.console.open_sessions import open_sessions_of
from nextclick.events import values
from nextclick.events.rules import Experiment


async def get_results(call: Call) -> Response:
    """Over closed and open sessions. Intervals and verdicts hold however often you read them."""
    backend = call.site.backend
    await backend.catch_up(catalog=False)
    rule = backend.rules.get(call.id)
    if not isinstance(rule, Experiment):
        raise Refusal(404, f"There is no experiment {values.shown(call.id)}.")
    results = await Figures(backend, open_sessions_of(backend)).whole_results(call.id, rule)
    return json(await asyncio.to_thread(as_report, results, datetime.now(UTC)))


OPERATIONS = [
    Operation(
        "GET",
        "/v1/experiments/{id}/results",
        get_results,
        "viewer",
        "Rules",
        "An experiment's results",
        ExperimentReport,
    )
]
