"""Search paths: which query or facet value visitors tried after another, and what they then chose.

A suggestion is its keyword's most chosen item, with the keyword as the cause. It needs three sessions,
so that nobody is shown what one stranger typed.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO, as_int, contains
from nextclick_models.base.compiled import Array, Record, inner, kernel, record
from nextclick_models.base.pool import CandidatePool, SourceInput, offer, take_shortlist
from nextclick_models.base.rows import Rows, add, decay_of, total_of
from nextclick_models.base.specs import ListSpecs, is_eligible
from nextclick_models.base.steps import COUNTS_FOR_SEARCH, FACET, QUERY, SEARCH, TEACHES, session_record
from nextclick_models.signals.keywords import MAX_KEYWORDS

_MOST_TRIED, _MOST_LATEST = 24, 4
_MORE_THAN_TWO = np.float32(2.01)

TRIED = record(keywords=("u4", _MOST_TRIED), latest=("u4", _MOST_LATEST), size="u4")


class SearchPaths(NamedTuple):
    """Both by keyword."""

    then: Rows  # of keywords
    chosen: Rows  # of items, clicked after a search that was not the session's first

    @classmethod
    def empty(cls) -> "SearchPaths":
        return cls(Rows.empty(MAX_KEYWORDS, 12), Rows.empty(MAX_KEYWORDS, 8))


@inner
def _note_search(searches: SearchPaths, tried: Record, state: Record) -> None:
    for term in range(state.term_count):
        keyword, telling = state.keywords[term], state.kinds[term] == QUERY or state.kinds[term] == FACET
        if (
            keyword
            and telling
            and tried.size < _MOST_TRIED
            and not contains(tried.keywords, tried.size, keyword)
        ):
            tried.keywords[tried.size] = keyword
            tried.size += 1
            for earlier in tried.latest:
                if earlier and state.flags & TEACHES:
                    add(searches.then, as_int(earlier), keyword, ONE, state.now)
    size = 0
    for term in range(state.term_count):
        if size < _MOST_LATEST and (state.kinds[term] == QUERY or state.kinds[term] == FACET):
            tried.latest[size] = state.keywords[term]
            size += 1
    for place in range(size, _MOST_LATEST):
        tried.latest[place] = 0


@inner
def _best_item(
    searches: SearchPaths, pool: CandidatePool, specs: ListSpecs, spec: Record, viewed: int, keyword: int
) -> int:
    """Each suggestion keeps to one item of its own."""
    for place in range(1, pool.size[0]):
        if pool.causes[place] == keyword:
            return int(pool.items[place])
    best, most = np.uint32(0), ZERO
    for cell in searches.chosen.cells[keyword, : searches.chosen.heads[keyword].size]:
        if cell.slow > most and pool.places[cell.item] == 0 and is_eligible(specs, spec, viewed, cell.item):
            best, most = cell.item, cell.slow
    return int(best)


@kernel
def run(batch: SourceInput, searches: SearchPaths, records: Array, rows: Array) -> None:
    states, specs, wanted, pool = batch
    then = searches.then
    for index in range(len(states)):
        state = states[index]
        tried = session_record(records, state)
        if state.flags & SEARCH:
            _note_search(searches, tried, state)
        for keyword in tried.latest:
            if keyword and state.flags & COUNTS_FOR_SEARCH and state.searches > 1:
                add(searches.chosen, as_int(keyword), state.item, ONE, state.now)
        if not wanted[index]:
            continue
        for keyword in tried.latest:
            left, total = decay_of(then, keyword, state.now), total_of(then, keyword, state.now)
            for cell in then.cells[keyword, : then.heads[keyword].size]:
                if cell.slow * left > _MORE_THAN_TWO and not contains(tried.keywords, tried.size, cell.item):
                    item = _best_item(searches, pool, specs, specs.rows[index], state.item, cell.item)
                    if item:
                        offer(pool, item, cell.slow * left / total, 0, cell.item)
        take_shortlist(batch, index, rows[index])
