"""Search paths: which query or facet value visitors tried after another, and what they then chose.

A suggestion is its keyword's most chosen item, with the keyword as the cause. It needs three sessions,
so that nobody is shown what one stranger typed.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.board import Board, offer
from nextclick_models.candidates import Asks, is_eligible
from nextclick_models.compiled import ONE, ZERO, Array, Record, as_int, inner, kernel, record
from nextclick_models.keywords import MAX_KEYWORDS
from nextclick_models.methods.shared import hand_in, holds, left_of, session_record, total_of
from nextclick_models.rows import Rows, add
from nextclick_models.visits import COUNTS_FOR_SEARCH, FACET, QUERY, SEARCH, TEACHES

_MOST_TRIED, _MOST_LATEST = 24, 4
_MORE_THAN_TWO = np.float32(2.01)

TRIED = record(keywords=("u4", _MOST_TRIED), latest=("u4", _MOST_LATEST), size="u4")


class Searches(NamedTuple):
    """Both by keyword."""

    then: Rows  # of keywords
    chosen: Rows  # of items, clicked after a search that was not the session's first

    @classmethod
    def empty(cls) -> "Searches":
        return cls(Rows.empty(MAX_KEYWORDS, 12), Rows.empty(MAX_KEYWORDS, 8))


@inner
def _note_search(searches: Searches, tried: Record, visit: Record) -> None:
    for term in range(visit.term_count):
        keyword, telling = visit.keywords[term], visit.kinds[term] == QUERY or visit.kinds[term] == FACET
        if (
            keyword
            and telling
            and tried.size < _MOST_TRIED
            and not holds(tried.keywords, tried.size, keyword)
        ):
            tried.keywords[tried.size] = keyword
            tried.size += 1
            for earlier in tried.latest:
                if earlier and visit.flags & TEACHES:
                    add(searches.then, as_int(earlier), keyword, ONE, visit.now)
    size = 0
    for term in range(visit.term_count):
        if size < _MOST_LATEST and (visit.kinds[term] == QUERY or visit.kinds[term] == FACET):
            tried.latest[size] = visit.keywords[term]
            size += 1
    for place in range(size, _MOST_LATEST):
        tried.latest[place] = 0


@inner
def _best_item(searches: Searches, board: Board, asks: Asks, ask: Record, viewed: int, keyword: int) -> int:
    """Each suggestion keeps to one item of its own."""
    for place in range(1, board.size[0]):
        if board.causes[place] == keyword:
            return int(board.items[place])
    best, most = np.uint32(0), ZERO
    for cell in searches.chosen.cells[keyword, : searches.chosen.heads[keyword].size]:
        if cell.slow > most and board.places[cell.item] == 0 and is_eligible(asks, ask, viewed, cell.item):
            best, most = cell.item, cell.slow
    return int(best)


@kernel
def run(
    searches: Searches, records: Array, visits: Array, asks: Asks, wanted: Array, board: Board, rows: Array
) -> None:
    then = searches.then
    for index in range(len(visits)):
        visit = visits[index]
        tried = session_record(records, visit)
        if visit.flags & SEARCH:
            _note_search(searches, tried, visit)
        for keyword in tried.latest:
            if keyword and visit.flags & COUNTS_FOR_SEARCH and visit.searches > 1:
                add(searches.chosen, as_int(keyword), visit.item, ONE, visit.now)
        if not wanted[index]:
            continue
        for keyword in tried.latest:
            left, total = left_of(then, keyword, visit.now), total_of(then, keyword, visit.now)
            for cell in then.cells[keyword, : then.heads[keyword].size]:
                if cell.slow * left > _MORE_THAN_TWO and not holds(tried.keywords, tried.size, cell.item):
                    item = _best_item(searches, board, asks, asks.rows[index], visit.item, cell.item)
                    if item:
                        offer(board, item, cell.slow * left / total, 0, cell.item)
        hand_in(board, asks, index, visit.item, rows[index])
