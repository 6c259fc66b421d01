"""Association rules over baskets: the items that one session put in its cart or ordered.

    support(a, b) = baskets with both    confidence(a → b) = support / baskets with a
    lift(a → b) = confidence / share of all baskets that hold b

A rule needs two baskets and a lift of 1. It scores its confidence, less 99% of b's share of all baskets.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ONE, as_int, contains
from nextclick_models.base.compiled import Array, Record, batch_kernel, inner, record
from nextclick_models.base.pool import CandidatePool, SourceInput, offer, take_shortlist
from nextclick_models.base.rows import Rows, add, decay_of, total_of
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import CONTINUES, PASSING, TEACHES, session_record

IN_CART = 3  # the funnel step
LARGEST = 32
BASKET = record(items=("u4", LARGEST), size="u4")

_ALL = 0  # the row of `singles` that counts every basket
_MORE_THAN_ONE = np.float32(1.01)
_NEARLY_ALL = np.float32(0.99)


class BasketCounts(NamedTuple):
    pairs: Rows
    singles: Rows

    @classmethod
    def empty(cls, max_items: int) -> "BasketCounts":
        return cls(Rows.empty(max_items, 24), Rows.empty(max_items, 1))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return self.pairs.arrays("pairs", used.items) | self.singles.arrays("singles", used.items)

    def sweep(self, expired: Expired) -> None:
        for rows in self:
            rows.sweep(expired.items, expired.items)

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inner
def _learn(counts: BasketCounts, basket: Record, item: int, now: float) -> None:
    if basket.size == 0:
        add(counts.singles, as_int(_ALL), item, ONE, now)
    add(counts.singles, as_int(item), item, ONE, now)
    for other in basket.items[: basket.size]:
        if other:
            add(counts.pairs, as_int(other), item, ONE, now)
            add(counts.pairs, as_int(item), other, ONE, now)


@inner
def _offer_rules(counts: BasketCounts, pool: CandidatePool, item: int, now: float) -> None:
    left, own = decay_of(counts.pairs, item, now), total_of(counts.singles, item, now)
    for cell in counts.pairs.cells[item, : counts.pairs.heads[item].size]:
        support = cell.slow * left
        if support > _MORE_THAN_ONE:
            anyway = total_of(counts.singles, cell.item, now) / total_of(counts.singles, _ALL, now)
            if support / own > _NEARLY_ALL * anyway:
                offer(pool, cell.item, support / own - _NEARLY_ALL * anyway, 0, item)


@batch_kernel
def run(batch: SourceInput, counts: BasketCounts, baskets: Array, rows: Array) -> None:
    """Proposes for the session's basket and the item in view; or, for a request with items, for those."""
    states, _, wanted, pool = batch
    for index in range(len(states)):
        state = states[index]
        basket, given = session_record(baskets, state), state.flags & PASSING and state.level
        if given and not state.flags & CONTINUES:
            basket.size = 0
        new = state.item != 0 and not contains(basket.items, basket.size, state.item)
        if new and (given or state.level >= IN_CART) and basket.size < LARGEST:
            if state.flags & TEACHES:
                _learn(counts, basket, state.item, state.now)
            basket.items[basket.size] = state.item
            basket.size += 1
            new = False
        if wanted[index]:
            if new and state.level:
                _offer_rules(counts, pool, state.item, state.now)
            for item in basket.items[: basket.size]:
                _offer_rules(counts, pool, item, state.now)
            take_shortlist(batch, index, rows[index])
