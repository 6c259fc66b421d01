"""What each buyer has bought over months, and how much the site's buyers buy each item again.

A bought item is hidden for the rest of that visit. After it, the item comes back only if this buyer has
bought it twice, or enough buyers bought it, or others of its kind, again.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base import steps
from nextclick_models.base.arena import LIST_FIELDS, Arena, extend, release, span
from nextclick_models.base.arithmetic import DAY, ONE, ZERO, as_int, exp2, log2
from nextclick_models.base.candidates import BOUGHT_BEFORE, BOUGHT_OFTEN
from nextclick_models.base.compiled import (
    Array,
    Float,
    Record,
    batch_kernel,
    inline,
    inner,
    kernel,
    record,
    zero,
)
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.signal import Expired, Sizes

MOST_BUYERS = 500_000
MOST_BOUGHT = 512  # items of one buyer; the one with the least decayed count is replaced
HALF_LIFE = 90 * DAY
VISIT = 1800.0  # purchases this close are one

_KINDS = 1 << 16
_ENOUGH_AGAIN = np.float32(0.05)  # of an item's buyers
_PSEUDO_BUYERS = np.float32(10)
_OFTEN = 3

# `portion` is as `count`, but the lines of an order share one count.
_CELL = record(item="u4", first="u4", last="u4", orders="u4", count="f4", portion="f4")
_BUYER = record(orders="u4", last="u4", count="f4", **LIST_FIELDS)
_REBUYING = record(buyers="f4", again="f4", gaps="f4", log_days="f4")  # the mean over so many gaps
# One purchased item as a list sees it. Gaps and `since` are in days.
BOUGHT = record(
    item="u4",
    orders="f4",
    count="f4",
    portion="f4",
    share="f4",
    since="f4",
    own_gap="f4",
    usual_gap="f4",
    again="f4",
    hidden="u1",
)


class Purchases(NamedTuple):
    buyers: Array
    bought: Arena
    by_item: Array
    by_kind: Array

    @classmethod
    def empty(cls, max_items: int) -> "Purchases":
        buyers, bought = np.zeros(MOST_BUYERS + 1, _BUYER), Arena.empty(MOST_BUYERS * 64, _CELL)
        return cls(buyers, bought, np.zeros(max_items, _REBUYING), np.zeros(_KINDS, _REBUYING))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        rebuying = {"by_item": self.by_item[: used.items], "by_kind": self.by_kind}
        return {"buyers": self.buyers} | self.bought.arrays("bought", used) | rebuying

    def sweep(self, expired: Expired) -> None:
        if expired.items.any() and self.bought.free[0]:
            zero(self.by_item, np.flatnonzero(expired.items))
            _drop_items(self, expired.items)

    def erase(self, key: str, slot: int) -> None:
        """The engine knows which buyer they are, and calls `hand_over`."""


class BoughtItems(NamedTuple):
    """Each step's buyer's items, copied out as History's states are."""

    items: Array
    spans: Array  # by step: first and end before it, then first and end after it


def follow(
    purchases: Purchases, facts: Array, taken: Array, states: Array, specs: Array, barred: Array
) -> tuple[BoughtItems, Array]:
    """Learns the purchases. Also gives `barred` with each list's hidden items, and points `specs` at it."""
    copies = 2 * int(np.count_nonzero(taken["buyer"])) * MOST_BOUGHT
    found = BoughtItems(np.empty(copies, BOUGHT), np.zeros((len(taken), 4), np.intp))
    if not copies:
        return found, barred
    all_barred = np.empty(len(barred) + int(specs["barred_count"].sum()) + copies, np.uint32)
    all_barred[: len(barred)] = barred
    _follow(purchases, facts, taken, states, specs, all_barred, len(barred), found)
    return found, all_barred


def hidden_items(purchases: Purchases, facts: Array, buyer: int, started: float) -> Array:
    """For a visit that began then."""
    found = np.empty(MOST_BOUGHT, BOUGHT)
    found = found[: _copy_for_python(purchases, facts, buyer, started, found)]
    return found["item"][found["hidden"] > 0]


