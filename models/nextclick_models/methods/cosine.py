"""Item-to-item similarity over closed sessions.

    similarity(a, b) = Σ w(a) w(b) / √(Σ w(a)² · Σ w(b)²)

Each sum is over sessions, and decays. For the adjusted cosine, w is the session's clicks on the item minus
its mean clicks per item. Where no session gave both items a weight, w is the deepest funnel step instead.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.candidates import end, put
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, kernel
from nextclick_models.base.pool import SourceInput
from nextclick_models.base.rows import Rows, add, decay_of, total_of
from nextclick_models.base.steps import CLOSES, TEACHES, WEEKEND
from nextclick_models.methods.interest import MOST_CLICKS

ADJUSTED, PLAIN = MEASURES = range(2)
MOST_PAIRS = 320

_WIDTH = 24
_ROUNDING = np.float32(1e-4)


class CosineTables(NamedTuple):
    """An item has a row for each day type and measure."""

    dots: Rows
    squares: Rows

    @classmethod
    def empty(cls, max_items: int, day_types: int) -> "CosineTables":
        count = max_items * day_types * len(MEASURES)
        return cls(Rows.empty(count, _WIDTH), Rows.empty(count, 1))


@inline
def _row(state: Record, day_types: int, item: int, measure: int) -> int:
    weekend = day_types > 1 and state.flags & WEEKEND != 0
    return int((as_int(item) * day_types + weekend) * 2 + measure)


@inline
def _weight(state: Record, place: int, measure: int, clicks: int) -> Float:
    if measure == PLAIN:
        return np.float32(state.levels[place])
    size = as_int(state.current)
    return np.float32((min(as_int(state.hits[place]), MOST_CLICKS) * size - clicks) / size)


@inner
def _learn(cosine: CosineTables, state: Record, day_types: int) -> None:
    clicks = 0
    for place in range(state.current):
        clicks += min(as_int(state.hits[place]), MOST_CLICKS)
    for measure in range(2):
        for place in range(state.current):
            own, item = _weight(state, place, measure, clicks), state.items[place]
            row = _row(state, day_types, item, measure)
            for other in range(state.current):
                product = own * _weight(state, other, measure, clicks)
                if product != 0:
                    add(
                        cosine.squares if other == place else cosine.dots,
                        row,
                        state.items[other],
                        product,
                        state.now,
                    )


@inner
def _neighbours(
    cosine: CosineTables, state: Record, day_types: int, item: int, flagged: Array, pairs: Array, size: int
) -> int:
    for measure in range(2):
        row = _row(state, day_types, item, measure)
        left, own = decay_of(cosine.dots, row, state.now), total_of(cosine.squares, row, state.now)
        for cell in cosine.dots.cells[row, : cosine.dots.heads[row].size]:
            if cell.slow > 0 and flagged[cell.item] == 0 and size < len(pairs):
                theirs = total_of(cosine.squares, _row(state, day_types, cell.item, measure), state.now)
                similarity = cell.slow * left / np.sqrt(own * theirs + np.float32(1e-20))
                if similarity > _ROUNDING:
                    put(pairs, size, cell.item, min(similarity, 1.0), 0, item)
                    size += 1
        # The first round marks the pairs that have adjusted evidence, and the second takes the marks off.
        row = _row(state, day_types, item, ADJUSTED)
        for cell in cosine.dots.cells[row, : cosine.dots.heads[row].size]:
            flagged[cell.item] = measure == ADJUSTED
    return size


@kernel
def run(
    batch: SourceInput, cosine: CosineTables, day_types: int, shortest: int, seeds: Array, pairs: Array
) -> None:
    """Lists each seed's similar items, with the seed as their cause."""
    states, _, wanted, pool = batch
    flagged = pool.places  # zeroed, and by item
    for index in range(len(states)):
        state = states[index]
        if state.flags & CLOSES and state.flags & TEACHES and state.current >= shortest:
            _learn(cosine, state, day_types)
        if wanted[index]:
            size = as_int(0)
            for place in range(state.current):
                if seeds[index, place] > 0:
                    size = _neighbours(
                        cosine, state, day_types, state.items[place], flagged, pairs[index], size
                    )
            end(pairs[index], size)
