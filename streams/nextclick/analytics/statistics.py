"""The statistics behind an experiment's table. docs/console.md works through an example."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nextclick.analytics.experiment_sums import Moments

ERROR_RATE = 0.05
# The prior's weight, in visitors. Intervals are narrowest at eight times as many, and little wider beyond.
MIXTURE_VISITORS = 400
_POWER = 0.8416  # standard errors above the boundary, for an 80% chance of crossing it


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def critical_value(visitors: float, comparisons: int = 1) -> float:
    """The standard errors either side of an estimate that hold the truth at all looks at once.

    This is Robbins's normal-mixture boundary, which makes the intervals a confidence sequence. Several
    comparisons share the error rate (Bonferroni).

    >>> [round(critical_value(visitors), 2) for visitors in (200, 3200, 1_000_000)]
    [4.38, 3.04, 3.72]
    """
    grown = visitors / MIXTURE_VISITORS
    return math.sqrt((1 + 1 / grown) * (math.log1p(grown) - 2 * math.log(ERROR_RATE / comparisons)))


def share_interval(successes: float, trials: int, z: float) -> Interval:
    """Wilson's score interval, which stays accurate for the small shares that conversion has.

    >>> [round(each, 4) for each in share_interval(10, 100, 1.96)]
    [0.1, 0.0552, 0.1744]
    """
    share, pull = successes / trials, z * z / trials
    centre = (share + pull / 2) / (1 + pull)
    margin = z * math.sqrt(share * (1 - share) / trials + pull / (4 * trials)) / (1 + pull)
    return Interval(share, max(centre - margin, 0) if successes else 0, min(centre + margin, 1))


def mean_interval(estimate: Moments, count: int, z: float) -> Interval:
    """
    >>> mean_interval(Moments(mean=3, variance=25), count=100, z=2)
    Interval(value=3, low=2.0, high=4.0)
    """
    margin = z * math.sqrt(estimate.variance / count)
    return Interval(estimate.mean, estimate.mean - margin, estimate.mean + margin)


def difference(variant: Interval, control: Interval) -> Interval:
    """Adds the two margins in quadrature: Newcombe's method for shares, and unequal variances for means.

    >>> difference(Interval(10, 7, 13), Interval(4, 0, 8))
    Interval(value=6, low=1.0, high=11.0)
    """
    value = variant.value - control.value
    below = math.hypot(variant.value - variant.low, control.high - control.value)
    above = math.hypot(variant.high - variant.value, control.value - control.low)
    return Interval(value, value - below, value + above)


def lift(variant: Interval, control: Interval) -> Interval | None:
    """The difference as a share of the control's value; None while that could be 0.

    It is Fieller's interval on the two margins, so it excludes 0 exactly when `difference` does.

    >>> [round(each, 3) for each in lift(Interval(12, 9, 15), Interval(10, 9, 11))]
    [0.2, -0.113, 0.537]
    """
    if control.low <= 0 or variant.value < 0:
        return None
    product, low = variant.value * control.value, max(variant.low, 0)

    def squares(end: float, value: float) -> float:
        return end * (2 * value - end)

    def root(ours: float, theirs: float) -> float:
        return product + math.sqrt(max(product**2 - ours * theirs, 0))

    below, above = squares(low, variant.value), squares(control.low, control.value)
    least = below and below / root(below, squares(control.high, control.value))
    most = root(squares(variant.high, variant.value), above) / above
    return Interval(variant.value / control.value - 1, least - 1, most - 1)


def visitors_needed(gap: float, variance: float, share: float, comparisons: int) -> int:
    """How many, in two variants together, give an 80% chance of a verdict if they truly differ by `gap`.

    `share` is the part of them in either one.

    >>> visitors_needed(gap=0.005, variance=0.05 * 0.95, share=0.5, comparisons=1)
    139806
    """
    visitors = float(MIXTURE_VISITORS)
    for _ in range(20):
        errors = critical_value(visitors, comparisons) + _POWER
        visitors = max(math.sqrt(visitors * errors**2 * variance / (share * (1 - share))) / gap, 1)
    return math.ceil(visitors)


def sample_ratio_p(counts: Sequence[int], weights: Sequence[float]) -> float:
    """The chance of a split at least this far from the weights, by Pearson's chi-squared test.

    >>> round(sample_ratio_p([5100, 4900], [1, 1]), 4)
    0.0455
    """
    if not sum(counts):
        return 1.0
    expected = [sum(counts) * weight / sum(weights) for weight in weights]
    statistic = sum((count - mean) ** 2 / mean for count, mean in zip(counts, expected, strict=True))
    return _chi_squared_tail(statistic, len(counts) - 1)


def _chi_squared_tail(statistic: float, freedom: int) -> float:
    """The closed form for a whole number of degrees of freedom."""
    half, odd = statistic / 2, freedom % 2
    powers = (step + odd / 2 for step in range(freedom // 2))
    series = math.exp(-half) * sum(half**power / math.gamma(power + 1) for power in powers)
    return float(series + odd * math.erfc(math.sqrt(half)))