@kernel
def hand_over(purchases: Purchases, buyer: int, heir: int) -> None:
    """Forgets a buyer. What they bought goes to `heir`, unless that is 0."""
    own = purchases.buyers[buyer]
    for cell in purchases.bought.cells[span(own)]:
        joint = _cell_for(purchases, heir, as_int(cell.item), float(cell.last)) if heir else -1
        if joint >= 0:
            to = purchases.bought.cells[joint]
            to.first, to.last = min(to.first, cell.first), max(to.last, cell.last)
            to.orders, to.count = to.orders + cell.orders, to.count + cell.count
            to.portion += cell.portion
        cell.item, cell.first, cell.last, cell.orders, cell.count, cell.portion = 0, 0, 0, 0, ZERO, ZERO
    if heir:
        other = purchases.buyers[heir]
        other.orders, other.last, other.count = (
            other.orders + own.orders,
            max(other.last, own.last),
            other.count + own.count,
        )
    release(purchases.bought, own)
    own.orders, own.last, own.count = 0, 0, ZERO


@inline
def _left(count: Float, since: int, time: float) -> Float:
    return count * exp2(min(since - time, 0.0) / HALF_LIFE)


@inner
def _cell_for(purchases: Purchases, buyer: int, item: int, time: float) -> int:
    """Where in the arena the item's cell is, made if need be; or -1."""
    own, cells = purchases.buyers[buyer], purchases.bought.cells
    for place in range(own.start, own.start + own.size):
        if cells[place].item == item:
            return as_int(place)
    chosen, least = -1, np.float32(3e38)
    if own.size < MOST_BOUGHT and extend(purchases.bought, own):
        chosen = as_int(own.start) + as_int(own.size) - 1
    else:
        for place in range(as_int(own.start), as_int(own.start) + as_int(own.size)):
            count = _left(cells[place].count, cells[place].last, time)
            if count < least:
                chosen, least = place, count
    if chosen >= 0:
        cell = cells[chosen]
        cell.item, cell.first, cell.last, cell.orders = item, time, time, 0
        cell.count = cell.portion = ZERO
    return chosen


@inner
def _learn(purchases: Purchases, facts: Array, buyer: int, state: Record, lines: int) -> None:
    own, time = purchases.buyers[buyer], max(state.time, 0.0)
    if time - own.last > VISIT or own.orders == 0:
        own.orders, own.count = own.orders + 1, _left(own.count, own.last, time) + ONE
    own.last = max(own.last, time)
    place = _cell_for(purchases, buyer, as_int(state.item), time)
    if place < 0:
        return
    cell = purchases.bought.cells[place]
    if cell.orders == 0 or time - cell.last > VISIT:
        kind = facts[state.item].kind % _KINDS
        for rebuying in (purchases.by_item[state.item], purchases.by_kind[kind]):
            if state.flags & steps.TEACHES:
                rebuying.buyers += cell.orders == 0
                rebuying.again += cell.orders == 1
                if cell.orders:
                    rebuying.gaps = min(rebuying.gaps + ONE, np.float32(1000))
                    rebuying.log_days += (
                        log2(1 + (time - cell.last) / DAY) - rebuying.log_days
                    ) / rebuying.gaps
        cell.orders, cell.count = cell.orders + 1, _left(cell.count, cell.last, time) + ONE
        cell.portion = _left(cell.portion, cell.last, time) + ONE / np.float32(lines)
    cell.last = max(cell.last, time)


