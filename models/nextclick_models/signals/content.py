"""What the catalog says of items. Attribute values and title words arrive as codes, which search terms share.

A posting list holds a code's most clicked items. Codes share lists by hash, so a reader checks each item.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base.arithmetic import ONE, as_int
from nextclick_models.base.candidates import MATCHES_SEARCH, SIMILAR
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, kernel, record, zero
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.rows import Rows, add, decays
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.simd import holds
from nextclick_models.base.steps import COUNTS, EARLIER

ATTRIBUTES = 8  # each has its own place among an item's codes; title words and further values follow
CODES = 16  # as many as `holds` reads
POSTING_LISTS = 1 << 16
_NEARLY_ALL = 0.9  # a code that so many items have is no likeness
_UNCLICKED = np.float32(0.25)

FACTS = record(codes=("u4", CODES), log_price="f4", kind="u4", listed="u1", described="u1")


class Content(NamedTuple):
    facts: Array  # by item
    posting_lists: Rows
    code_counts: Array  # by posting list: the items that have its code; last, all that have any

    @classmethod
    def empty(cls, max_items: int) -> "Content":
        return cls(
            np.zeros(max_items, FACTS), Rows.empty(POSTING_LISTS, 16), np.zeros(POSTING_LISTS + 1, np.int32)
        )

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return self.posting_lists.arrays("posting_lists") | {
            "facts": self.facts[: used.items],
            "code_counts": self.code_counts,
        }

    def sweep(self, expired: Expired) -> None:
        zero(self.facts, np.flatnonzero(expired.items))
        self.posting_lists.sweep(expired.items)

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inline
def has_code(facts: Record, code: int) -> bool:
    return bool(holds(facts.codes, code))


@inner
def _count_codes(content: Content, item: int, change: int) -> None:
    if content.facts[item].listed and content.facts[item].described:
        content.code_counts[-1] += change
        for code in content.facts[item].codes:
            content.code_counts[code % POSTING_LISTS] += change * (code != 0)


@kernel
def index_items(
    content: Content, items: Array, facts: Array, products: Array, firsts: Array, now: float
) -> None:
    """Stores each item's facts. `firsts` says which items their products take after."""
    for index, item in enumerate(items):
        _count_codes(content, item, as_int(-1))
        content.facts[item] = facts[index]
        _count_codes(content, item, as_int(1))
        if firsts[index]:
            content.facts[products[index]] = facts[index]
            content.facts[products[index]].listed = False
        _post(content.posting_lists, content.facts, as_int(products[index]), now)


@inner
def _post(posting_lists: Rows, facts: Array, item: int, now: float) -> None:
    """Gives a catalog item the free places in its posting lists, so that it is found before any click."""
    for code in facts[item].codes:
        posting_list = as_int(code % POSTING_LISTS)
        size = posting_lists.heads[posting_list].size
        wanted = code != 0 and size < posting_lists.cells.shape[1]
        for place in range(size if wanted else 0):
            wanted &= posting_lists.cells[posting_list, place].item != item
        if wanted:
            add(posting_lists, posting_list, item, _UNCLICKED, now)


@inner
def learn(content: Content, state: Record) -> None:
    if state.flags & COUNTS and content.facts[state.item].described:
        for code in content.facts[state.item].codes:
            if code:
                add(content.posting_lists, as_int(code % POSTING_LISTS), state.item, ONE, state.counted_at)


@inline
def _offer_posting_list(
    content: Content, pool: CandidatePool, code: int, now: float, prescore: Float, reason: int, cause: int
) -> None:
    head, cells = (
        content.posting_lists.heads[code % POSTING_LISTS],
        content.posting_lists.cells[code % POSTING_LISTS],
    )
    left = decays(now - head.epoch)[0]
    total = head.slow * left + ONE
    for index in range(head.size):
        cell = cells[index]
        if has_code(content.facts[cell.item], code):
            share = max(cell.slow * left, _UNCLICKED) / total  # being in the catalog does not fade
            place = offer(pool, cell.item, prescore * share, reason, cause)
            pool.evidence[place, pools.POSTINGS] += share


@inner
def propose(content: Content, state: Record, pool: CandidatePool) -> None:
    """Items that match the latest search, and items that share a code with the latest item."""
    for term in range(state.term_count):
        if state.kinds[term] != EARLIER and state.codes[term]:
            _offer_posting_list(
                content, pool, state.codes[term], state.now, ONE, as_int(MATCHES_SEARCH), as_int(0)
            )
    if state.current and content.facts[state.items[0]].described:
        item = as_int(state.items[0])
        for code in content.facts[item].codes:
            if code and content.code_counts[code % POSTING_LISTS] < _NEARLY_ALL * content.code_counts[-1]:
                _offer_posting_list(content, pool, code, state.now, np.float32(0.1), as_int(SIMILAR), item)
