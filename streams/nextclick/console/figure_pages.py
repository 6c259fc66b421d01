"""The pages of figures."""

from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, get_args

from starlette.responses import Response

from nextclick.analytics.experiments import MEASURES, ExperimentResults
from nextclick.analytics.facts import ItemCounts, Kind
from nextclick.analytics.summary import Summary
from nextclick.console import wording
from nextclick.console.call import PageCall
from nextclick.console.open_sessions import minute_of
from nextclick.events.rules import Experiment
from nextclick.pages import Chart, Series
from nextclick.report.calendar import HOUR, TrafficSeries, main_period, timeline
from nextclick.report.insights import Insights, ratio
from nextclick.stores.reader import EVER, SqlReader
from nextclick.stores.rejects import LoggedReject
from nextclick.stores.rollups import day_of
from nextclick.stores.tables import key_text

LIVE_MINUTES = 30  # no session closes sooner, so the open ones hold every event of these minutes
_HIT_RATE_MINUTES = 5
_MOST_ROWS = 50


class ResultRow(NamedTuple):
    """`click_rate` counts only the lists that were seen."""

    name: str
    result: ItemCounts
    click_rate: float | None


async def overview(call: PageCall) -> Response:
    period, since = _period(call)
    summary = await call.figures.summary(since, results=True)
    line = _timeline(call, summary, since)
    hit_rate = line.series("Hit rate", lambda traffic: ratio(traffic.hits, traffic.lists_judged))
    actions, live_hit_rate = _live_charts(call)
    stored_period = await call.figures.read(SqlReader.period, None)
    return await call.render(
        "overview.html",
        period=period,
        insights=Insights(summary, call.console.zone, call.console.title_of),
        any_traffic=bool(stored_period or call.figures.open.counted),
        origin=str(call.request.base_url).rstrip("/"),
        open_count=call.figures.open.open_count,
        listed=summary.results_by().get((), ItemCounts()),
        reasons=rows_by(summary, "source"),
        timeline=line,
        hit_rate=Chart("line", list(line.periods), [hit_rate], "percent"),
        actions=actions,
        live_hit_rate=live_hit_rate,
    )


async def results(call: PageCall) -> Response:
    period, since = _period(call)
    summary = await call.figures.summary(since, results=True)
    return await call.render(
        "results.html",
        period=period,
        scenarios=rows_by(summary, "scenario")[:_MOST_ROWS],
        reasons=rows_by(summary, "source"),
        campaigns=[row for row in rows_by(summary, "rule_id") if row.name][:_MOST_ROWS],
        rules={key_text(rule_id): (rule_id, rule) for rule_id, rule in call.backend.rules.items()},
    )


async def behaviour(call: PageCall) -> Response:
    period, since = _period(call)
    since = day_of(since)  # SQL keeps rankings by the day
    summary = await call.figures.summary(since, kinds=[kind for kind in get_args(Kind) if kind != "reject"])
    return await call.render(
        "behaviour.html",
        period=period,
        insights=Insights(summary, call.console.zone, call.console.title_of),
        since=None if period == "all" else since,
    )


async def experiments(call: PageCall) -> Response:
    sums = await call.figures.experiments()
    trials = [
        ExperimentResults(rule_id, rule, sums.get(key_text(rule_id), {}))
        for rule_id, rule in call.backend.rules.items()
        if isinstance(rule, Experiment)
    ]
    trials.sort(key=lambda trial: wording.status(trial.rule, call.now) != "Active")
    return await call.render("experiments.html", trials=trials, measures=MEASURES, done=call.query("done"))


async def rejects(call: PageCall) -> Response:
    period, since = _period(call)
    summary, latest = await call.figures.read(
        lambda sql: (sql.summary(since, results=False, kinds=["reject"]), sql.rejects(_MOST_ROWS)),
        (Summary(), list[LoggedReject]()),
    )
    counts = summary.top("reject", _MOST_ROWS)
    return await call.render("rejects.html", period=period, counts=counts, latest=latest)


def rows_by(summary: Summary, name: str) -> list[ResultRow]:
    """The most listed first."""
    seen = summary.results_by(name, seen_only=True)
    rates = {key: ratio(result.clicked, result.seen) for key, result in seen.items()}
    return [ResultRow(key[0], result, rates.get(key)) for key, result in summary.results_by(name).items()]


def _period(call: PageCall) -> tuple[str, datetime]:
    period = call.query("days") if call.query("days") in wording.PERIODS else "7"
    if period == "all":
        return period, EVER
    if period == "1":
        return period, call.now.replace(minute=0, second=0, microsecond=0) - 23 * HOUR
    first_day = call.now.astimezone(call.console.zone).date() - timedelta(int(period) - 1)
    midnight = datetime.combine(first_day, time(), call.console.zone).astimezone(UTC)
    return period, midnight + timedelta(minutes=-midnight.minute % 60)


def _timeline(call: PageCall, summary: Summary, since: datetime) -> TrafficSeries:
    last = max([call.now.replace(minute=0, second=0, microsecond=0), *summary.traffic])
    if since == EVER:
        since, last = main_period(summary.traffic) if summary.traffic else (last, last)
    return timeline(summary.traffic, call.console.zone, since, last)


def _live_charts(call: PageCall) -> tuple[Chart, Chart]:
    counts, now = call.figures.open.minutes, minute_of(call.now)
    minutes = range(now - LIVE_MINUTES + 1, now + 1)
    labels = [f"{datetime.fromtimestamp(minute * 60, call.console.zone):%H:%M}" for minute in minutes]

    def lately(name: str, minute: int) -> int:
        return sum(counts[name, minute - back] for back in range(_HIT_RATE_MINUTES))

    rates = [ratio(lately("hits", minute), lately("judged", minute)) for minute in minutes]
    return (
        Chart("bars", labels, [Series("Actions", [counts["actions", minute] for minute in minutes])]),
        Chart("area", labels, [Series("Hit rate", rates)], "percent"),
    )
