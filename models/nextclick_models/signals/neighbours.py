"""Item–item counts: what came after each item in a session, and what came before.

A click pairs with each of the session's last 8 items, at weight 1/distance times the root of its funnel step.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base.arithmetic import ONE, as_int
from nextclick_models.base.candidates import (
    RELATED,
    VIEWED,
    VIEWED_ON_EARLIER_VISIT,
    VIEWED_TOGETHER,
    WANTED_LATER,
)
from nextclick_models.base.compiled import Array, Record, inner
from nextclick_models.base.pool import CandidatePool, draw_shortlist, offer, offer_row
from nextclick_models.base.rows import Rows, add
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import COUNTS, MOVED, PURCHASE

WINDOW = 8
_SECOND_ORDER_ROWS = 6
_WELL_KNOWN = 300  # with this much in the latest item's own row, second-order rows add nothing
_FEWEST_ROWS = 3  # a session shorter than this borrows items from the visit before


class Neighbours(NamedTuple):
    after: Rows
    before: Rows
    directly_after: Rows  # where pages link to few others, only those can come next
    next_visit: Rows  # what visitors began their next visit with

    @classmethod
    def empty(cls, max_items: int) -> "Neighbours":
        return cls(*(Rows.empty(max_items, width) for width in (32, 24, 20, 12)))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {
            key: each
            for name, rows in self._asdict().items()
            for key, each in rows.arrays(name, used.items).items()
        }

    def sweep(self, expired: Expired) -> None:
        for rows in self:
            rows.sweep(expired.items, expired.items)

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inner
def learn(neighbours: Neighbours, state: Record) -> None:
    if state.flags & COUNTS:
        depth = np.sqrt(np.float32(state.level))
        for distance in range(1, min(state.current, WINDOW + 1)):
            earlier, weight = state.items[distance], depth / np.float32(distance)
            add(neighbours.after, as_int(earlier), state.item, weight, state.counted_at)
            add(neighbours.before, as_int(state.item), earlier, weight, state.counted_at)
        if state.current > 1 and state.flags & MOVED:
            add(neighbours.directly_after, as_int(state.items[1]), state.item, ONE, state.counted_at)
        if state.clicks == 1 and state.flags & MOVED:
            for place in range(1, min(state.size, _FEWEST_ROWS + 1)):
                weight = ONE / np.float32(place)
                add(neighbours.next_visit, as_int(state.items[place]), state.item, weight, state.counted_at)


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
    now, reason = state.now, as_int(VIEWED_TOGETHER)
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
    channel, reason = as_int(pools.NEXT_VISIT), as_int(WANTED_LATER)
    for place in range(min(state.size, _FEWEST_ROWS)):
        item, weight = as_int(state.items[place]), ONE / np.float32(place + 1)
        offer_row(
            pool, neighbours.next_visit, item, state.now, channel, weight, np.float32(0.5), reason, item
        )


@inner
def propose_second_order(neighbours: Neighbours, state: Record, pool: CandidatePool, first_new: int) -> None:
    """The rows of the strongest items that `propose` offered, which stand from `first_new` on."""
    now, reason, channel = state.now, as_int(RELATED), as_int(pools.SECOND_ORDER)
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
