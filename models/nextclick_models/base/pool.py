"""Where sources pool their evidence for one list, and the shortlist is drawn.

A candidate keeps the reason of the first source that proposed it, so the most telling sources go first.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO, as_int
from nextclick_models.base.candidates import SHORTLIST, end, put
from nextclick_models.base.compiled import Array, Float, inline, inner
from nextclick_models.base.rows import Rows, decays
from nextclick_models.base.simd import aligned_zeros
from nextclick_models.base.specs import ListSpecs, is_eligible

# Channels of evidence. Each has two columns: the shares of the slow and of the fast counts.
AFTER, BEFORE, EARLIER_AFTER, EARLIER_BEFORE, SECOND_ORDER = range(0, 10, 2)
QUERY_CLICKS, TERM_CLICKS, STEM_CLICKS, PAST_SEARCHES = range(10, 18, 2)
POSTINGS, NEXT_VISIT, DIRECTLY_AFTER = 18, 20, 22
# Further evidence, one column each. The last two are places from 1: among the purchases, and as given.
LIKE_LAST, LIKE_OTHERS, ORDER_COSINES, ORDER_BEST, ORDER_VOTES, ORDER_SPREAD, BOUGHT_AT, GIVEN_AT = range(
    24, 32
)
COLUMNS = 32

POOL_SIZE = 4096  # more than all sources together can propose
_BUCKETS = 256


class CandidatePool(NamedTuple):
    size: Array  # one past the last place in use; place 0 stands for "not in the pool"
    places: Array  # by item
    items: Array
    prescore: Array  # a quick sum that decides the shortlist
    evidence: Array
    reasons: Array
    causes: Array
    scratch: Array
    shortlist: Array  # of places

    @classmethod
    def empty(cls, max_items: int) -> "CandidatePool":
        return cls(
            np.ones(1, np.intp),
            np.zeros(max_items, np.uint16),
            np.zeros(POOL_SIZE, np.uint32),
            np.zeros(POOL_SIZE, np.float32),
            aligned_zeros((POOL_SIZE, COLUMNS), np.float32),
            np.zeros(POOL_SIZE, np.uint32),
            np.zeros(POOL_SIZE, np.uint32),
            np.zeros(_BUCKETS, np.uint16),
            np.zeros(SHORTLIST + 1, np.uint32),
        )


@inline
def offer(pool: CandidatePool, item: int, prescore: Float, reason: int, cause: int) -> int:
    place = pool.places[item]
    if place == 0:
        place = pool.size[0]
        pool.size[0] += 1
        pool.places[item], pool.items[place] = place, item
        pool.reasons[place], pool.causes[place] = reason, cause
    pool.prescore[place] += np.float32(prescore)
    return int(place)


@inline
def offer_row(
    pool: CandidatePool,
    rows: Rows,
    row: int,
    now: float,
    channel: int,
    weight: Float,
    prescore: Float,
    reason: int,
    cause: int,
) -> None:
    """Adds each item's share of a row. One pseudo-count keeps a thin row from looking certain."""
    head, cells = rows.heads[row], rows.cells[row]
    slow_left, fast_left = decays(now - head.epoch)
    slow_share = weight * slow_left / (head.slow * slow_left + ONE)
    fast_share = weight * fast_left / (head.fast * fast_left + ONE)
    first = size = np.uintp(pool.size[0])
    column = np.uintp(channel)
    # Two loops, so that looking up one item never waits on the stores for another.
    for index in range(head.size):
        # No branch on whether the item is new: the processor would guess wrong half the time.
        known = np.uintp(pool.places[cells[index].item])
        pool.scratch[index] = known | (size & (np.uintp(known != 0) - np.uintp(1)))
        size += np.uintp(known == 0)
    for index in range(head.size):
        place, item = pool.scratch[index], cells[index].item
        slow, fast = cells[index].slow * slow_share, cells[index].fast * fast_share
        evidence = pool.evidence[place]
        slow_sum, fast_sum = evidence[column] + slow, evidence[column + np.uintp(1)] + fast
        pool.prescore[place] += prescore * (slow + fast)
        evidence[column], evidence[column + np.uintp(1)] = slow_sum, fast_sum
        pool.places[item], pool.items[place] = place, item
    for new in range(first, size):
        pool.reasons[new], pool.causes[new] = reason, cause
    pool.size[0] = size


@inline
def _bucket(prescore: Float) -> int:
    """Eight buckets to each doubling, from 2**-26 up."""
    return int(min(max(as_int(np.float32(prescore).view(np.int32) >> 20) - (101 << 3), 0), _BUCKETS - 1))


@inline
def draw_shortlist(pool: CandidatePool, first: int, wanted: int) -> int:
    """Picks the places from `first` on with the best positive prescores, without sorting them."""
    buckets, size = pool.scratch, pool.size[0]
    for bucket in range(len(buckets)):
        buckets[bucket] = 0
    for place in range(np.uintp(first), np.uintp(size)):
        buckets[np.uintp(_bucket(pool.prescore[place]))] += 1
    lowest, above = _BUCKETS - 1, 0
    while lowest > 1 and above + buckets[lowest] < wanted:
        above += buckets[lowest]
        lowest -= 1
    count, ties = 0, wanted - above
    for place in range(np.uintp(first), np.uintp(size)):
        bucket = _bucket(pool.prescore[place])
        pool.shortlist[np.uintp(count)] = place
        tied = (bucket == lowest) & (ties > 0)
        count += (bucket > lowest) | tied
        ties -= tied
    return count


@inner
def clear(pool: CandidatePool) -> None:
    size = pool.size[0]
    for place in range(size):
        pool.places[pool.items[place]] = 0
    for place in range(size):
        pool.prescore[place] = ZERO
    evidence = pool.evidence.flat
    for index in range(size * COLUMNS):
        evidence[index] = ZERO
    pool.size[0] = 1


class SourceInput(NamedTuple):
    """What a source's kernel is given: a batch, which of its steps want candidates, and an empty pool."""

    states: Array
    specs: ListSpecs
    wanted: Array
    pool: CandidatePool


@inner
def take_shortlist(given: SourceInput, index: int, row: Array) -> None:
    """Moves the best items that are eligible at a step into a row of candidates, and clears the pool."""
    states, specs, _, pool = given
    for place in range(1, pool.size[0]):
        if not is_eligible(specs, specs.rows[index], states[index].item, pool.items[place]):
            pool.prescore[place] = ZERO
    size = draw_shortlist(pool, as_int(1), as_int(SHORTLIST))
    for lane in range(size):
        place = pool.shortlist[lane]
        put(row, lane, pool.items[place], pool.prescore[place], pool.reasons[place], pool.causes[place])
    end(row, size)
    clear(pool)
