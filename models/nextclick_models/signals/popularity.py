"""How much each item is clicked, over four spans of time, and how often visits begin with it.

An item's `log_count` is log2(decayed count) + time / half-life. It changes only when the item is clicked,
so a leaderboard stays in order by moving that one item.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import DAY, HOUR, MINUTE, ONE, as_int, exp2, log2, log_sum
from nextclick_models.base.candidates import POPULAR
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, record, zero
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.simd import aligned_zeros
from nextclick_models.base.steps import COUNTS, MOVED, TEACHES

HALF_LIVES = (5 * MINUTE, HOUR, DAY, 7 * DAY)
RISING_SPAN, TRENDING_SPAN, LASTING_SPAN, WEEK_SPAN = range(len(HALF_LIVES))
ENTRY_HALF_LIVES = (MINUTE, 5 * MINUTE, 3 * HOUR, 14 * DAY)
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
    entries: Array  # by item: log counts of the visits that began with it
    rising: Array
    trending: Array
    lasting: Array

    @classmethod
    def empty(cls, max_items: int) -> "Popularity":
        by_item = aligned_zeros((max_items,), STATS), np.zeros((max_items, len(ENTRY_HALF_LIVES)))
        return cls(*by_item, *(np.zeros(size, np.uint32) for size in (16, 32, 256)))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return self._asdict() | {"stats": self.stats[: used.items], "entries": self.entries[: used.items]}

    def sweep(self, expired: Expired) -> None:
        for by_item in self.stats, self.entries:
            zero(by_item, np.flatnonzero(expired.items))
        for leaders in self.rising, self.trending, self.lasting:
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
        log_level = log2(state.level) if state.level > 1 else 0.0
        for span in range(len(HALF_LIVES)):
            added = log_count_of_one(state.counted_at, span) + log_level
            stats.log_count[span] = log_sum(stats.log_count[span], added)
        _promote(popularity.rising, popularity.stats, as_int(RISING_SPAN), state.item)
        _promote(popularity.trending, popularity.stats, as_int(TRENDING_SPAN), state.item)
        _promote(popularity.lasting, popularity.stats, as_int(LASTING_SPAN), state.item)


@inner
def learn_entry(popularity: Popularity, lines: Array, time: float) -> None:
    """Takes the steps of a visit's first event. They share one count, so a large order weighs no more."""
    log_share = -log2(len(lines)) if len(lines) > 1 else 0.0
    for line in lines:
        log_counts = popularity.entries[line.item]
        for span in range(len(ENTRY_HALF_LIVES) if line.item else 0):
            added = (time + _LONG_AGO) / ENTRY_HALF_LIVES[span] + log_share
            log_counts[span] = log_sum(log_counts[span], added)


@inline
def entry_count(popularity: Popularity, item: int, span: int, now: float) -> Float:
    return exp2(popularity.entries[item, span] - (now + _LONG_AGO) / ENTRY_HALF_LIVES[span])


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
def propose_rising(popularity: Popularity, pool: CandidatePool, now: float) -> None:
    """What the last minutes' clicks went to, by its share of them."""
    unit, total = log_count_of_one(now, RISING_SPAN), _QUIET_TREND / np.float32(12)
    for item in popularity.rising:
        total += exp2(popularity.stats[item].log_count[RISING_SPAN] - unit)
    for item in popularity.rising:
        if item:
            offer(pool, item, exp2(popularity.stats[item].log_count[RISING_SPAN] - unit) / total, POPULAR, 0)


@inner
def merge(popularity: Popularity, item: int, product: int) -> None:
    own, joint = popularity.stats[item], popularity.stats[product]
    joint.first_seen = min(own.first_seen, joint.first_seen) if joint.moves else own.first_seen
    joint.last_seen = max(own.last_seen, joint.last_seen)
    joint.moves += own.moves
    joint.returns += own.returns
    for span in range(len(HALF_LIVES)):
        joint.log_count[span] = log_sum(own.log_count[span], joint.log_count[span])
    entries = popularity.entries
    for span in range(len(ENTRY_HALF_LIVES)):
        entries[product, span] = log_sum(entries[item, span], entries[product, span])
    _promote(popularity.trending, popularity.stats, as_int(TRENDING_SPAN), product)
    _promote(popularity.lasting, popularity.stats, as_int(LASTING_SPAN), product)
