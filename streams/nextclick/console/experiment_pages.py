"""The Experiments page, and its results as a file."""

import math
from contextlib import suppress

from starlette.responses import Response

from nextclick.analytics.experiment_export import as_csv
from nextclick.analytics.experiments import LIFTS, MEASURES, ExperimentResults
from nextclick.console import wording
from nextclick.console.call import NotFound, PageCall
from nextclick.console.paging import page_of
from nextclick.events.rules import Experiment
from nextclick.pages import Chart, Series
from nextclick.rules.experiments import overlaps

_ON_A_PAGE = 5
_WIDEST_LIFT = 3.0  # of an interval that is drawn; the first days' would flatten all the others


async def experiments(call: PageCall) -> Response:
    all_rules = dict(call.backend.rules)
    rules = {key: rule for key, rule in all_rules.items() if isinstance(rule, Experiment)}
    ordered = sorted(rules, key=lambda key: wording.status(rules[key], call.now) == "Active")
    page = page_of(call, ordered[::-1], _ON_A_PAGE)  # the active ones first, and the latest
    return await call.render(
        "experiments.html",
        page=page,
        trials=await call.figures.results({key: rules[key] for key in page.rows}),
        overlaps={key: list(overlaps(key, all_rules, call.now)) for key in page.rows},
        measures=MEASURES,
        lifts=sorted({*LIFTS, *_asked_lift(call)}),
        lift_chart=_lift_chart,
        done=call.query("done"),
    )


async def download(call: PageCall) -> Response:
    rule = call.backend.rules.get(key := call.query("id"))
    if not isinstance(rule, Experiment):
        raise NotFound("There is no such experiment.")
    text = as_csv(await call.figures.whole_results(key, rule))
    attachment = {"Content-Disposition": 'attachment; filename="experiment.csv"'}
    return Response(text, media_type="text/csv", headers=attachment)


def _asked_lift(call: PageCall) -> list[float]:
    with suppress(ValueError):
        if 0.1 <= (percent := float(call.query("lift"))) <= 1000:
            return [percent / 100]
    return []


def _lift_chart(trial: ExperimentResults) -> Chart | None:
    """The primary measure's lift as it stood at the end of each day. None until it has an interval."""
    history = trial.history(trial.measure)
    series = [Series(trial.arms[0].name, [0.0] * len(history))]
    for place, arm in enumerate(trial.arms[1:], 1):
        found = [readings[place].lift for _, _, readings in history]
        widths = [lift.high - lift.low if lift else math.inf for lift in found]
        widest = max(_WIDEST_LIFT, 2 * min(widths, default=0))
        lifts = [lift if width <= widest else None for lift, width in zip(found, widths, strict=True)]
        values = [lift.value if lift else None for lift in lifts]
        series.append(Series(arm.name, values, [(lift.low, lift.high) if lift else None for lift in lifts]))
    if not any(any(each.intervals or ()) for each in series):
        return None
    return Chart("line", [f"{day.day} {day:%b}" for day, _, _ in history], series, "percent")
