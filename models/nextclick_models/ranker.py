"""Scores a shortlist, and learns from which of it the visitor clicked next.

score = linear(features) + sum of ReLU units over features and context. It is trained on the softmax of the
scores with Adagrad, and answers with a running average of the trained weights, which is steadier.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.candidates import SHORTLIST
from nextclick_models.compiled import ONE, ZERO, Array, Record, as_int, exp2, inner
from nextclick_models.features import CONTEXT, FEATURES, SAMPLE, starting_weights
from nextclick_models.lanes import dot, loader, multiply, multiply_add, store, where_positive
from nextclick_models.vectors import Vectors, correct

UNITS = 16
_LINEAR = UNITS  # the row of the linear term
_OUTPUT = FEATURES + CONTEXT  # the column of each unit's own weight
_RATE = np.float32(0.1)
_FORGETTING = np.float32(1 - 2e-5)  # keeps the step size from dying away
_WAITING = 8192

load, _load_context = loader(SHORTLIST), loader(CONTEXT)

SCORES = UNITS  # the row of `activity` after the units'


class Ranker(NamedTuple):
    trained: Array
    averaged: Array
    squares: Array
    lessons: Array
    waiting: Array  # samples that the next click will label; the last is scratch
    activity: Array
    gradient: Array

    @classmethod
    def untrained(cls) -> "Ranker":
        weights = np.random.default_rng(0).normal(0, 0.15, (UNITS + 1, _OUTPUT + 1)).astype(np.float32)
        weights[:, _OUTPUT] = np.resize([0.02, -0.02], UNITS + 1)
        weights[_LINEAR] = 0
        weights[_LINEAR, :FEATURES] = starting_weights()
        return cls(
            weights,
            weights.copy(),
            np.full_like(weights, 0.5),
            np.zeros(1, np.int64),
            np.zeros(_WAITING + 1, SAMPLE),
            np.zeros((UNITS + 1, SHORTLIST), np.float32),
            np.zeros_like(weights),
        )


@inner
def score(weights: Array, sample: Record, activity: Array) -> None:
    """Leaves each candidate's chance of being clicked next in activity[SCORES]."""
    features, count = sample.features, as_int(sample.used_count)
    context = _load_context(sample.context, 0)
    for unit in range(UNITS + 1):
        row = weights[unit]
        bias = dot(_load_context(row[FEATURES:], 0), context)
        total = multiply_add(ZERO, load(features, 0), bias)
        for index in range(count):
            feature = sample.used[index]
            total = multiply_add(row[feature], load(features, feature), total)
        store(activity, unit, total if unit == _LINEAR else where_positive(total, total))
    total = load(activity, _LINEAR)
    for unit in range(UNITS):
        total = multiply_add(weights[unit, _OUTPUT], load(activity, unit), total)
    store(activity, SCORES, total)
    scores, best, whole = activity[SCORES], np.float32(-1e30), ZERO
    for lane in range(sample.size):
        best = max(best, scores[lane])
    for lane in range(len(scores)):
        scores[lane] = exp2((scores[lane] - best) * np.float32(1.442695)) if lane < sample.size else ZERO
        whole += scores[lane]
    for lane in range(len(scores)):
        scores[lane] /= whole


@inner
def _train(ranker: Ranker, sample: Record, clicked: int, stats: Array, vectors: Vectors) -> None:
    weights, activity, gradient = ranker.trained, ranker.activity, ranker.gradient
    score(weights, sample, activity)
    activity[SCORES, clicked] -= ONE
    for lane in range(sample.size):
        item, error = stats[sample.items[lane]], activity[SCORES, lane]
        item.appeal_squares = item.appeal_squares * np.float32(0.999) + error * error
        item.appeal -= _RATE * error / np.sqrt(item.appeal_squares + ONE)
    correct(vectors, sample, activity[SCORES])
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
            store(row[FEATURES:], 0, multiply(through, _load_context(sample.context, 0)))
        for index in range(sample.used_count):
            feature = sample.used[index]
            row[feature] = dot(passed, load(sample.features, feature))
    ranker.lessons[0] += 1
    pull = np.float32(max(10.0 / (ranker.lessons[0] + 10), 0.002))
    trained, averaged, squares, slopes = (
        weights.flat,
        ranker.averaged.flat,
        ranker.squares.flat,
        gradient.flat,
    )
    for index in range(weights.size):
        slope = slopes[index]
        squares[index] = squares[index] * _FORGETTING + slope * slope + np.float32(1e-5)
        trained[index] -= _RATE * slope / np.sqrt(squares[index])
        averaged[index] += pull * (trained[index] - averaged[index])


@inner
def _seat(slot: int, after_search: bool) -> int:
    """Visitors share seats, and the newer sample wins: that is what bounds the memory."""
    return (slot + after_search * (_WAITING // 2)) % _WAITING


@inner
def label(ranker: Ranker, slot: int, after_search: bool, item: int, stats: Array, vectors: Vectors) -> None:
    """Learns from the visitor's waiting sample, if it holds `item`, and lets the sample go."""
    sample = ranker.waiting[_seat(slot, after_search)]
    if sample.owner == slot:
        sample.owner = 0
        for lane in range(sample.size):
            if sample.items[lane] == item:
                _train(ranker, sample, lane, stats, vectors)


@inner
def take_seat(ranker: Ranker, slot: int, after_search: bool) -> int:
    """Where to build a sample that is to wait for its label."""
    seat = _seat(slot, after_search)
    ranker.waiting[seat].owner = slot
    return seat
