"""Ranking metrics, and their confidence intervals. Ranks count from 1; 0 is a miss."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from nextclick.evaluation.encoding import Floats

_Z_95 = 1.96


class Estimate(Struct, frozen=True):
    """A mean, and half the width of its 95% interval. One session alone gives no margin."""

    value: float
    margin: float | None
    cases: int

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.margin is None else (max(0.0, self.value - self.margin), self.value + self.margin)


def hit(ranks: ArrayLike, k: int) -> Floats:
    """
    >>> hit([1, 3, 7, 0], k=5).tolist()
    [1.0, 1.0, 0.0, 0.0]
    """
    return np.where(np.greater(ranks, 0) & np.less_equal(ranks, k), 1.0, 0.0)


def reciprocal_rank(ranks: ArrayLike, k: int) -> Floats:
    """
    >>> reciprocal_rank([1, 4, 21, 0], k=20).tolist()
    [1.0, 0.25, 0.0, 0.0]
    """
    return np.asarray(hit(ranks, k) / np.maximum(ranks, 1), dtype=np.float64)


def discounted_gain(ranks: ArrayLike, k: int) -> Floats:
    """1 / log2(1 + rank). With one right answer the ideal gain is 1, so the mean is NDCG.

    >>> discounted_gain([1, 3, 21, 0], k=20).tolist()
    [1.0, 0.5, 0.0, 0.0]
    """
    return np.asarray(hit(ranks, k) / np.log2(np.maximum(ranks, 1) + 1.0), dtype=np.float64)


METRICS: dict[str, Callable[[ArrayLike], Floats]] = {
    "hr@5": partial(hit, k=5),
    "hr@20": partial(hit, k=20),
    "mrr@20": partial(reciprocal_rank, k=20),
    "ndcg@20": partial(discounted_gain, k=20),
}


def estimate(values: ArrayLike, sessions: ArrayLike, weights: ArrayLike = 1.0) -> Estimate | None:
    """The mean over cases. Cases of one session are not independent, so the error is taken over sessions.

    With G sessions, N cases and d the sum of a session's deviations from the mean, the variance is
    G / (G - 1) * sum(d²) / N². Below, d is 1 and -1, which gives 2 * 2 / 16, or 0.5².
    With `weights`, N is their sum, and each deviation is weighted.

    >>> estimate([1, 1, 0, 0], sessions=[7, 7, 8, 8])
    Estimate(value=0.5, margin=0.98, cases=4)
    """
    values = np.asarray(values, dtype=np.float64)
    weights = np.broadcast_to(np.asarray(weights, dtype=np.float64), values.shape)
    if not (total := float(weights.sum())):
        return None
    mean = float((values * weights).sum()) / total
    deviations = np.bincount(np.unique(sessions, return_inverse=True)[1], weights=(values - mean) * weights)
    if (groups := len(deviations)) < 2:
        return Estimate(mean, None, len(values))
    error = math.sqrt(groups / (groups - 1) * float(np.square(deviations).sum())) / total
    return Estimate(mean, _Z_95 * error, len(values))
