"""How much each item is clicked, over four spans of time.

An item's heat is log2(decayed count) + time / half-life. It changes only when the item is clicked, so a
leaderboard stays in order by moving that one item.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.board import Board, offer
from nextclick_models.candidates import (
    IN_CATALOG,
    POPULAR,
    Asks,
    end,
    fits,
    is_buried,
    is_eligible,
    passes,
    put,
)
from nextclick_models.compiled import (
    DAY,
    HOUR,
    MINUTE,
    ONE,
    Array,
    Record,
    as_int,
    exp2,
    inline,
    inner,
    record,
)
from nextclick_models.visits import COUNTS, MOVED, TEACHES

HALF_LIVES = (5 * MINUTE, HOUR, DAY, 7 * DAY)
TRENDING_SPAN, LASTING_SPAN = 1, 2
_QUIET_TREND = np.float32(1500)  # phantom clicks: on a quiet site, what trends is mostly chance
_LONG_AGO = 3650 * DAY  # makes a heat of zero mean no clicks, even in a log dated 1970

STATS = record(
    heat=("f8", len(HALF_LIVES)),
    first_seen="f8",
    last_seen="f8",
    moves="f4",  # to the item
    returns="f4",  # moves to it within a session that had it
    appeal="f4",  # the ranker's correction for this item
    appeal_squares="f4",
)


class Popularity(NamedTuple):
    stats: Array  # by item
    trending: Array
    lasting: Array

    @classmethod
    def empty(cls, max_items: int) -> "Popularity":
        return cls(np.zeros(max_items, STATS), np.zeros(32, np.uint32), np.zeros(256, np.uint32))


@inline
def unit_heat(now: float, span: int) -> float:
    """The heat of an item clicked once, just now."""
    return (now + _LONG_AGO) / HALF_LIVES[span]


@inner
def _promote(leaders: Array, stats: Array, span: int, item: int) -> None:
    heat, last = stats[item].heat[span], len(leaders) - 1
    if heat < stats[leaders[last]].heat[span]:
        return
    place = 0
    while place < last and leaders[place] != item and leaders[place] != 0:
        place += 1
    while place > 0 and stats[leaders[place - 1]].heat[span] < heat:
        leaders[place] = leaders[place - 1]
        place -= 1
    leaders[place] = item


@inner
def learn(popularity: Popularity, visit: Record) -> None:
    if not (visit.flags & TEACHES and visit.level and visit.item):
        return
    stats = popularity.stats[visit.item]
    stats.last_seen = visit.now
    if visit.flags & COUNTS:
        if stats.moves == 0:
            stats.first_seen = visit.now
        if visit.flags & MOVED or stats.moves == 0:
            stats.moves += 1
            stats.returns += visit.hits[0] > 1
        for span in range(len(HALF_LIVES)):
            unit = unit_heat(visit.now, span)
            stats.heat[span] = unit + np.log2(exp2(stats.heat[span] - unit) + np.float32(visit.level))
        _promote(popularity.trending, popularity.stats, as_int(TRENDING_SPAN), visit.item)
        _promote(popularity.lasting, popularity.stats, as_int(LASTING_SPAN), visit.item)


@inner
def propose(popularity: Popularity, board: Board, now: float, enough: int) -> None:
    """What is trending, by its share of the trend, then what is popular until the board holds `enough`."""
    unit, total = unit_heat(now, TRENDING_SPAN), _QUIET_TREND
    for item in popularity.trending:
        total += exp2(popularity.stats[item].heat[TRENDING_SPAN] - unit)
    for item in popularity.trending:
        if item:
            share = exp2(popularity.stats[item].heat[TRENDING_SPAN] - unit) / total
            offer(board, item, share, POPULAR, 0)
    for place, item in enumerate(popularity.lasting):
        if item == 0 or board.size[0] > enough:
            break
        offer(board, item, np.float32(1e-4) * (ONE - np.float32(place / 512)), POPULAR, 0)


@inner
def best_eligible(
    popularity: Popularity, facts: Array, asks: Asks, ask: Record, visit: Record, row: Array
) -> None:
    """A whole list of the most popular items that this ask allows. Only the first len(facts) items exist."""
    stats, size, top = popularity.stats, as_int(0), as_int(ask.top)
    unit = unit_heat(visit.now, LASTING_SPAN)
    for item in popularity.lasting:
        if item == 0 or size == top:
            break
        if (
            is_eligible(asks, ask, visit.item, item)
            and not is_buried(asks, ask, item)
            and fits(asks, ask, row, size, item)
        ):
            put(row, size, item, exp2(stats[item].heat[LASTING_SPAN] - unit), POPULAR, 0)
            size += 1
    # The leaders ran out, as on a new site or under a narrow filter: look through every item.
    for buried in range(1 + (ask.gains > 0)):
        while size < top:
            found = _best_others(stats, facts, asks, ask, visit.item, buried > 0, row, size)
            if found == size:
                break
            for place in range(size, found):
                other = row[place].item
                if fits(asks, ask, row, size, other):
                    reason = POPULAR if stats[other].moves else IN_CATALOG
                    put(row, size, other, exp2(stats[other].heat[LASTING_SPAN] - unit), reason, 0)
                    size += 1
    end(row, size)


@inner
def _best_others(
    stats: Array, facts: Array, asks: Asks, ask: Record, viewed: int, buried: bool, row: Array, size: int
) -> int:
    """Extends `row` with the hottest items that each fit its first `size`, though not always each other."""
    found, top = size, as_int(ask.top)
    for item in range(1, len(facts)):
        if not (passes(asks, ask, item) and (stats[item].moves or facts[item].listed)):
            continue
        heat = stats[item].heat[LASTING_SPAN]
        if found == top and heat <= stats[row[top - 1].item].heat[LASTING_SPAN]:
            continue
        if (
            is_buried(asks, ask, item) == buried
            and is_eligible(asks, ask, viewed, item)
            and fits(asks, ask, row, size, item)
        ):
            place = min(found, top - 1)
            while place > size and stats[row[place - 1].item].heat[LASTING_SPAN] < heat:
                row[place].item = row[place - 1].item
                place -= 1
            row[place].item = item
            found = min(found + 1, top)
    return found
