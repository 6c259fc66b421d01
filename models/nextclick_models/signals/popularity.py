"""How much each item is clicked, over four spans of time.

An item's `log_count` is log2(decayed count) + time / half-life. It changes only when the item is clicked,
so a leaderboard stays in order by moving that one item.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import DAY, HOUR, MINUTE, ONE, as_int, exp2
from nextclick_models.base.candidates import IN_CATALOG, POPULAR, end, put
from nextclick_models.base.compiled import Array, Record, inline, inner, record, zero
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.specs import ListSpecs, fits, is_buried, is_eligible, passes
from nextclick_models.base.steps import COUNTS, MOVED, TEACHES

HALF_LIVES = (5 * MINUTE, HOUR, DAY, 7 * DAY)
TRENDING_SPAN, LASTING_SPAN = 1, 2
_QUIET_TREND = np.float32(1500)  # pseudo-counts: on a quiet site, what trends is mostly chance
_LONG_AGO = 3650 * DAY  # makes a log count of zero mean no clicks, even in a log dated 1970

STATS = record(
    log_count=("f8", len(HALF_LIVES)),
    first_seen="f8",
    last_seen="f8",
    moves="f4",  # to the item
    returns="f4",  # moves to it within a session that had it
    bias="f4",  # the ranker's correction for this item
    bias_squares="f4",
)


class Popularity(NamedTuple):
    stats: Array  # by item
    trending: Array
    lasting: Array

    @classmethod
    def empty(cls, max_items: int) -> "Popularity":
        return cls(np.zeros(max_items, STATS), np.zeros(32, np.uint32), np.zeros(256, np.uint32))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {"stats": self.stats[: used.items], "trending": self.trending, "lasting": self.lasting}

    def sweep(self, expired: Expired) -> None:
        zero(self.stats, np.flatnonzero(expired.items))
        for leaders in self.trending, self.lasting:
            gone = expired.items[leaders]
            leaders[:] = np.pad(leaders[~gone], (0, int(gone.sum())))

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inline
def log_count_of_one(now: float, span: int) -> float:
    """The log count of an item clicked once, just now."""
    return (now + _LONG_AGO) / HALF_LIVES[span]


@inner
def _promote(leaders: Array, stats: Array, span: int, item: int) -> None:
    log_count, last = stats[item].log_count[span], len(leaders) - 1
    if log_count < stats[leaders[last]].log_count[span]:
        return
    place = 0
    while place < last and leaders[place] != item and leaders[place] != 0:
        place += 1
    while place > 0 and stats[leaders[place - 1]].log_count[span] < log_count:
        leaders[place] = leaders[place - 1]
        place -= 1
    leaders[place] = item


@inner
def learn(popularity: Popularity, state: Record) -> None:
    if not (state.flags & TEACHES and state.level and state.item):
        return
    stats = popularity.stats[state.item]
    stats.last_seen = state.now
    if state.flags & COUNTS:
        if stats.moves == 0:
            stats.first_seen = state.now
        if state.flags & MOVED or stats.moves == 0:
            stats.moves += 1
            stats.returns += state.hits[0] > 1
        for span in range(len(HALF_LIVES)):
            unit = log_count_of_one(state.now, span)
            stats.log_count[span] = unit + np.log2(
                exp2(stats.log_count[span] - unit) + np.float32(state.level)
            )
        _promote(popularity.trending, popularity.stats, as_int(TRENDING_SPAN), state.item)
        _promote(popularity.lasting, popularity.stats, as_int(LASTING_SPAN), state.item)


@inner
def propose(popularity: Popularity, pool: CandidatePool, now: float, enough: int) -> None:
    """What is trending, by its share of the trend, then what is popular until the pool holds `enough`."""
    unit, total = log_count_of_one(now, TRENDING_SPAN), _QUIET_TREND
    for item in popularity.trending:
        total += exp2(popularity.stats[item].log_count[TRENDING_SPAN] - unit)
    for item in popularity.trending:
        if item:
            share = exp2(popularity.stats[item].log_count[TRENDING_SPAN] - unit) / total
            offer(pool, item, share, POPULAR, 0)
    for place, item in enumerate(popularity.lasting):
        if item == 0 or pool.size[0] > enough:
            break
        offer(pool, item, np.float32(1e-4) * (ONE - np.float32(place / 512)), POPULAR, 0)


@inner
def best_eligible(
    popularity: Popularity, facts: Array, specs: ListSpecs, spec: Record, state: Record, row: Array
) -> None:
    """A whole list of the most popular items that the spec allows. Only the first len(facts) items exist."""
    stats, size, top = popularity.stats, as_int(0), as_int(spec.top)
    unit = log_count_of_one(state.now, LASTING_SPAN)
    for item in popularity.lasting:
        if item == 0 or size == top:
            break
        if (
            is_eligible(specs, spec, state.item, item)
            and not is_buried(specs, spec, item)
            and fits(specs, spec, row, size, item)
        ):
            put(row, size, item, exp2(stats[item].log_count[LASTING_SPAN] - unit), POPULAR, 0)
            size += 1
    # The leaders ran out, as on a new site or under a narrow filter: look through every item.
    for buried in range(1 + (spec.log_boosts > 0)):
        while size < top:
            found = _best_others(popularity, facts, specs, spec, state.item, buried > 0, row, size)
            if found == size:
                break
            for place in range(size, found):
                other = row[place].item
                if fits(specs, spec, row, size, other):
                    reason = POPULAR if stats[other].moves else IN_CATALOG
                    put(row, size, other, exp2(stats[other].log_count[LASTING_SPAN] - unit), reason, 0)
                    size += 1
    end(row, size)


@inner
def _best_others(
    popularity: Popularity,
    facts: Array,
    specs: ListSpecs,
    spec: Record,
    viewed: int,
    buried: bool,
    row: Array,
    size: int,
) -> int:
    """Extends `row` with the most clicked items that each fit its first `size`, if not each other."""
    stats, found, top = popularity.stats, size, as_int(spec.top)
    all_unclicked = popularity.lasting[-1] == 0 and not buried  # every clicked item was among the leaders
    for item in range(1, len(facts)):
        if found == top and all_unclicked:
            break
        if not (passes(specs, spec, item) and (stats[item].moves or facts[item].listed)):
            continue
        log_count = stats[item].log_count[LASTING_SPAN]
        if found == top and log_count <= stats[row[top - 1].item].log_count[LASTING_SPAN]:
            continue
        if (
            is_buried(specs, spec, item) == buried
            and is_eligible(specs, spec, viewed, item)
            and fits(specs, spec, row, size, item)
        ):
            place = min(found, top - 1)
            while place > size and stats[row[place - 1].item].log_count[LASTING_SPAN] < log_count:
                row[place].item = row[place - 1].item
                place -= 1
            row[place].item = item
            found = min(found + 1, top)
    return found


@inner
def merge(popularity: Popularity, item: int, product: int) -> None:
    own, joint = popularity.stats[item], popularity.stats[product]
    joint.first_seen = min(own.first_seen, joint.first_seen) if joint.moves else own.first_seen
    joint.last_seen = max(own.last_seen, joint.last_seen)
    joint.moves += own.moves
    joint.returns += own.returns
    for span in range(len(HALF_LIVES)):
        larger = max(own.log_count[span], joint.log_count[span])
        joint.log_count[span] = larger + np.log2(
            ONE + exp2(-abs(own.log_count[span] - joint.log_count[span]))
        )
    _promote(popularity.trending, popularity.stats, as_int(TRENDING_SPAN), product)
    _promote(popularity.lasting, popularity.stats, as_int(LASTING_SPAN), product)
