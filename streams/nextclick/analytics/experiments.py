"""An experiment's sums, read as intervals, differences from the control and a verdict."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from nextclick.analytics import statistics
from nextclick.analytics.statistics import Interval
from nextclick.analytics.summary import VariantSums
from nextclick.events.rules import Experiment

MEASURES = {
    "clicks": "Clicks per visitor",
    "price_checks": "Price checks per visitor",
    "converted": "Conversion",
    "revenue": "Revenue per visitor",
}
FEWEST_VISITORS = 100
FEWEST_BUYERS = 10  # revenue is mostly zeros, so its mean is near normal only once there are some buyers
MISMATCH_BELOW = 0.001

Verdict = Literal["control", "better", "worse", "unclear", "early", "invalid"]


class Comparison(NamedTuple):
    """`lift` is the difference as a share of the control's value."""

    interval: Interval | None
    difference: Interval | None
    lift: float | None
    verdict: Verdict


class Arm(NamedTuple):
    name: str
    strategy: str
    planned_share: float
    sums: VariantSums


class ExperimentResults:
    """The first variant is the control."""

    def __init__(self, rule_id: str, rule: Experiment, sums: Mapping[str, VariantSums]) -> None:
        self.id, self.rule = rule_id, rule
        weights = [variant.weight for variant in rule.variants]
        self.arms = [
            Arm(each.name, each.strategy, each.weight / sum(weights), sums.get(each.name, VariantSums()))
            for each in rule.variants
        ]
        self.assigned_p = statistics.sample_ratio_p([arm.sums.assigned for arm in self.arms], weights)
        self.exposed_p = statistics.sample_ratio_p([arm.sums.exposed for arm in self.arms], weights)

    @property
    def assigned(self) -> int:
        return sum(arm.sums.assigned for arm in self.arms)

    @property
    def exposed(self) -> int:
        return sum(arm.sums.exposed for arm in self.arms)

    @property
    def mismatch(self) -> Literal["assigned", "exposed"] | None:
        if self.assigned_p < MISMATCH_BELOW:
            return "assigned"
        return "exposed" if self.exposed_p < MISMATCH_BELOW else None

    def readings(self, measure: str) -> list[Comparison]:
        """One for each arm."""
        control, *others = (arm.sums for arm in self.arms)
        alone = Comparison(_interval(control, measure, statistics.critical_value()), None, None, "control")
        return [alone, *(self._compare(sums, control, measure) for sums in others)]

    def _compare(self, sums: VariantSums, control: VariantSums, measure: str) -> Comparison:
        own = _interval(sums, measure, statistics.critical_value())
        z = statistics.critical_value(len(self.arms) - 1)
        ours, theirs = _interval(sums, measure, z), _interval(control, measure, z)
        if ours is None or theirs is None:
            return Comparison(own, None, None, "early")
        gap = statistics.difference(ours, theirs)
        verdict: Verdict = "better" if gap.low > 0 else "worse" if gap.high < 0 else "unclear"
        few_buyers = measure == "revenue" and min(sums.converted, control.converted) < FEWEST_BUYERS
        if self.mismatch:
            verdict = "invalid"
        elif few_buyers or min(sums.exposed, control.exposed) < FEWEST_VISITORS:
            verdict = "early"
        return Comparison(own, gap, gap.value / theirs.value if theirs.value > 0 else None, verdict)


def _interval(sums: VariantSums, measure: str, z: float) -> Interval | None:
    if sums.exposed < 2:
        return None
    if measure == "converted":
        return statistics.share_interval(sums.converted, sums.exposed, z)
    return statistics.mean_interval(sums.estimate(measure), sums.exposed, z)
