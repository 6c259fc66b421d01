"""What sources propose, and why."""

import numpy as np

from nextclick_models.base.compiled import Array, inline, record

SHORTLIST = 48

# A row of candidates ends at the first item 0. `cause` is the item or keyword that the reason names.
CANDIDATE = record(item="u4", score="f4", reason="u4", cause="u4")

# The reasons of the built-in sources.
(
    VIEWED,
    VIEWED_ON_EARLIER_VISIT,
    VIEWED_TOGETHER,
    RELATED,
    CHOSEN_AFTER_SEARCH,
    RELATED_TO_SEARCH,
    SIMILAR,
    MATCHES_SEARCH,
    POPULAR,
    IN_CATALOG,
) = range(10)


@inline
def put(row: Array, place: int, item: int, score: float, reason: int, cause: int) -> None:
    row[place].item, row[place].score, row[place].reason, row[place].cause = item, score, reason, cause


@inline
def end(row: Array, size: int) -> None:
    if size < len(row):
        row[size].item = 0


def empty_rows(count: int, width: int = SHORTLIST) -> Array:
    rows = np.empty((count, width), CANDIDATE)
    rows["item"][:, 0] = 0
    return rows
