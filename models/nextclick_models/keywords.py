"""Item–keyword counts: each click adds one to the keywords of the search before it."""

import numpy as np

from nextclick_models import board as boards
from nextclick_models.board import Board, offer, offer_row
from nextclick_models.candidates import CHOSEN_AFTER_SEARCH, RELATED_TO_SEARCH
from nextclick_models.compiled import ONE, Record, as_int, inner
from nextclick_models.rows import Rows, add, decays
from nextclick_models.visits import COUNTS_FOR_SEARCH, EARLIER, EQUAL_FACET, QUERY, STEM

MAX_KEYWORDS = 250_000


def empty() -> Rows:
    return Rows.empty(MAX_KEYWORDS, 32)


@inner
def learn(counts: Rows, visit: Record) -> None:
    if visit.flags & COUNTS_FOR_SEARCH:
        for term in range(visit.term_count):
            if visit.kinds[term] > EQUAL_FACET and visit.keywords[term]:
                add(counts, as_int(visit.keywords[term]), visit.item, ONE, visit.now)


@inner
def propose(counts: Rows, visit: Record, board: Board) -> None:
    """Evidence for the ranker: each item's share of each keyword's clicks."""
    for term in range(visit.term_count):
        keyword, kind = as_int(visit.keywords[term]), visit.kinds[term]
        channel, weight = boards.TERM_CLICKS, np.float32(0.5)
        if kind == QUERY:
            channel, weight = boards.QUERY_CLICKS, ONE
        elif kind == EARLIER:
            channel, weight = boards.PAST_SEARCHES, visit.weights[term]
        elif kind == STEM:
            channel = boards.STEM_CLICKS
        reason = RELATED_TO_SEARCH if kind == STEM else CHOSEN_AFTER_SEARCH
        offer_row(board, counts, keyword, visit.now, channel, weight, ONE, reason, keyword)


@inner
def propose_by_profile(counts: Rows, visit: Record, board: Board) -> None:
    """Ranks by the summed profile weights of the keywords that list an item, then by count."""
    for term in range(visit.term_count):
        if visit.weights[term] > 0:
            keyword = visit.keywords[term]
            head, cells = counts.heads[keyword], counts.cells[keyword]
            left = decays(visit.now - head.epoch)[0]
            for place in range(head.size):
                tie_break = 1e-4 * np.log1p(cells[place].slow * left)
                offer(board, cells[place].item, visit.weights[term] + tie_break, CHOSEN_AFTER_SEARCH, keyword)
