"""The report as one HTML file."""

from collections.abc import Mapping
from pathlib import Path

from nextclick.pages import write_page
from nextclick.report.calendar import main_period, timeline
from nextclick.report.insights import HELPERS, Insights
from nextclick.report.log_summary import LogSummary


def write_report(totals: LogSummary, titles: Mapping[str, str], log_name: str, path: Path) -> None:
    hours = totals.summary.traffic
    first, last = main_period(hours) if hours else (None, None)
    write_page(
        path,
        "nextclick.report",
        "report.html",
        totals=totals,
        insights=Insights(totals.summary, totals.zone, lambda item: titles.get(item, item)),
        timeline=timeline(hours, totals.zone, first, last) if first and last else None,
        period=[moment.astimezone(totals.zone) for moment in (first, last) if moment],
        strays=sum(traffic.sessions for hour, traffic in hours.items() if first and hour < first),
        log_name=log_name,
        **HELPERS,
    )
