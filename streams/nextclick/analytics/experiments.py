"""An experiment's sums, read as intervals, differences from the control and a verdict."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from nextclick.analytics import statistics
from nextclick.analytics.experiment_sums import ExperimentSums, VariantSums, capped_size, largest_of
from nextclick.analytics.statistics import Interval
from nextclick.events.rules import Experiment

MEASURES = {
    "conversion": "Conversion",
    "revenue": "Revenue per visitor",
    "clicks": "Clicks per visitor",
    "price_checks": "Price checks per visitor",
}
FEWEST_VISITORS = 100
FEWEST_BUYERS = 10  # revenue is mostly zeros, so its mean is near normal only once there are some buyers
MISMATCH_BELOW = 0.001
LIFTS = (0.02, 0.05, 0.1, 0.2)
_PACE_DAYS = 7

Verdict = Literal["control", "better", "worse", "unclear", "early", "invalid", "earlier_method"]


class Comparison(NamedTuple):
    """`lift` is the difference as a share of the control's value."""

    interval: Interval | None
    difference: Interval | None
    lift: Interval | None
    verdict: Verdict


class VariantFigures(NamedTuple):
    """In `sums` the largest buyers are capped, and in `revenue` they are not."""

    name: str
    strategy: str
    planned_share: float
    sums: VariantSums
    revenue: float


class Forecast(NamedTuple):
    """The further visitors, and days, that a true `lift` needs for an 80% chance of a verdict."""

    lift: float
    visitors: int
    days: int | None


class ExperimentResults:
    """The first variant is the control."""

    def __init__(self, rule_id: str, rule: Experiment, sums: ExperimentSums) -> None:
        self.id, self.rule, self.measure = rule_id, rule, rule.measure
        size, uncapped = capped_size(sums.buyers()), sums.totals()
        self.revenue_cap = None if size is None else largest_of(size)
        self._days = list(sums.by_day(size))
        latest = self._in_order(self._days[-1][1] if self._days else {})
        weights = [variant.weight for variant in rule.variants]
        self.arms = [
            VariantFigures(each.name, each.strategy, each.weight / sum(weights), capped, whole.revenue)
            for each, capped, whole in zip(rule.variants, latest, self._in_order(uncapped), strict=True)
        ]
        self.assigned, self.exposed, self.crossed, self.earlier = (
            sum(getattr(each, name) for each in latest)
            for name in ("assigned", "exposed", "crossed", "earlier")
        )
        self.assigned_p = statistics.sample_ratio_p([each.assigned for each in latest], weights)
        self.exposed_p = statistics.sample_ratio_p([each.exposed for each in latest], weights)

    @property
    def mismatch(self) -> Literal["assigned", "exposed"] | None:
        if self.assigned_p < MISMATCH_BELOW:
            return "assigned"
        return "exposed" if self.exposed_p < MISMATCH_BELOW else None

    def readings(self, measure: str) -> list[Comparison]:
        """One for each arm."""
        return self._read([arm.sums for arm in self.arms], measure)

    def history(self, measure: str) -> list[tuple[datetime, list[VariantSums], list[Comparison]]]:
        """The sums and readings at the end of each day."""
        days = ((day, self._in_order(sums)) for day, sums in self._days)
        return [(day, sums, self._read(sums, measure)) for day, sums in days]

    def forecast(self, lift: float, now: datetime) -> Forecast | None:
        """For the primary measure and the smallest variant. None while the control tells too little."""
        control, *others = self.arms
        mean, variance = control.sums.estimate(_column(self.measure))
        if control.sums.exposed < FEWEST_VISITORS or mean <= 0 or variance <= 0:
            return None
        pair = control.planned_share + min(arm.planned_share for arm in others)
        needed = statistics.visitors_needed(lift * mean, variance, control.planned_share / pair, len(others))
        more, pace = max(math.ceil(needed / pair) - self.exposed, 0), self._pace(now)
        return Forecast(lift, more, math.ceil(more / pace) if pace else None)

    def _pace(self, now: datetime) -> float:
        """New visitors a day, over the last week."""
        start = now - timedelta(_PACE_DAYS + 1)
        before = [self._in_order(sums) for day, sums in self._days if day <= start]
        recent = [day for day, _ in self._days if day > start]
        if not recent:
            return 0
        since = max(recent[0], self.rule.starts_at or recent[0])
        new = self.exposed - (sum(each.exposed for each in before[-1]) if before else 0)
        return float(new / max((now - since) / timedelta(1), 1 / 24))

    def _in_order(self, sums: Mapping[str, VariantSums]) -> list[VariantSums]:
        return [sums.get(variant.name) or VariantSums() for variant in self.rule.variants]

    def _read(self, sums: list[VariantSums], measure: str) -> list[Comparison]:
        control, *others = sums
        alone = Comparison(_own_interval(control, measure), None, None, "control")
        return [alone, *(self._compare(each, control, measure) for each in others)]

    def _compare(self, sums: VariantSums, control: VariantSums, measure: str) -> Comparison:
        own, fewest = _own_interval(sums, measure), min(sums.exposed, control.exposed)
        if fewest < 2:
            return Comparison(own, None, None, "early")
        z = statistics.critical_value(sums.exposed + control.exposed, len(self.arms) - 1)
        ours, theirs = _interval(sums, measure, z), _interval(control, measure, z)
        gap = statistics.difference(ours, theirs)
        verdict: Verdict = "better" if gap.low > 0 else "worse" if gap.high < 0 else "unclear"
        few_buyers = measure == "revenue" and min(sums.converted, control.converted) < FEWEST_BUYERS
        if self.mismatch:
            verdict = "invalid"
        elif few_buyers or fewest < FEWEST_VISITORS:
            verdict = "early"
        elif self.earlier:
            verdict = "earlier_method"
        return Comparison(own, gap, statistics.lift(ours, theirs), verdict)


def _column(measure: str) -> str:
    return "converted" if measure == "conversion" else measure


def _own_interval(sums: VariantSums, measure: str) -> Interval | None:
    if sums.exposed < 2:
        return None
    value, low, high = _interval(sums, measure, statistics.critical_value(sums.exposed))
    return Interval(value, max(low, 0), high)


def _interval(sums: VariantSums, measure: str, z: float) -> Interval:
    if measure == "conversion":
        return statistics.share_interval(min(sums.converted, sums.exposed), sums.exposed, z)
    return statistics.mean_interval(sums.estimate(measure), sums.exposed, z)
