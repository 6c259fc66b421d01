"""An example is a shortlist with its features. It is pending until the visitor's next click labels it."""

from typing import NamedTuple
from zlib import crc32

import numpy as np

from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import Array, inline, record, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.ranker.features import CONTEXT, CONTEXT_COUNT, FEATURE_COUNT, FEATURES
from nextclick_models.signals.embeddings import CONTEXT_ITEMS, WIDTH

# Features that are zero for every candidate are left out of `used`, and cost the ranker nothing.
EXAMPLE = record(
    features=("f4", (FEATURE_COUNT, SHORTLIST)),
    context=("f4", CONTEXT_COUNT),
    items=("u4", SHORTLIST),
    session_vector=("f4", (1, WIDTH)),
    recent_items=("u4", CONTEXT_ITEMS),
    recent_weights=("f4", CONTEXT_ITEMS),
    used=("u1", FEATURE_COUNT),
    used_count="u1",
    size="u1",
    recent_count="u1",
    owner="u4",  # the visitor's slot, or 0 once labelled
)
SCRATCH = _PENDING = 8192


class PendingExamples(NamedTuple):
    examples: Array

    @classmethod
    def empty(cls) -> "PendingExamples":
        return cls(np.zeros(_PENDING + 1, EXAMPLE))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        """Examples hold features by position. Under this name, another table of features passes them over."""
        return {f"{crc32(' '.join([*FEATURES, *CONTEXT]).encode()):08x}": self.examples[:SCRATCH]}

    def sweep(self, expired: Expired) -> None:
        if expired.items.any():
            self.examples["owner"] = 0

    def erase(self, key: str, slot: int) -> None:
        if slot:
            zero(self.examples, np.flatnonzero(self.examples["owner"] == slot))

    def keep_only(self, open_slots: list[int]) -> None:
        """Only an open session can still label its example. The others would be most of a small snapshot."""
        owners = self.examples["owner"]
        awaited = (owners > 0) & np.isin(owners, open_slots)
        zero(self.examples, np.flatnonzero((self.examples["size"] > 0) & ~awaited))


@inline
def pending_slot(slot: int, after_search: bool) -> int:
    """Visitors share these, which bounds the memory. When two meet, the older example is dropped unused."""
    return (slot + after_search * (_PENDING // 2)) % _PENDING
