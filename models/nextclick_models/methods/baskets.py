"""Association rules over baskets: the items that one session put in its cart or ordered.

    support(a, b) = baskets with both    confidence(a → b) = support / baskets with a
    lift(a → b) = confidence / share of all baskets that hold b

A rule needs two baskets and a lift of 1. It scores its confidence, less 99% of b's share of all baskets.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.board import Board, offer
from nextclick_models.candidates import Asks
from nextclick_models.compiled import ONE, Array, Record, as_int, inner, kernel, record
from nextclick_models.methods.shared import hand_in, holds, left_of, session_record, total_of
from nextclick_models.rows import Rows, add
from nextclick_models.visits import CONTINUES, PASSING, TEACHES

IN_CART = 3  # the funnel step
LARGEST = 32
BASKET = record(items=("u4", LARGEST), size="u4")

_ALL = 0  # the row of `singles` that counts every basket
_MORE_THAN_ONE = np.float32(1.01)
_NEARLY_ALL = np.float32(0.99)


class Baskets(NamedTuple):
    pairs: Rows
    singles: Rows

    @classmethod
    def empty(cls, max_items: int) -> "Baskets":
        return cls(Rows.empty(max_items, 24), Rows.empty(max_items, 1))


@inner
def _learn(counts: Baskets, basket: Record, item: int, now: float) -> None:
    if basket.size == 0:
        add(counts.singles, as_int(_ALL), item, ONE, now)
    add(counts.singles, as_int(item), item, ONE, now)
    for other in basket.items[: basket.size]:
        if other:
            add(counts.pairs, as_int(other), item, ONE, now)
            add(counts.pairs, as_int(item), other, ONE, now)


@inner
def _offer_rules(counts: Baskets, board: Board, item: int, now: float) -> None:
    left, own = left_of(counts.pairs, item, now), total_of(counts.singles, item, now)
    for cell in counts.pairs.cells[item, : counts.pairs.heads[item].size]:
        support = cell.slow * left
        if support > _MORE_THAN_ONE:
            anyway = total_of(counts.singles, cell.item, now) / total_of(counts.singles, _ALL, now)
            if support / own > _NEARLY_ALL * anyway:
                offer(board, cell.item, support / own - _NEARLY_ALL * anyway, 0, item)


@kernel
def run(
    counts: Baskets, baskets: Array, visits: Array, asks: Asks, wanted: Array, board: Board, rows: Array
) -> None:
    """Proposes for the session's basket and the item in view; or, for a request with items, for those."""
    for index in range(len(visits)):
        visit = visits[index]
        basket, given = session_record(baskets, visit), visit.flags & PASSING and visit.level
        if given and not visit.flags & CONTINUES:
            basket.size = 0
        new = visit.item != 0 and not holds(basket.items, basket.size, visit.item)
        if new and (given or visit.level >= IN_CART) and basket.size < LARGEST:
            if visit.flags & TEACHES:
                _learn(counts, basket, visit.item, visit.now)
            basket.items[basket.size] = visit.item
            basket.size += 1
            new = False
        if wanted[index]:
            if new and visit.level:
                _offer_rules(counts, board, visit.item, visit.now)
            for item in basket.items[: basket.size]:
                _offer_rules(counts, board, item, visit.now)
            hand_in(board, asks, index, visit.item, rows[index])
