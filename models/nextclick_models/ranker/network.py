"""Scores a shortlist for one placement, and learns from which of it the visitor chose.

score = linear(features) + sum of ReLU units over features and context. It is trained on the softmax of the
scores with Adagrad, and answers with a running average of the trained weights, which is steadier.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import LOG2_E, ONE, ZERO, as_int, exp2
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import Array, Record, inner, record
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.simd import (
    aligned_zeros,
    dot,
    loader,
    multiply,
    multiply_add,
    store,
    where_positive,
)
from nextclick_models.base.steps import CART, ITEM_PAGE, PLACEMENTS, SEARCH_PAGE
from nextclick_models.ranker.example import EXAMPLE
from nextclick_models.ranker.features import AT, CONTEXT, CONTEXT_COUNT, FEATURE_COUNT, FEATURES
from nextclick_models.signals import embeddings

UNITS = 16
SCORES = UNITS  # the row of `activity` after the units'
_LINEAR = UNITS  # the row of the linear term
_OUTPUT = FEATURE_COUNT + CONTEXT_COUNT  # the column of each unit's own weight
_RATE = np.float32(0.1)
_FIRST_SQUARE = 0.5
_FORGETTING = np.float32(1 - 2e-5)  # keeps the step size from dying away
_COLUMNS = [*FEATURES, *(f"context.{name}" for name in CONTEXT), "output"]
_BY_NAME = record(**dict.fromkeys(_COLUMNS, "f4"))

_TOTALS = record(examples="i8", loss="f8")

load, _load_context = loader(SHORTLIST), loader(CONTEXT_COUNT)


class Network(NamedTuple):
    """The first four are by placement."""

    trained: Array
    averaged: Array
    squares: Array
    totals: Array
    # Scratch:
    examples: Array  # one
    chosen: Array  # for each candidate, whether the visitor chose it
    activity: Array
    gradient: Array

    @classmethod
    def untrained(cls) -> "Network":
        shape = (len(PLACEMENTS), UNITS + 1, _OUTPUT + 1)
        # Drawn by name, so that a feature for one placement changes no list of another.
        draws = [np.random.default_rng(list(name.encode())).normal(0, 0.15, shape[:2]) for name in _COLUMNS]
        weights = np.stack(draws, axis=-1).astype(np.float32)
        weights[:, _LINEAR] = weights[:, :, _OUTPUT] = 0
        weights[:, _LINEAR, :FEATURE_COUNT] = np.transpose(list(FEATURES.values()))
        weights[CART, :UNITS, : AT.query_clicks_slow] = 0  # a cart's examples never have these
        trained, averaged, squares = (aligned_zeros(shape, np.float32) for _ in range(3))
        trained[:], averaged[:], squares[:] = weights, weights, _FIRST_SQUARE
        return cls(
            trained,
            averaged,
            squares,
            np.zeros(len(PLACEMENTS), _TOTALS),
            aligned_zeros((1,), EXAMPLE),
            np.zeros(SHORTLIST, np.bool_),
            aligned_zeros((UNITS + 1, SHORTLIST), np.float32),
            aligned_zeros(shape[1:], np.float32),
        )

    def clear_units(self, stored: Container[str]) -> None:
        """Before a restore, so that a feature which the snapshot lacks adds no noise to trained units."""
        for placement, name in enumerate(PLACEMENTS):
            if f"{name}.trained" in stored:
                self.trained[placement, :UNITS] = self.averaged[placement, :UNITS] = 0

    def share_with_search(self) -> None:
        """Format 1 had one ranker for item pages and searches. Features that it lacked stay as new."""
        known = np.flatnonzero(self.squares[ITEM_PAGE, _LINEAR] != _FIRST_SQUARE)
        for part in self.trained, self.averaged, self.squares:
            part[SEARCH_PAGE, :UNITS] = part[ITEM_PAGE, :UNITS]
            part[SEARCH_PAGE, _LINEAR, known] = part[ITEM_PAGE, _LINEAR, known]
        self.totals[SEARCH_PAGE] = self.totals[ITEM_PAGE]

    def arrays(self, used: Sizes) -> dict[str, Array]:
        found = {}
        for placement, name in enumerate(PLACEMENTS):
            for part in "trained", "averaged", "squares":
                found[f"{name}.{part}"] = getattr(self, part)[placement].view(_BY_NAME)
            found[f"{name}.totals"] = self.totals[placement : placement + 1]
        return found

    def sweep(self, expired: Expired) -> None:
        """It holds nothing by item or keyword."""

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inner
def score(weights: Array, example: Record, activity: Array) -> None:
    """Leaves each candidate's logit in activity[SCORES]."""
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


@inner
def _set_errors(network: Network, placement: int, size: int) -> bool:
    """Turns the logits into the gradient of the softmax loss. False if nothing was chosen."""
    scores, best, whole, chosen = network.activity[SCORES], np.float32(-1e30), ZERO, ZERO
    for lane in range(size):
        best, chosen = max(best, scores[lane]), chosen + np.float32(network.chosen[lane])
    if not chosen:
        return False
    for lane in range(len(scores)):
        scores[lane] = exp2((scores[lane] - best) * LOG2_E) if lane < size else ZERO
        whole += scores[lane]
    for lane in range(size):
        scores[lane] /= whole
        if network.chosen[lane]:
            network.totals[placement].loss -= np.log(scores[lane] + np.float32(1e-30)) / chosen
            scores[lane] -= ONE / chosen
    network.totals[placement].examples += 1
    return True


@inner
def train(network: Network, placement: int, stats: Array, vectors: embeddings.Embeddings) -> None:
    """On the example, toward its `chosen` candidates. Leaves their errors in activity[SCORES]."""
    example, weights = network.examples[0], network.trained[placement]
    activity, gradient = network.activity, network.gradient
    score(weights, example, activity)
    if not _set_errors(network, placement, as_int(example.size)):
        return
    if placement <= SEARCH_PAGE:  # the items' own corrections are for the next click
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
    pull = np.float32(max(10.0 / (network.totals[placement].examples + 10), 0.002))
    trained, slopes = weights.flat, gradient.flat
    averaged, squares = network.averaged[placement].flat, network.squares[placement].flat
    for index in range(weights.size):
        slope = slopes[index]
        squares[index] = squares[index] * _FORGETTING + slope * slope + np.float32(1e-5)
        trained[index] -= _RATE * slope / np.sqrt(squares[index])
        averaged[index] += pull * (trained[index] - averaged[index])
