"""A summary of sessions as the rows and charts of templates/insights.html."""

from collections.abc import Callable, Collection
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
    """`title_of` names an item. `steps` are the funnel steps that the site has."""

    weekdays = WEEKDAYS

    def __init__(
        self, summary: Summary, zone: tzinfo, title_of: Callable[[str], str], steps: Collection[str] = FUNNEL
    ) -> None:
        self.summary, self.zone, self.title_of = summary, zone, title_of
        self.total = summary.total()
        self._steps = [step for step in FUNNEL if step in steps]

    @cached_property
    def week(self) -> Week:
        return Week(self.summary.traffic, self.zone)

    def top(self, kind: Kind) -> list[tuple[Key, int]]:
        return self.summary.top(kind, ROWS)

    def funnel(self) -> list[FunnelStep]:
        everyone = self.total.sessions
        steps = [FunnelStep("All sessions", everyone, ratio(everyone, everyone), None)]
        for step in self._steps:
            count = getattr(self.total, step)
            kept = ratio(count, steps[-1].sessions)
            steps.append(FunnelStep(STEP_NAMES[step], count, ratio(count, everyone), kept))
        return steps

    def lengths(self) -> Chart:
        labels = [
            str(least) if following == least + 1 else f"{least}–{following - 1}"
            for least, following in pairwise(LENGTHS)
        ]
        counts = self._classes("length", LENGTHS)
        start = 0 if counts[0] else 1  # only a session of requests and impressions has no action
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
