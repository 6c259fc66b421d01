"""A summary of sessions as the rows and charts of templates/insights.html."""

from collections.abc import Callable
from datetime import tzinfo
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from nextclick.analytics.facts import DURATIONS, LENGTHS, Key, Kind
from nextclick.analytics.summary import Summary
from nextclick.events.contract import FUNNEL
from nextclick.pages import Chart, Series
from nextclick.report.calendar import WEEKDAYS, Week

ROWS = 10
# For each ranking: its title, a note, the headings of its two columns, and what to say if it is empty.
RANKINGS: dict[Kind, tuple[str, str, str, str, str]] = {
    "referrer": (
        "Referrers",
        "The site that each session came from.",
        "Site",
        "Sessions",
        "No sessions yet.",
    ),
    "item": ("Top items", "Each counts once in a session.", "Item", "Sessions", "No event names an item."),
    "search": ("Top searches", "What visitors typed.", "Query", "Searches", "No search has a query."),
    "facet": ("Top facets", "The filters that they chose.", "Facet", "Searches", "No search has facets."),
    "dead_end": (
        "Searches that led nowhere",
        "No item was opened before the next search, or the session's end.",
        "Search",
        "Times",
        "There are none.",
    ),
    "no_results": (
        "Searches that found nothing",
        "The site reported a result_count of 0.",
        "Search",
        "Times",
        "None was reported.",
    ),
    "steps": (
        "How sessions begin",
        "The first six steps, with repeats merged.",
        "Steps",
        "Sessions",
        "No sessions yet.",
    ),
    "path": (
        "Frequent paths",
        "Three items in a row, among a session's first ten.",
        "Items",
        "Sessions",
        "No two sessions share a path.",
    ),
}
STEP_NAMES = {
    "enter": "Arrived",
    "search": "Searched",
    "view": "Viewed an item",
    "price_check": "Checked a price",
    "add_to_cart": "Added to cart",
    "booking": "Began booking",
    "checkout": "Reached checkout",
    "purchase": "Purchased",
    "dismiss": "Dismissed",
    "impression": "Saw a list",
    "request": "Asked for a list",
    "remove_from_cart": "Removed from cart",
    "refund": "Was refunded",
    "sign_out": "Signed out",
}


class FunnelStep(NamedTuple):
    """`share` is of all sessions; `kept`, of those that reached the step before."""

    name: str
    sessions: int
    share: float | None
    kept: float | None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class Insights:
    """`title_of` names an item."""

    weekdays, rankings, rows = WEEKDAYS, RANKINGS, ROWS

    def __init__(self, summary: Summary, zone: tzinfo, title_of: Callable[[str], str]) -> None:
        self.summary, self.zone, self.title_of = summary, zone, title_of
        self.total = summary.total()

    @cached_property
    def week(self) -> Week:
        return Week(self.summary.traffic, self.zone)

    def top(self, kind: Kind, count: int = ROWS) -> list[tuple[Key, int]]:
        """One more than `count`, if there are more."""
        return [row for row in self.summary.top(kind, count + 1) if kind != "path" or row[1] > 1]

    def funnel(self) -> list[FunnelStep]:
        """Without the steps that the site never sends, which no session reported or stopped at."""
        everyone = self.total.sessions
        steps = [FunnelStep("All sessions", everyone, ratio(everyone, everyone), None)]
        counts = [getattr(self.total, step) for step in FUNNEL]
        for step, count, further in zip(FUNNEL, counts, [*counts[1:], 0], strict=True):
            if count > further or (count and self.summary.tallies["step"][step,]):
                kept = ratio(count, steps[-1].sessions)
                steps.append(FunnelStep(STEP_NAMES[step], count, ratio(count, everyone), kept))
        return steps

    def lengths(self) -> Chart:
        labels = [
            str(least) if following == least + 1 else f"{least}–{following - 1}"
            for least, following in pairwise(LENGTHS)
        ]
        counts = self._classes("length", LENGTHS)
        start = 0 if counts[0] else 1  # only the earlier method counted sessions with no action
        return Chart("bars", [*labels, f"{LENGTHS[-1]}+"][start:], [Series("Sessions", counts[start:])])

    def durations(self) -> Chart:
        labels = [f"< {duration(seconds)}" for seconds in DURATIONS[1:]] + [f"{duration(DURATIONS[-1])}+"]
        return Chart("bars", labels, [Series("Sessions", self._classes("duration", DURATIONS))])

    def _classes(self, kind: Kind, bounds: tuple[int, ...]) -> list[int]:
        return [self.summary.tallies[kind][(str(least),)] for least in bounds]


def duration(seconds: float | None) -> str:
    """
    >>> duration(42), duration(600), duration(135), duration(5400)
    ('42 s', '10 min', '2 min 15 s', '1 h 30 min')
    """
    if seconds is None:
        return "–"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "min")) if hours else ((minutes, "min"), (rest, "s"))
    return " ".join(f"{amount:,} {unit}" for amount, unit in parts if amount) or "0 s"


HELPERS = {"duration": duration, "ratio": ratio, "step_names": STEP_NAMES}
