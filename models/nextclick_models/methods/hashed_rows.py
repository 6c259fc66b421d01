"""Rows found by a key of four numbers. When there is no room, the least used of a few rows is replaced."""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ZERO, as_int
from nextclick_models.base.compiled import Array, inline, inner
from nextclick_models.base.rows import Rows, total_of

Key = tuple[int, int, int, int]  # the first is never 0

_WAYS = 4


class HashedRows(NamedTuple):
    keys: Array
    rows: Rows  # row 0 stays empty, and stands for a key that is not here

    @classmethod
    def empty(cls, capacity: int, width: int) -> "HashedRows":
        return cls(np.zeros((capacity + _WAYS, 4), np.uint32), Rows.empty(capacity + _WAYS, width))


@inline
def _first_row(table: HashedRows, key: Key) -> int:
    mixed = np.uint64(0)
    for part in key:
        mixed = (mixed ^ np.uint64(part)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return as_int(mixed % np.uint64(len(table.keys) // _WAYS - 1)) * _WAYS + _WAYS


@inner
def find(table: HashedRows, key: Key) -> int:
    first, keys = _first_row(table, key), table.keys
    for row in range(first, first + _WAYS):
        if (keys[row, 0], keys[row, 1], keys[row, 2], keys[row, 3]) == key:
            return row
    return 0


@inner
def find_or_add(table: HashedRows, key: Key, now: float) -> int:
    """The key's row, which is made if need be."""
    row = find(table, key)
    if row == 0:
        row = first = _first_row(table, key)
        for other in range(first + 1, first + _WAYS):
            if total_of(table.rows, other, now) < total_of(table.rows, row, now):
                row = other
        table.keys[row, 0], table.keys[row, 1], table.keys[row, 2], table.keys[row, 3] = key
        head = table.rows.heads[row]
        head.epoch, head.size, head.slow, head.fast = now, 0, ZERO, ZERO
    return row
