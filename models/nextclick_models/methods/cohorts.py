"""Popularity within cohorts. A session counts an item once in each of its cohorts.

An item scores its share of each of the visitor's cohorts, summed. It needs two sessions there.
"""

import numpy as np

from nextclick_models.board import Board, offer
from nextclick_models.candidates import Asks
from nextclick_models.compiled import ONE, Array, Record, inline, inner, kernel, record
from nextclick_models.methods.keyed import Key, Keyed, claim, find
from nextclick_models.methods.shared import hand_in, holds, session_record
from nextclick_models.rows import add, decays
from nextclick_models.visits import COUNTS, SEEN_BEFORE

# The place of a cohort among a session's, and its reason. Further traits take the places that follow.
REFERRER, COUNTRY, TRAIT = range(3)
MOST = 8
DEVICE = MOST - 1
ALL, BY_REFERRER = OUTPUTS = range(2)

COHORTS = record(codes=("i8", MOST))

_MORE_THAN_ONE = np.float32(1.01)
_PHANTOMS = np.float32(10)  # keeps a small cohort from looking certain


def empty() -> Keyed:
    return Keyed.empty(1 << 14, 48)


@inline
def _key(place: int, code: int) -> Key:
    return min(place, TRAIT) + 1, code & 0xFFFFFFFF, (code >> 32) & 0xFFFFFFFF, 0


@inner
def _join(own: Array, given: Array, first_page: bool) -> None:
    """The first word on each cohort stands, and a later page's referrer is the site itself."""
    for place in range(0 if first_page else REFERRER + 1, MOST):
        if given[place] and not holds(own, MOST, given[place]):
            free = place
            while own[free] and TRAIT <= free < DEVICE - 1:
                free += 1
            own[free] = own[free] or given[place]


@inner
def _offer_cohort(table: Keyed, board: Board, place: int, code: int, now: float) -> None:
    row = find(table, _key(place, code))
    head, reason = table.rows.heads[row], TRAIT + 1 if place == DEVICE else min(place, TRAIT)
    slow_left, fast_left = decays(now - head.epoch)
    for cell in table.rows.cells[row, : head.size]:
        if cell.slow * slow_left > _MORE_THAN_ONE:
            lasting = cell.slow * slow_left / (head.slow * slow_left + _PHANTOMS)
            trending = cell.fast * fast_left / (head.fast * fast_left + _PHANTOMS)
            offer(board, cell.item, lasting + trending, reason, 0)


@inner
def _learn(table: Keyed, codes: Array, visit: Record) -> None:
    for place in range(MOST):
        if codes[place]:
            add(table.rows, claim(table, _key(place, codes[place]), visit.now), visit.item, ONE, visit.now)


@kernel
def run(
    table: Keyed,
    records: Array,
    given: Array,
    visits: Array,
    asks: Asks,
    wanted: Array,
    board: Board,
    rows: Array,
) -> None:
    """`given` holds the codes that each step's event declares."""
    for index in range(len(visits)):
        visit = visits[index]
        codes = session_record(records, visit).codes
        _join(codes, given[index], visit.clicks <= 1 and visit.searches <= 1)
        if visit.flags & COUNTS and not visit.flags & SEEN_BEFORE:
            _learn(table, codes, visit)
        for output in range(2 if wanted[index] else 0):
            for place in range(MOST if output == ALL else REFERRER + 1):
                if codes[place]:
                    _offer_cohort(table, board, place, codes[place], visit.now)
            hand_in(board, asks, index, visit.item, rows[output, index])
