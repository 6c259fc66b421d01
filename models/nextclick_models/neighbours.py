"""Item–item counts: what came after each item in a session, and what came before.

A click pairs with each of the session's last 8 items, at weight 1/distance times the root of its funnel step.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models import board as boards
from nextclick_models.board import Board, draw_shortlist, offer, offer_row
from nextclick_models.candidates import RELATED, VIEWED, VIEWED_ON_EARLIER_VISIT, VIEWED_TOGETHER
from nextclick_models.compiled import ONE, Record, as_int, inner
from nextclick_models.rows import Rows, add
from nextclick_models.visits import COUNTS

WINDOW = 8
_SECOND_HAND_ROWS = 6
_WELL_KNOWN = 300  # with this much in the latest item's own row, second-hand rows add nothing
_FEWEST_ROWS = 3  # a session shorter than this borrows items from the visit before


class Neighbours(NamedTuple):
    after: Rows
    before: Rows

    @classmethod
    def empty(cls, max_items: int) -> "Neighbours":
        return cls(Rows.empty(max_items, 32), Rows.empty(max_items, 24))


@inner
def learn(neighbours: Neighbours, visit: Record) -> None:
    if visit.flags & COUNTS:
        depth = np.sqrt(np.float32(visit.level))
        for distance in range(1, min(visit.current, WINDOW + 1)):
            earlier, weight = visit.items[distance], depth / np.float32(distance)
            add(neighbours.after, as_int(earlier), visit.item, weight, visit.now)
            add(neighbours.before, as_int(visit.item), earlier, weight, visit.now)


@inner
def propose_seen(visit: Record, board: Board) -> None:
    """The visitor's own items."""
    for place in range(visit.size):
        if place < visit.current:
            offer(board, visit.items[place], 1.0 / (1 + place), VIEWED, 0)
        else:
            offer(board, visit.items[place], 0.05 / (1 + place), VIEWED_ON_EARLIER_VISIT, 0)


@inner
def propose(neighbours: Neighbours, visit: Record, board: Board) -> None:
    """The rows of the latest items."""
    now, reason = visit.now, as_int(VIEWED_TOGETHER)
    for place in range(min(max(visit.current, min(visit.size, _FEWEST_ROWS)), WINDOW)):
        item = as_int(visit.items[place])
        latest = place == 0 and visit.current > 0
        weight = ONE if latest else np.sqrt(np.float32(visit.levels[place])) / np.float32(place + 1)
        if place >= visit.current:
            weight *= np.float32(0.3)
        after = boards.AFTER if latest else boards.EARLIER_AFTER
        before = boards.BEFORE if latest else boards.EARLIER_BEFORE
        offer_row(board, neighbours.after, item, now, after, weight, ONE, reason, item)
        offer_row(board, neighbours.before, item, now, before, weight, np.float32(0.5), reason, item)


@inner
def propose_second_hand(neighbours: Neighbours, visit: Record, board: Board, first_new: int) -> None:
    """The rows of the strongest items that `propose` put up, which stand from `first_new` on."""
    now, reason, channel = visit.now, as_int(RELATED), as_int(boards.SECOND_HAND)
    if visit.size == 0 or neighbours.after.heads[visit.items[0]].slow > _WELL_KNOWN:
        return
    count = draw_shortlist(board, first_new, as_int(_SECOND_HAND_ROWS))
    total = np.float32(0.1)
    for index in range(count):
        total += board.rough[board.shortlist[index]]
    for index in range(count):
        place = board.shortlist[index]
        item, cause = as_int(board.items[place]), as_int(board.causes[place])
        weight = board.rough[place] / total
        offer_row(board, neighbours.after, item, now, channel, weight, np.float32(0.3), reason, cause)
        offer_row(board, neighbours.before, item, now, channel, weight, np.float32(0.3), reason, cause)
