"""Where sources pool their evidence for one list, and the shortlist is drawn.

A candidate keeps the reason of the first source that put it up, so the most telling sources go first.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.candidates import SHORTLIST
from nextclick_models.compiled import ONE, ZERO, Array, Float, as_int, inline, inner
from nextclick_models.rows import Rows, decays

# Channels of evidence. Each has two columns: the shares of the slow and of the fast counts.
AFTER, BEFORE, EARLIER_AFTER, EARLIER_BEFORE, SECOND_HAND = range(0, 10, 2)
QUERY_CLICKS, TERM_CLICKS, STEM_CLICKS, PAST_SEARCHES = range(10, 18, 2)
SHELF = 18
COLUMNS = 20

_PLACES = 4096  # more than all sources together can put up
_BUCKETS = 256


class Board(NamedTuple):
    size: Array  # one past the last place in use; place 0 stands for "not on the board"
    places: Array  # by item
    items: Array
    rough: Array  # a quick score that decides the shortlist
    evidence: Array
    reasons: Array
    causes: Array
    scratch: Array
    shortlist: Array  # of places

    @classmethod
    def empty(cls, max_items: int) -> "Board":
        return cls(
            np.ones(1, np.intp),
            np.zeros(max_items, np.uint16),
            np.zeros(_PLACES, np.uint32),
            np.zeros(_PLACES, np.float32),
            np.zeros((_PLACES, COLUMNS), np.float32),
            np.zeros(_PLACES, np.uint32),
            np.zeros(_PLACES, np.uint32),
            np.zeros(_BUCKETS, np.uint16),
            np.zeros(SHORTLIST + 1, np.uint32),
        )


@inline
def offer(board: Board, item: int, rough: Float, reason: int, cause: int) -> int:
    place = board.places[item]
    if place == 0:
        place = board.size[0]
        board.size[0] += 1
        board.places[item], board.items[place] = place, item
        board.reasons[place], board.causes[place] = reason, cause
    board.rough[place] += np.float32(rough)
    return int(place)


@inline
def offer_row(
    board: Board,
    rows: Rows,
    row: int,
    now: float,
    channel: int,
    weight: Float,
    rough: Float,
    reason: int,
    cause: int,
) -> None:
    """Adds each item's share of a row. One phantom count keeps a thin row from looking certain."""
    head, cells = rows.heads[row], rows.cells[row]
    slow_left, fast_left = decays(now - head.epoch)
    slow_share = weight * slow_left / (head.slow * slow_left + ONE)
    fast_share = weight * fast_left / (head.fast * fast_left + ONE)
    first = size = np.uintp(board.size[0])
    column = np.uintp(channel)
    # Two loops, so that looking up one item never waits on the stores for another.
    for index in range(head.size):
        # No branch on whether the item is new: the processor would guess wrong half the time.
        known = np.uintp(board.places[cells[index].item])
        board.scratch[index] = known | (size & (np.uintp(known != 0) - np.uintp(1)))
        size += np.uintp(known == 0)
    for index in range(head.size):
        place, item = board.scratch[index], cells[index].item
        slow, fast = cells[index].slow * slow_share, cells[index].fast * fast_share
        evidence = board.evidence[place]
        slow_sum, fast_sum = evidence[column] + slow, evidence[column + np.uintp(1)] + fast
        board.rough[place] += rough * (slow + fast)
        evidence[column], evidence[column + np.uintp(1)] = slow_sum, fast_sum
        board.places[item], board.items[place] = place, item
    for new in range(first, size):
        board.reasons[new], board.causes[new] = reason, cause
    board.size[0] = size


@inline
def _bucket(rough: Float) -> int:
    """Eight buckets to each doubling, from 2**-26 up."""
    return int(min(max(as_int(np.float32(rough).view(np.int32) >> 20) - (101 << 3), 0), _BUCKETS - 1))


@inline
def draw_shortlist(board: Board, first: int, wanted: int) -> int:
    """Picks the places from `first` on with the best positive rough scores, without sorting them."""
    buckets, size = board.scratch, board.size[0]
    for bucket in range(len(buckets)):
        buckets[bucket] = 0
    for place in range(np.uintp(first), np.uintp(size)):
        buckets[np.uintp(_bucket(board.rough[place]))] += 1
    lowest, above = _BUCKETS - 1, 0
    while lowest > 1 and above + buckets[lowest] < wanted:
        above += buckets[lowest]
        lowest -= 1
    count, ties = 0, wanted - above
    for place in range(np.uintp(first), np.uintp(size)):
        bucket = _bucket(board.rough[place])
        board.shortlist[np.uintp(count)] = place
        tied = (bucket == lowest) & (ties > 0)
        count += (bucket > lowest) | tied
        ties -= tied
    return count


@inner
def clear(board: Board) -> None:
    size = board.size[0]
    for place in range(size):
        board.places[board.items[place]] = 0
    for place in range(size):
        board.rough[place] = ZERO
    evidence = board.evidence.flat
    for index in range(size * COLUMNS):
        evidence[index] = ZERO
    board.size[0] = 1
