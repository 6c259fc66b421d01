"""A weight for each candidate after each pair of latest items, trained on the ranker's errors.

Counts by item cannot tell which way a visitor is going, and these weights can. They are hashed into one
table, in which a pair's candidates lie side by side so that a list reads few cache lines.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, Record, inline, inner
from nextclick_models.base.signal import Expired, Sizes

_BITS = 21  # of where a pair's cells start
_WINDOW = 64  # cells that the candidates after one pair share
_RATE = np.float32(0.2)
_SHRINKING = np.float32(0.02)  # bounds a weight, and wears away what another pair left in its cell


class Trigrams(NamedTuple):
    weights: Array

    @classmethod
    def empty(cls) -> "Trigrams":
        return cls(np.zeros((1 << _BITS) + _WINDOW, np.float32))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return self._asdict()

    def sweep(self, expired: Expired) -> None:
        """It holds no item's number."""

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inline
def _first_cell(state: Record) -> int:
    pair = np.uint64(state.items[1] if state.current > 1 else 0) << np.uint64(32) | np.uint64(state.items[0])
    return as_int(pair * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _BITS))


@inner
def read(trigrams: Trigrams, state: Record, example: Record, values: Array) -> None:
    weights = trigrams.weights[_first_cell(state) :]
    for lane in range(example.size):
        values[lane] = weights[example.items[lane] & (_WINDOW - 1)]


@inner
def train(trigrams: Trigrams, state: Record, example: Record, errors: Array) -> None:
    weights = trigrams.weights[_first_cell(state) :]
    for lane in range(example.size):
        cell, error = example.items[lane] & (_WINDOW - 1), errors[lane]
        weights[cell] -= _RATE * (error + _SHRINKING * abs(error) * weights[cell])
