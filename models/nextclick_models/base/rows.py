"""Bounded rows of decaying counts: which items go with an item, a keyword or an attribute.

Each cell has a slow and a fast count, both stored as of the row's epoch, so that adding to one cell
leaves the others alone. A full row drops its weakest cell.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import DAY, HOUR, ZERO, as_int, exp2
from nextclick_models.base.compiled import Array, Float, inline, inner, kernel, record, zero

SLOW_HALF_LIFE = 30 * DAY
FAST_HALF_LIFE = HOUR
_LONGEST_EPOCH = 24 * FAST_HALF_LIFE  # keeps fast counts well inside float32
_FAST_WORTH = 4.0  # lets an item of this hour hold its cell against older, larger counts
_NOT_SUBNORMAL = np.float32(1e-6)  # arithmetic on subnormal numbers is slow

_HEAD = record(epoch="f8", size="i4", slow="f4", fast="f4")
_CELL = record(item="u4", slow="f4", fast="f4")


class Rows(NamedTuple):
    heads: Array
    cells: Array

    @classmethod
    def empty(cls, capacity: int, width: int) -> "Rows":
        # The system lends zeroed pages only when they are touched, so unused rows cost no memory.
        return cls(np.zeros(capacity, _HEAD), np.zeros((capacity, width), _CELL))

    def counts(self, row: int, now: float) -> list[tuple[int, float]]:
        """The items of a row with their slow counts, largest first."""
        head = self.heads[row]
        cells = np.sort(self.cells[row, : head["size"]], order="slow")[::-1]
        decay = 2 ** ((head["epoch"] - now) / SLOW_HALF_LIFE)
        return list(zip(cells["item"].tolist(), (cells["slow"] * decay).tolist(), strict=True))

    def arrays(self, name: str, used: int | None = None) -> dict[str, Array]:
        return {f"{name}.heads": self.heads[:used], f"{name}.cells": self.cells[:used]}

    def sweep(self, cells: Array, rows: Array | None = None, used: int | None = None) -> None:
        """Takes masks of the numbers that cells name and, if they expire too, of all the rows in use."""
        if rows is not None:
            zero(self.heads, np.flatnonzero(rows))
            used = len(rows)
        if cells.any():
            _drop_cells(self, used or len(self.heads), cells)


@inline
def decays(age: float) -> tuple[Float, Float]:
    """What is left of a slow and of a fast count after `age` seconds."""
    return exp2(age * (-1 / SLOW_HALF_LIFE)), exp2(age * (-1 / FAST_HALF_LIFE))


@inline
def decay_of(rows: Rows, row: int, now: float) -> Float:
    """What turns the row's stored slow counts into those of now."""
    return decays(now - rows.heads[row].epoch)[0]


@inline
def total_of(rows: Rows, row: int, now: float) -> Float:
    return rows.heads[row].slow * decay_of(rows, row, now)


@inline
def count_of(rows: Rows, row: int, item: int, now: float) -> Float:
    for place in range(rows.heads[row].size):
        if rows.cells[row, place].item == item:
            return rows.cells[row, place].slow * decay_of(rows, row, now)
    return ZERO


@inline
def add(rows: Rows, row: int, item: int, weight: Float, now: float) -> None:
    head, cells = rows.heads[row], rows.cells[row]
    if now - head.epoch > _LONGEST_EPOCH:
        slow_left, fast_left = decays(now - head.epoch)
        for place in range(head.size):
            cells[place].slow *= slow_left
            cells[place].fast = cells[place].fast * fast_left + _NOT_SUBNORMAL
        head.slow *= slow_left
        head.fast *= fast_left
        head.epoch = now
    slow_unit, fast_unit = decays(head.epoch - now)
    slow, fast = np.float32(weight) * slow_unit, np.float32(weight) * fast_unit
    head.slow += slow
    head.fast += fast
    for place in range(head.size):
        if cells[place].item == item:
            cells[place].slow += slow
            cells[place].fast += fast
            return
    chosen = as_int(head.size)
    if chosen < len(cells):
        head.size += 1
    else:
        least, worth = np.float32(3e38), np.float32(_FAST_WORTH) * slow_unit / max(fast_unit, _NOT_SUBNORMAL)
        for place in range(len(cells)):
            strength = cells[place].slow + worth * cells[place].fast
            if strength < least:
                least, chosen = strength, place
    cells[chosen].item, cells[chosen].slow, cells[chosen].fast = item, slow, fast


@kernel
def _drop_cells(rows: Rows, used: int, expired: Array) -> None:
    for row in range(used):
        head, cells = rows.heads[row], rows.cells[row]
        kept = 0
        for place in range(head.size):
            if not expired[cells[place].item]:
                cells[kept] = cells[place]
                kept += 1
        if kept < head.size:
            head.size = kept


@inner
def add_row(rows: Rows, row: int, to: int, now: float) -> None:
    """Adds one row's slow counts to another."""
    left = decay_of(rows, row, now)
    for cell in rows.cells[row, : rows.heads[row].size]:
        add(rows, to, cell.item, cell.slow * left, now)
