"""Matrix factorisation of the item-to-item counts, without the matrix.

Each item has a vector. A click pulls it towards those of the session's last items, and pushes them away from
items that others clicked lately: a logistic loss, with Adagrad. A dot product then nears the log of how much
more often two items meet than by chance.

To find close vectors without reading all, an item is indexed under pairs of its largest coordinates.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import LOG2_E, ONE, ZERO, as_int, exp2
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, kernel, record
from nextclick_models.base.pool import CandidatePool, SourceInput, offer, take_shortlist
from nextclick_models.base.rows import Rows, add
from nextclick_models.base.steps import COUNTS

SIZE = 32
FACTORS = record(vector=("f4", SIZE), squares="f4")  # `squares` is 0 until the item has a vector

_WINDOW = 4
_AXES = 2 * SIZE  # a coordinate and its sign
_LARGEST = 4
_RATE = np.float32(0.5)
_SHRINKING = np.float32(0.1)
_SHARPNESS = np.float32(10)


class FactorTables(NamedTuple):
    items: Array
    posting_lists: Rows
    lately: Array  # a sample of clicked items
    draws: Array

    @classmethod
    def empty(cls, max_items: int) -> "FactorTables":
        posting_lists = Rows.empty(_AXES * _AXES, 32)
        return cls(
            np.zeros(max_items, FACTORS), posting_lists, np.zeros(4096, np.uint32), np.zeros(1, np.uint64)
        )


@inline
def _draw(factors: FactorTables, below: int) -> int:
    factors.draws[0] = factors.draws[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return as_int(factors.draws[0] >> np.uint64(40)) % below


@inline
def _dot(one: Array, other: Array) -> Float:
    total = ZERO
    for axis in range(SIZE):
        total += one[axis] * other[axis]
    return total


@inner
def _begun(factors: FactorTables, item: int, before: int) -> Record:
    """A new item starts near the one that was clicked before it."""
    entry, near = factors.items[item], factors.items[before].vector
    if entry.squares == 0:
        entry.squares = ONE
        for axis in range(SIZE):
            entry.vector[axis] = 0.8 * near[axis] + (_draw(factors, 2001) - 1000) * 2e-4
    return entry


@inner
def train(one: Record, other: Record, met: Float) -> None:
    """One step on a pair that met (1) or was drawn at random (0)."""
    error = met - ONE / (ONE + exp2(-LOG2_E * _dot(one.vector, other.vector)))
    one.squares = min(one.squares + error * error, np.float32(200))
    other.squares = min(other.squares + error * error, np.float32(200))
    one_rate, other_rate = _RATE / np.sqrt(one.squares), _RATE / np.sqrt(other.squares)
    for axis in range(SIZE):
        first, second = one.vector[axis], other.vector[axis]
        one.vector[axis] += one_rate * (error * second - _SHRINKING * first)
        other.vector[axis] += other_rate * (error * first - _SHRINKING * second)


@inner
def _find_largest(vector: Array, axes: Array) -> None:
    limit = np.float32(3e38)
    for rank in range(_LARGEST):
        best, most = 0, ZERO
        for axis in range(SIZE):
            if most < abs(vector[axis]) < limit:
                best, most = axis, abs(vector[axis])
        axes[rank], limit = 2 * best + (vector[best] < 0), most


@inline
def _posting_list(axes: Array, first: int, second: int) -> int:
    return int(min(axes[first], axes[second]) * _AXES + max(axes[first], axes[second]))


@inner
def _learn(factors: FactorTables, state: Record, axes: Array) -> None:
    clicked = _begun(factors, state.item, state.items[1] if state.current > 1 else 0)
    for place in range(1, min(state.current, _WINDOW + 1)):
        earlier = _begun(factors, state.items[place], as_int(state.item))
        train(earlier, clicked, ONE)
        for entry in (earlier, clicked):
            drawn = factors.lately[_draw(factors, len(factors.lately))]
            if drawn and drawn != state.item and drawn != state.items[place]:
                train(entry, factors.items[drawn], ZERO)
    for _ in range(8):  # several places, so that a new site's sample fills soon
        factors.lately[_draw(factors, len(factors.lately))] = state.item
    for item in state.items[: 2 if state.current > 1 else 0]:
        _find_largest(factors.items[item].vector, axes)
        for first, second in ((0, 0), (0, 1), (0, 2), (1, 2)):
            add(factors.posting_lists, _posting_list(axes, first, second), item, ONE, state.now)


@inner
def _propose(factors: FactorTables, state: Record, pool: CandidatePool, query: Array, axes: Array) -> None:
    """The query is the mean of the latest vectors, at weights 1, 1/2, 1/4 and 1/8."""
    latest, weight = factors.items[state.items[0]].vector, ONE
    for axis in range(SIZE):
        query[axis] = ZERO
    for item in state.items[: min(state.current, _WINDOW)]:
        for axis in range(SIZE):
            query[axis] += weight * factors.items[item].vector[axis]
        weight /= np.float32(2)
    _find_largest(query, axes)
    length = _dot(query, query) + np.float32(1e-9)
    for first in range(_LARGEST):
        for second in range(first, _LARGEST):
            posting_list = _posting_list(axes, first, second)
            for cell in factors.posting_lists.cells[
                posting_list, : factors.posting_lists.heads[posting_list].size
            ]:
                entry = factors.items[cell.item]
                if pool.places[cell.item] == 0 and _dot(latest, entry.vector) > 0:
                    # `squares` grows with an item's clicks, and stands in for its chance before the session.
                    cosine = _dot(query, entry.vector) / np.sqrt(length * _dot(entry.vector, entry.vector))
                    score = exp2(_SHARPNESS * (cosine - ONE)) * np.sqrt(entry.squares)
                    offer(pool, cell.item, score, 0, state.items[0])


@kernel
def run(batch: SourceInput, factors: FactorTables, query: Array, axes: Array, rows: Array) -> None:
    """`query` and `axes` are scratch."""
    states, _, wanted, pool = batch
    for index in range(len(states)):
        state = states[index]
        if state.flags & COUNTS:
            _learn(factors, state, axes)
        if wanted[index]:
            if state.current and factors.items[state.items[0]].squares > 1:  # else its vector is mere chance
                _propose(factors, state, pool, query, axes)
            take_shortlist(batch, index, rows[index])
