"""Item–item counts: what came after each item in a session, and what came before.

A click pairs with each of the session's last 8 items, at weight 1/distance times the root of its funnel step.

The counts decay by a clock of their own, which runs for 30 seconds for each click. So a quiet site forgets
no faster than it learns, and on a busy one the clock keeps time.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base.arithmetic import DAY, ONE, as_int
from nextclick_models.base.candidates import (
    RELATED,
    VIEWED,
    VIEWED_ON_EARLIER_VISIT,
    VIEWED_TOGETHER,
    WANTED_LATER,
)
from nextclick_models.base.compiled import Array, Record, inline, inner, kernel, record
from nextclick_models.base.pool import CandidatePool, draw_shortlist, offer, offer_row
from nextclick_models.base.rows import Rows, add, add_row
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import COUNTS, MOVED, PURCHASE

WINDOW = 8
_SECOND_ORDER_ROWS = 6
_WELL_KNOWN = 300  # with this much in the latest item's own row, second-order rows add nothing
_FEWEST_ROWS = 3  # a session shorter than this borrows items from the visit before
_SECONDS_A_CLICK = 30.0
_MOST_AHEAD = DAY  # a day's clicks carry the clock through the night

_CLOCK = record(runs_until="f8", stopped_for="f8")


class Neighbours(NamedTuple):
    clock: Array
    after: Rows
    before: Rows
    directly_after: Rows  # where pages link to few others, only those can come next
    next_visit: Rows  # what visitors began their next visit with

    @classmethod
    def empty(cls, max_items: int) -> "Neighbours":
        return cls(np.zeros(1, _CLOCK), *(Rows.empty(max_items, width) for width in (32, 24, 20, 12)))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {"clock": self.clock} | {
            key: each
            for name, rows in zip(self._fields[1:], self[1:], strict=True)
            for key, each in rows.arrays(name, used.items).items()
        }

    def sweep(self, expired: Expired) -> None:
        for rows in self[1:]:
            rows.sweep(expired.items, expired.items)

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inline
def time_at(neighbours: Neighbours, now: float) -> float:
    """The time to read the rows at. Until the first click, the clock keeps time."""
    clock = neighbours.clock[0]
    return float(min(now, clock.runs_until or now) - clock.stopped_for)


@kernel
def _time_for_python(neighbours: Neighbours, now: float) -> float:
    return time_at(neighbours, now)


def counts_of(neighbours: Neighbours, item: int, now: float) -> list[dict[int, float]]:
    """What came after the item, and what came before."""
    time = _time_for_python(neighbours, now)
    return [dict(rows.counts(item, time)) for rows in (neighbours.after, neighbours.before)]


@inline
def _advance(clock: Record, now: float) -> None:
    runs_until = clock.runs_until or now
    clock.stopped_for += max(now - runs_until, 0.0)
    clock.runs_until = min(max(runs_until, now) + _SECONDS_A_CLICK, now + _MOST_AHEAD)


@inner
def learn(neighbours: Neighbours, state: Record) -> None:
    if state.flags & COUNTS:
        _advance(neighbours.clock[0], state.now)
        time = state.counted_at - neighbours.clock[0].stopped_for
        depth = np.sqrt(np.float32(state.level))
        for distance in range(1, min(state.current, WINDOW + 1)):
            earlier, weight = state.items[distance], depth / np.float32(distance)
            add(neighbours.after, as_int(earlier), state.item, weight, time)
            add(neighbours.before, as_int(state.item), earlier, weight, time)
        if state.current > 1 and state.flags & MOVED:
            add(neighbours.directly_after, as_int(state.items[1]), state.item, ONE, time)
        if state.clicks == 1 and state.flags & MOVED:
            for place in range(1, min(state.size, _FEWEST_ROWS + 1)):
                weight = ONE / np.float32(place)
                add(neighbours.next_visit, as_int(state.items[place]), state.item, weight, time)


@inline
def merge(neighbours: Neighbours, item: int, product: int, now: float) -> None:
    for rows in neighbours.after, neighbours.before, neighbours.directly_after, neighbours.next_visit:
        add_row(rows, item, product, time_at(neighbours, now))


@inner
def propose_seen(state: Record, pool: CandidatePool) -> None:
    """The visitor's own items."""
    for place in range(state.size):
        if place < state.current:
            offer(pool, state.items[place], 1.0 / (1 + place), VIEWED, 0)
        else:
            offer(pool, state.items[place], 0.05 / (1 + place), VIEWED_ON_EARLIER_VISIT, 0)


@inner
def propose(neighbours: Neighbours, state: Record, pool: CandidatePool) -> None:
    """The rows of the latest items."""
    now, reason = time_at(neighbours, state.now), as_int(VIEWED_TOGETHER)
    for place in range(min(max(state.current, min(state.size, _FEWEST_ROWS)), WINDOW)):
        item = as_int(state.items[place])
        latest = place == 0 and state.current > 0
        weight = ONE if latest else np.sqrt(np.float32(state.levels[place])) / np.float32(place + 1)
        if place >= state.current:
            weight *= np.float32(0.3)
        after = pools.AFTER if latest else pools.EARLIER_AFTER
        before = pools.BEFORE if latest else pools.EARLIER_BEFORE
        offer_row(pool, neighbours.after, item, now, after, weight, ONE, reason, item)
        if latest:
            channel = as_int(pools.DIRECTLY_AFTER)
            offer_row(pool, neighbours.directly_after, item, now, channel, ONE, np.float32(0.5), reason, item)
        if place < state.current or state.levels[place] < PURCHASE:  # what led to a purchase is settled
            offer_row(pool, neighbours.before, item, now, before, weight, np.float32(0.5), reason, item)


@inner
def propose_next_visit(neighbours: Neighbours, state: Record, pool: CandidatePool) -> None:
    now, channel, reason = time_at(neighbours, state.now), as_int(pools.NEXT_VISIT), as_int(WANTED_LATER)
    for place in range(min(state.size, _FEWEST_ROWS)):
        item, weight = as_int(state.items[place]), ONE / np.float32(place + 1)
        offer_row(pool, neighbours.next_visit, item, now, channel, weight, np.float32(0.5), reason, item)


@inner
def propose_second_order(neighbours: Neighbours, state: Record, pool: CandidatePool, first_new: int) -> None:
    """The rows of the strongest items that `propose` offered, which stand from `first_new` on."""
    now, reason, channel = time_at(neighbours, state.now), as_int(RELATED), as_int(pools.SECOND_ORDER)
    if state.size == 0 or neighbours.after.heads[state.items[0]].slow > _WELL_KNOWN:
        return
    count = draw_shortlist(pool, first_new, as_int(_SECOND_ORDER_ROWS))
    total = np.float32(0.1)
    for index in range(count):
        total += pool.prescore[pool.shortlist[index]]
    for index in range(count):
        place = pool.shortlist[index]
        item, cause = as_int(pool.items[place]), as_int(pool.causes[place])
        weight = pool.prescore[place] / total
        offer_row(pool, neighbours.after, item, now, channel, weight, np.float32(0.3), reason, cause)
        offer_row(pool, neighbours.before, item, now, channel, weight, np.float32(0.3), reason, cause)
