"""Many growing lists in one array. A list's room doubles, and the room that it leaves is used again."""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, Record, inline, inner
from nextclick_models.base.signal import Sizes

# The fields of a record that holds a list. It has room for 2**doublings cells, or none while that is 0.
LIST_FIELDS = {"start": "u4", "size": "u4", "doublings": "u1"}


class Arena(NamedTuple):
    cells: Array  # records with a uint32 `item`, which in a free block names the next one
    free: Array  # by doublings, the first free block; at 0, how many cells have ever been given out

    @classmethod
    def empty(cls, capacity: int, cell: np.dtype[np.void]) -> "Arena":
        return cls(np.zeros(min(capacity, 2**32 - 1), cell), np.zeros(33, np.int64))

    def arrays(self, name: str, used: Sizes) -> dict[str, Array]:
        return {f"{name}.cells": used.part(self.cells, self.free[0] + 1), f"{name}.free": self.free}


@inline
def span(owner: Record) -> slice:
    """Of the arena's cells."""
    return slice(as_int(owner.start), as_int(owner.start) + as_int(owner.size))


@inner
def release(arena: Arena, owner: Record) -> None:
    if owner.doublings:
        arena.cells[owner.start].item, arena.free[owner.doublings] = arena.free[owner.doublings], owner.start
    owner.start, owner.size, owner.doublings = 0, 0, 0


@inner
def extend(arena: Arena, owner: Record) -> bool:
    """Adds a cell, of any content, at the end of the list. False if the arena is full."""
    size, doublings = as_int(owner.size), as_int(owner.doublings) + 1
    if owner.doublings == 0 or size == 1 << owner.doublings:
        start = arena.free[doublings]
        if start:
            arena.free[doublings] = arena.cells[start].item
        elif arena.free[0] + (1 << doublings) < len(arena.cells):
            start = arena.free[0] + 1  # cell 0 stands for no block
            arena.free[0] += 1 << doublings
        else:
            return False
        for place in range(size):
            arena.cells[start + place] = arena.cells[owner.start + place]
        release(arena, owner)
        owner.start, owner.doublings = start, doublings
    owner.size = size + 1
    return True
