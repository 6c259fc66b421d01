"""Item-to-item similarity over closed sessions.

    similarity(a, b) = Σ w(a) w(b) / √(Σ w(a)² · Σ w(b)²)

Each sum is over sessions, and decays. For the adjusted cosine, w is the session's clicks on the item minus
its mean clicks per item. Where no session gave both items a weight, w is the deepest funnel step instead.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.candidates import end, put
from nextclick_models.compiled import Array, Float, Record, as_int, inline, inner, kernel
from nextclick_models.methods.interest import MOST_CLICKS
from nextclick_models.methods.shared import left_of, total_of
from nextclick_models.rows import Rows, add
from nextclick_models.visits import CLOSES, TEACHES, WEEKEND

ADJUSTED, PLAIN = MEASURES = range(2)
MOST_PAIRS = 320

_WIDTH = 24
_ROUNDING = np.float32(1e-4)


class Cosine(NamedTuple):
    """An item has a row for each day type and measure."""

    dots: Rows
    squares: Rows

    @classmethod
    def empty(cls, max_items: int, day_types: int) -> "Cosine":
        count = max_items * day_types * len(MEASURES)
        return cls(Rows.empty(count, _WIDTH), Rows.empty(count, 1))


@inline
def _row(visit: Record, day_types: int, item: int, measure: int) -> int:
    weekend = day_types > 1 and visit.flags & WEEKEND != 0
    return int((as_int(item) * day_types + weekend) * 2 + measure)


@inline
def _weight(visit: Record, place: int, measure: int, clicks: int) -> Float:
    if measure == PLAIN:
        return np.float32(visit.levels[place])
    size = as_int(visit.current)
    return np.float32((min(as_int(visit.hits[place]), MOST_CLICKS) * size - clicks) / size)


@inner
def _learn(cosine: Cosine, visit: Record, day_types: int) -> None:
    clicks = 0
    for place in range(visit.current):
        clicks += min(as_int(visit.hits[place]), MOST_CLICKS)
    for measure in range(2):
        for place in range(visit.current):
            own, item = _weight(visit, place, measure, clicks), visit.items[place]
            row = _row(visit, day_types, item, measure)
            for other in range(visit.current):
                product = own * _weight(visit, other, measure, clicks)
                if product != 0:
                    add(
                        cosine.squares if other == place else cosine.dots,
                        row,
                        visit.items[other],
                        product,
                        visit.now,
                    )


@inner
def _neighbours(
    cosine: Cosine, visit: Record, day_types: int, item: int, marks: Array, pairs: Array, size: int
) -> int:
    for measure in range(2):
        row = _row(visit, day_types, item, measure)
        left, own = left_of(cosine.dots, row, visit.now), total_of(cosine.squares, row, visit.now)
        for cell in cosine.dots.cells[row, : cosine.dots.heads[row].size]:
            if cell.slow > 0 and marks[cell.item] == 0 and size < len(pairs):
                theirs = total_of(cosine.squares, _row(visit, day_types, cell.item, measure), visit.now)
                similarity = cell.slow * left / np.sqrt(own * theirs + np.float32(1e-20))
                if similarity > _ROUNDING:
                    put(pairs, size, cell.item, min(similarity, 1.0), 0, item)
                    size += 1
        # The first round marks the pairs that have adjusted evidence, and the second takes the marks off.
        row = _row(visit, day_types, item, ADJUSTED)
        for cell in cosine.dots.cells[row, : cosine.dots.heads[row].size]:
            marks[cell.item] = measure == ADJUSTED
    return size


@kernel
def run(
    cosine: Cosine,
    day_types: int,
    shortest: int,
    visits: Array,
    wanted: Array,
    seeds: Array,
    marks: Array,
    pairs: Array,
) -> None:
    """Lists each seed's similar items, with the seed as their cause. `marks` is zeroed scratch, by item."""
    for index in range(len(visits)):
        visit = visits[index]
        if visit.flags & CLOSES and visit.flags & TEACHES and visit.current >= shortest:
            _learn(cosine, visit, day_types)
        if wanted[index]:
            size = as_int(0)
            for place in range(visit.current):
                if seeds[index, place] > 0:
                    size = _neighbours(
                        cosine, visit, day_types, visit.items[place], marks, pairs[index], size
                    )
            end(pairs[index], size)
