"""Popularity within cohorts. A session counts an item once in each of its cohorts.

An item scores its share of each of the visitor's cohorts, summed. It needs two sessions there.
"""

import numpy as np

from nextclick_models.base.arithmetic import ONE, contains
from nextclick_models.base.compiled import Array, Record, inline, inner, kernel, record
from nextclick_models.base.pool import CandidatePool, SourceInput, offer, take_shortlist
from nextclick_models.base.rows import add, decays
from nextclick_models.base.steps import COUNTS, SEEN_BEFORE, session_record
from nextclick_models.methods.hashed_rows import HashedRows, Key, find, find_or_add

# The place of a cohort among a session's, and its reason. Further traits take the places that follow.
REFERRER, COUNTRY, TRAIT = range(3)
MOST = 8
DEVICE = MOST - 1
ALL, BY_REFERRER = OUTPUTS = range(2)

COHORTS = record(codes=("i8", MOST))

_MORE_THAN_ONE = np.float32(1.01)
_PSEUDO_COUNT = np.float32(10)  # keeps a small cohort from looking certain


def empty() -> HashedRows:
    return HashedRows.empty(1 << 14, 48)


@inline
def _key(place: int, code: int) -> Key:
    return min(place, TRAIT) + 1, code & 0xFFFFFFFF, (code >> 32) & 0xFFFFFFFF, 0


@inner
def _join(own: Array, given: Array, first_page: bool) -> None:
    """The first word on each cohort stands, and a later page's referrer is the site itself."""
    for place in range(0 if first_page else REFERRER + 1, MOST):
        if given[place] and not contains(own, MOST, given[place]):
            free = place
            while own[free] and TRAIT <= free < DEVICE - 1:
                free += 1
            own[free] = own[free] or given[place]


@inner
def _offer_cohort(table: HashedRows, pool: CandidatePool, place: int, code: int, now: float) -> None:
    row = find(table, _key(place, code))
    head, reason = table.rows.heads[row], TRAIT + 1 if place == DEVICE else min(place, TRAIT)
    slow_left, fast_left = decays(now - head.epoch)
    for cell in table.rows.cells[row, : head.size]:
        if cell.slow * slow_left > _MORE_THAN_ONE:
            lasting = cell.slow * slow_left / (head.slow * slow_left + _PSEUDO_COUNT)
            trending = cell.fast * fast_left / (head.fast * fast_left + _PSEUDO_COUNT)
            offer(pool, cell.item, lasting + trending, reason, 0)


@inner
def _learn(table: HashedRows, codes: Array, state: Record) -> None:
    for place in range(MOST):
        if codes[place]:
            add(
                table.rows,
                find_or_add(table, _key(place, codes[place]), state.now),
                state.item,
                ONE,
                state.now,
            )


@kernel
def run(batch: SourceInput, table: HashedRows, records: Array, given: Array, rows: Array) -> None:
    """`given` holds the codes that each step's event declares."""
    states, _, wanted, pool = batch
    for index in range(len(states)):
        state = states[index]
        codes = session_record(records, state).codes
        _join(codes, given[index], state.clicks <= 1 and state.searches <= 1)
        if state.flags & COUNTS and not state.flags & SEEN_BEFORE:
            _learn(table, codes, state)
        for output in range(2 if wanted[index] else 0):
            for place in range(MOST if output == ALL else REFERRER + 1):
                if codes[place]:
                    _offer_cohort(table, pool, place, codes[place], state.now)
            take_shortlist(batch, index, rows[output, index])
