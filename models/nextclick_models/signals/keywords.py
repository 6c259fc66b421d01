"""Item–keyword counts: each click adds one to the keywords of the search before it."""

from typing import NamedTuple

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base.arithmetic import ONE, as_int
from nextclick_models.base.candidates import CHOSEN_AFTER_SEARCH, RELATED_TO_SEARCH
from nextclick_models.base.compiled import Array, Record, inline, inner, zero
from nextclick_models.base.pool import CandidatePool, offer, offer_row
from nextclick_models.base.rows import Rows, add, decays
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import COUNTS_FOR_SEARCH, EARLIER, EQUAL_FACET, QUERY, SEARCH, STEM, TEACHES

MAX_KEYWORDS = 250_000


class Keywords(NamedTuple):
    """All by keyword."""

    counts: Rows
    used_at: Array
    typed_by: Array  # a hash of the one person who has used it, or 0 once another has

    @classmethod
    def empty(cls) -> "Keywords":
        return cls(Rows.empty(MAX_KEYWORDS, 32), np.zeros(MAX_KEYWORDS), np.zeros(MAX_KEYWORDS, np.uint64))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        others = {"used_at": self.used_at[: used.keywords], "typed_by": self.typed_by[: used.keywords]}
        return self.counts.arrays("counts", used.keywords) | others

    def sweep(self, expired: Expired) -> None:
        self.counts.sweep(expired.items, expired.keywords)
        zero(self.used_at, np.flatnonzero(expired.keywords))

    def erase(self, key: str, slot: int) -> None:
        """The engine forgets what only they typed, as it holds the words."""


@inner
def learn(keywords: Keywords, state: Record) -> None:
    counts, used_at = keywords.counts, keywords.used_at
    if state.flags & SEARCH and state.flags & TEACHES:
        for keyword in state.keywords[: state.term_count]:
            used_at[keyword] = max(used_at[keyword], state.time)
    if state.flags & COUNTS_FOR_SEARCH:
        for term in range(state.term_count):
            if state.kinds[term] > EQUAL_FACET and state.keywords[term]:
                add(counts, as_int(state.keywords[term]), state.item, ONE, state.counted_at)


@inline
def _in_own_words(state: Record, term: int) -> int:
    """The keyword that a reason may quote, or 0. An equal facet's name is what someone else sent."""
    kind = state.kinds[term]
    return 0 if kind == STEM else as_int(state.keywords[0 if kind == EQUAL_FACET else as_int(term)])


@inner
def propose(counts: Rows, state: Record, pool: CandidatePool) -> None:
    """Evidence for the ranker: each item's share of each keyword's clicks."""
    for term in range(state.term_count):
        keyword, kind = as_int(state.keywords[term]), state.kinds[term]
        channel, weight = pools.TERM_CLICKS, np.float32(0.5)
        if kind == QUERY:
            channel, weight = pools.QUERY_CLICKS, ONE
        elif kind == EARLIER:
            channel, weight = pools.PAST_SEARCHES, state.weights[term]
        elif kind == STEM:
            channel = pools.STEM_CLICKS
        cause = _in_own_words(state, term)
        reason = CHOSEN_AFTER_SEARCH if cause else RELATED_TO_SEARCH
        offer_row(pool, counts, keyword, state.now, channel, weight, ONE, reason, cause)


@inner
def propose_by_profile(counts: Rows, state: Record, pool: CandidatePool) -> None:
    """Ranks by the summed profile weights of the keywords that list an item, then by count."""
    for term in range(state.term_count):
        if state.weights[term] > 0:
            keyword, cause = state.keywords[term], _in_own_words(state, term)
            reason = CHOSEN_AFTER_SEARCH if cause else RELATED_TO_SEARCH
            head, cells = counts.heads[keyword], counts.cells[keyword]
            left = decays(state.now - head.epoch)[0]
            for place in range(head.size):
                tie_break = 1e-4 * np.log1p(cells[place].slow * left)
                offer(pool, cells[place].item, state.weights[term] + tie_break, reason, cause)
