"""The textbook statistics behind an experiment's table. docs/console.md works through an example."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from nextclick.analytics.summary import Moments

ERROR_RATE = 0.05


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def critical_value(comparisons: int = 1) -> float:
    """Two-sided. Several comparisons share the error rate (Bonferroni).

    >>> round(critical_value(), 3), round(critical_value(2), 3)
    (1.96, 2.241)
    """
    return NormalDist().inv_cdf(1 - ERROR_RATE / 2 / comparisons)


def share_interval(successes: float, trials: int, z: float) -> Interval:
    """Wilson's score interval, which stays accurate for the small shares that conversion has.

    >>> [round(each, 4) for each in share_interval(10, 100, 1.96)]
    [0.1, 0.0552, 0.1744]
    """
    share, pull = successes / trials, z * z / trials
    centre = (share + pull / 2) / (1 + pull)
    margin = z * math.sqrt(share * (1 - share) / trials + pull / (4 * trials)) / (1 + pull)
    return Interval(share, max(centre - margin, 0), min(centre + margin, 1))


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
