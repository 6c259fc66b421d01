"""The pages of figures."""

from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, get_args

from starlette.responses import Response

from nextclick.analytics.facts import ItemCounts, Kind, day_of
from nextclick.analytics.summary import Summary
from nextclick.catalog.feeds.status import feed_status
from nextclick.console import wording
from nextclick.console.call import NotFound, PageCall
from nextclick.console.open_sessions import minute_of
from nextclick.console.paging import page_from, page_of, page_start
from nextclick.pages import Chart, Series
from nextclick.report.calendar import HOUR, TrafficSeries, main_period, timeline
from nextclick.report.insights import RANKINGS, Insights, ratio
from nextclick.stores.reader import EVER, SqlReader
from nextclick.stores.rejects import KEPT, MOST_REASONS, LoggedReject
from nextclick.stores.tables import key_text

LIVE_MINUTES = 30  # no session closes sooner, so the open ones hold every event of these minutes
_HIT_RATE_MINUTES = 5
_ROWS = 50


class ResultRow(NamedTuple):
    """`click_rate` counts only the lists that were seen."""

    name: str
    result: ItemCounts
    click_rate: float | None


async def overview(call: PageCall) -> Response:
    period, since = _period(call)
    summary = await call.figures.summary(since, results=True, kinds=["step"])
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
        feed=feed_status(call.backend.documents),
    )


async def results(call: PageCall) -> Response:
    period, since = _period(call)
    summary = await call.figures.summary(since, results=True)
    return await call.render(
        "results.html",
        period=period,
        total=summary.total(),
        scenarios=page_of(call, rows_by(summary, "scenario"), _ROWS, "scenarios"),
        reasons=rows_by(summary, "source"),
        campaigns=page_of(call, [row for row in rows_by(summary, "rule_id") if row.name], _ROWS, "campaigns"),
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


async def ranking(call: PageCall) -> Response:
    """The whole of one of the Behaviour page's lists."""
    kind = next((each for each in RANKINGS if each == call.query("of")), None)
    if kind is None:
        raise NotFound("There is no such list.")
    period, since = _period(call)
    start = page_start(call, _ROWS)
    summary = await call.figures.summary(day_of(since), traffic=False, kinds=[kind], top=start + 2 * _ROWS)
    return await call.render(
        "ranking.html",
        period=period,
        kind=kind,
        insights=Insights(summary, call.console.zone, call.console.title_of),
        page=page_from(call, summary.top(kind, start + _ROWS + 1)[start:], start, _ROWS),
    )


async def rejects(call: PageCall) -> Response:
    period, since = _period(call)
    summary, examples, latest = await call.figures.read(
        lambda sql: (
            sql.summary(since, traffic=False, results=False, kinds=["reject"], top=MOST_REASONS),
            sql.reject_examples(),
            sql.rejects(KEPT),
        ),
        (Summary(), dict[str, LoggedReject](), list[LoggedReject]()),
    )
    return await call.render(
        "rejects.html",
        period=period,
        counts=page_of(call, summary.top("reject", MOST_REASONS), _ROWS, "reasons"),
        examples=examples,
        latest=page_of(call, latest, _ROWS // 2),
    )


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