@inner
def _copy(purchases: Purchases, facts: Array, buyer: int, started: float, time: float, found: Array) -> int:
    own = purchases.buyers[buyer]
    orders = _left(own.count, own.last, time) + ONE
    for place, cell in enumerate(purchases.bought.cells[span(own)]):
        to, item, kind_number = found[place], purchases.by_item[cell.item], facts[cell.item].kind % _KINDS
        kind, has_kind = purchases.by_kind[kind_number], np.float32(kind_number != 0)
        of_kind = has_kind * kind.again / (kind.buyers + _PSEUDO_BUYERS)
        to.item, to.orders, to.count = cell.item, cell.orders, _left(cell.count, cell.last, time)
        to.portion = _left(cell.portion, cell.last, time)
        to.share, to.since = to.count / orders, max(time - cell.last, 0.0) / DAY
        to.own_gap = (float(cell.last) - cell.first) / DAY / max(cell.orders - 1, 1)
        to.usual_gap = exp2((item.gaps * item.log_days + 3 * kind.log_days) / (item.gaps + 3)) - ONE
        to.again = (item.again + _PSEUDO_BUYERS * of_kind) / (item.buyers + _PSEUDO_BUYERS)
        is_bought_again = to.again >= _ENOUGH_AGAIN and max(item.again, has_kind * kind.again) >= 2
        to.hidden = cell.last >= started - VISIT or not (cell.orders > 1 or is_bought_again)
    return as_int(own.size)


@kernel
def _copy_for_python(purchases: Purchases, facts: Array, buyer: int, started: float, found: Array) -> int:
    return _copy(purchases, facts, buyer, started, started, found)


@batch_kernel
def _follow(
    purchases: Purchases,
    facts: Array,
    taken: Array,
    states: Array,
    specs: Array,
    barred: Array,
    barred_end: int,
    found: BoughtItems,
) -> None:
    end = lines = event_end = 0
    for index in range(len(taken)):
        step, state, spec, spans = taken[index], states[index], specs[index], found.spans[index]
        buyer = as_int(step.buyer)
        if index >= event_end:  # an order may come whole, or line by line
            event_end = index + as_int(step.event_lines) + 1
            lines = max(event_end - index, as_int(step.listed_count if step.flags & steps.ORDERS else 0))
        if not buyer:
            continue
        if step.flags & steps.NEW_BUYER:
            hand_over(purchases, buyer, as_int(0))
        if step.flags & steps.TRAINS:
            spans[0] = end
            spans[1] = end = end + _copy(
                purchases, facts, buyer, state.started, state.time, found.items[end:]
            )
        if state.level == steps.PURCHASE and state.item and not step.flags & steps.PASSING:
            _learn(purchases, facts, buyer, state, lines)
        if spec.top:
            spans[2] = end
            spans[3] = end = end + _copy(
                purchases, facts, buyer, state.started, state.time, found.items[end:]
            )
            first = barred_end
            for place in range(spec.first_barred, spec.first_barred + spec.barred_count):
                barred[barred_end] = barred[place]
                barred_end += 1
            for bought in found.items[spans[2] : end]:
                barred[barred_end] = bought.item
                barred_end += bought.hidden
            spec.first_barred, spec.barred_count = first, barred_end - first


@inner
def propose(bought: Array, pool: CandidatePool) -> None:
    for each in bought:
        if not each.hidden:
            place = offer(pool, each.item, each.share, BOUGHT_BEFORE, 0)
            pool.reasons[place] = BOUGHT_OFTEN if each.orders >= _OFTEN else BOUGHT_BEFORE


@inner
def annotate(bought: Array, pool: CandidatePool) -> None:
    """Notes which of the pool's items were bought, and drops those that are hidden."""
    for place, each in enumerate(bought):
        pool.evidence[pool.places[each.item], pools.BOUGHT_AT] = place + 1
        if each.hidden:
            pool.prescore[pool.places[each.item]] = ZERO


@kernel
def _drop_items(purchases: Purchases, expired: Array) -> None:
    for own in purchases.buyers:
        cells, kept = purchases.bought.cells[span(own)], 0
        for place in range(len(cells)):
            if not expired[cells[place].item]:
                cells[kept] = cells[place]
                kept += 1
        if kept < own.size:
            own.size = kept
