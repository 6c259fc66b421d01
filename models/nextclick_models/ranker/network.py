"""Scores a shortlist, and learns from which of it the visitor clicked next.

score = linear(features) + sum of ReLU units over features and context. It is trained on the softmax of the
scores with Adagrad, and answers with a running average of the trained weights, which is steadier.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO, as_int, exp2
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import Array, Record, inner, record
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.simd import dot, loader, multiply, multiply_add, store, where_positive
from nextclick_models.ranker.features import CONTEXT, CONTEXT_COUNT, FEATURE_COUNT, FEATURES
from nextclick_models.signals import embeddings

UNITS = 16
SCORES = UNITS  # the row of `activity` after the units'
_LINEAR = UNITS  # the row of the linear term
_OUTPUT = FEATURE_COUNT + CONTEXT_COUNT  # the column of each unit's own weight
_RATE = np.float32(0.1)
_FORGETTING = np.float32(1 - 2e-5)  # keeps the step size from dying away
_BY_NAME = record(**dict.fromkeys([*FEATURES, *(f"context.{name}" for name in CONTEXT), "output"], "f4"))

load, _load_context = loader(SHORTLIST), loader(CONTEXT_COUNT)


class Network(NamedTuple):
    trained: Array
    averaged: Array
    squares: Array
    example_count: Array
    activity: Array
    gradient: Array

    @classmethod
    def untrained(cls) -> "Network":
        weights = np.random.default_rng(0).normal(0, 0.15, (UNITS + 1, _OUTPUT + 1)).astype(np.float32)
        weights[:, _OUTPUT] = np.resize([0.02, -0.02], UNITS + 1)
        weights[_LINEAR] = 0
        weights[_LINEAR, :FEATURE_COUNT] = list(FEATURES.values())
        squares, activity = np.full_like(weights, 0.5), np.zeros((UNITS + 1, SHORTLIST), np.float32)
        return cls(weights, weights.copy(), squares, np.zeros(1, np.int64), activity, np.zeros_like(weights))

    def clear_units(self) -> None:
        """Before a restore, so that a feature which the snapshot lacks adds no noise to trained units."""
        self.trained[:UNITS] = self.averaged[:UNITS] = 0

    def arrays(self, used: Sizes) -> dict[str, Array]:
        weights = {name: getattr(self, name).view(_BY_NAME) for name in ("trained", "averaged", "squares")}
        return weights | {"example_count": self.example_count}

    def sweep(self, expired: Expired) -> None:
        """It holds nothing by item or keyword."""

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inner
def score(weights: Array, example: Record, activity: Array) -> None:
    """Leaves each candidate's chance of being clicked next in activity[SCORES]."""
    features, count = example.features, as_int(example.used_count)
    context = _load_context(example.context, 0)
    for unit in range(UNITS + 1):
        row = weights[unit]
        bias = dot(_load_context(row[FEATURE_COUNT:], 0), context)
        total = multiply_add(ZERO, load(features, 0), bias)
        for index in range(count):
            feature = example.used[index]
            total = multiply_add(row[feature], load(features, feature), total)
        store(activity, unit, total if unit == _LINEAR else where_positive(total, total))
    total = load(activity, _LINEAR)
    for unit in range(UNITS):
        total = multiply_add(weights[unit, _OUTPUT], load(activity, unit), total)
    store(activity, SCORES, total)
    scores, best, whole = activity[SCORES], np.float32(-1e30), ZERO
    for lane in range(example.size):
        best = max(best, scores[lane])
    for lane in range(len(scores)):
        scores[lane] = exp2((scores[lane] - best) * np.float32(1.442695)) if lane < example.size else ZERO
        whole += scores[lane]
    for lane in range(len(scores)):
        scores[lane] /= whole


@inner
def _train(
    network: Network, example: Record, clicked: int, stats: Array, vectors: embeddings.Embeddings
) -> None:
    weights, activity, gradient = network.trained, network.activity, network.gradient
    score(weights, example, activity)
    activity[SCORES, clicked] -= ONE
    for lane in range(example.size):
        item, error = stats[example.items[lane]], activity[SCORES, lane]
        item.bias_squares = item.bias_squares * np.float32(0.999) + error * error
        item.bias -= _RATE * error / np.sqrt(item.bias_squares + ONE)
    embeddings.train(vectors, example, activity[SCORES])
    errors = load(activity, SCORES)
    for unit in range(UNITS + 1):
        row, passed = gradient[unit], errors
        for column in range(len(row)):
            row[column] = ZERO
        if unit != _LINEAR:
            row[_OUTPUT] = dot(errors, load(activity, unit))
            passed = multiply(weights[unit, _OUTPUT], errors)
            passed = where_positive(load(activity, unit), passed)
            through = dot(passed, ONE)
            store(row[FEATURE_COUNT:], 0, multiply(through, _load_context(example.context, 0)))
        for index in range(example.used_count):
            feature = example.used[index]
            row[feature] = dot(passed, load(example.features, feature))
    network.example_count[0] += 1
    pull = np.float32(max(10.0 / (network.example_count[0] + 10), 0.002))
    trained, averaged, squares, slopes = (
        weights.flat,
        network.averaged.flat,
        network.squares.flat,
        gradient.flat,
    )
    for index in range(weights.size):
        slope = slopes[index]
        squares[index] = squares[index] * _FORGETTING + slope * slope + np.float32(1e-5)
        trained[index] -= _RATE * slope / np.sqrt(squares[index])
        averaged[index] += pull * (trained[index] - averaged[index])


@inner
def label(network: Network, example: Record, item: int, stats: Array, vectors: embeddings.Embeddings) -> None:
    """Trains on the example, if its shortlist held the item that was clicked."""
    for lane in range(example.size):
        if example.items[lane] == item:
            _train(network, example, lane, stats, vectors)
