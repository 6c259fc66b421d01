"""What the catalog says of items. Attribute values and title words arrive as codes, which search terms share.

A shelf holds the most clicked items of a code. Codes share shelves by hash, so a reader checks each item.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models import board as boards
from nextclick_models.board import Board, offer
from nextclick_models.candidates import MATCHES_SEARCH, SIMILAR
from nextclick_models.compiled import ONE, Array, Float, Record, as_int, inline, inner, kernel, record
from nextclick_models.lanes import holds
from nextclick_models.rows import Rows, add, decays
from nextclick_models.visits import COUNTS, EARLIER

ATTRIBUTES = 8  # each has its own place among an item's codes; title words and further values follow
CODES = 16  # as many as `holds` reads
SHELVES = 1 << 16
_UNCLICKED = np.float32(0.25)

FACTS = record(codes=("u4", CODES), log_price="f4", listed="u1", described="u1")


class Content(NamedTuple):
    facts: Array  # by item
    shelves: Rows

    @classmethod
    def empty(cls, max_items: int) -> "Content":
        return cls(np.zeros(max_items, FACTS), Rows.empty(SHELVES, 16))


@inline
def has_code(facts: Record, code: int) -> bool:
    return bool(holds(facts.codes, code))


@kernel
def shelve(shelves: Rows, facts: Array, item: int, now: float) -> None:
    """Gives a catalog item the free places on its shelves, so that it is found before any click."""
    for code in facts[item].codes:
        shelf = as_int(code % SHELVES)
        size = shelves.heads[shelf].size
        wanted = code != 0 and size < shelves.cells.shape[1]
        for place in range(size if wanted else 0):
            wanted &= shelves.cells[shelf, place].item != item
        if wanted:
            add(shelves, shelf, item, _UNCLICKED, now)


@inner
def learn(content: Content, visit: Record) -> None:
    if visit.flags & COUNTS and content.facts[visit.item].described:
        for code in content.facts[visit.item].codes:
            if code:
                add(content.shelves, as_int(code % SHELVES), visit.item, ONE, visit.now)


@inline
def _offer_shelf(
    content: Content, board: Board, code: int, now: float, rough: Float, reason: int, cause: int
) -> None:
    head, cells = content.shelves.heads[code % SHELVES], content.shelves.cells[code % SHELVES]
    left = decays(now - head.epoch)[0]
    total = head.slow * left + ONE
    for index in range(head.size):
        cell = cells[index]
        if has_code(content.facts[cell.item], code):
            share = max(cell.slow * left, _UNCLICKED) / total  # being in the catalog does not fade
            place = offer(board, cell.item, rough * share, reason, cause)
            board.evidence[place, boards.SHELF] += share


@inner
def propose(content: Content, visit: Record, board: Board) -> None:
    """Items that match the latest search, and items that share a code with the latest item."""
    for term in range(visit.term_count):
        if visit.kinds[term] != EARLIER and visit.codes[term]:
            _offer_shelf(content, board, visit.codes[term], visit.now, ONE, as_int(MATCHES_SEARCH), as_int(0))
    if visit.current and content.facts[visit.items[0]].described:
        item = as_int(visit.items[0])
        for code in content.facts[item].codes:
            if code:
                _offer_shelf(content, board, code, visit.now, np.float32(0.1), as_int(SIMILAR), item)
