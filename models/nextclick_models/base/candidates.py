"""What sources propose, and why."""

import numpy as np

from nextclick_models.base.compiled import Array, Float, inline, record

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
    GIVEN,
    BOUGHT_TOGETHER,
    BOUGHT_BEFORE,
    BOUGHT_OFTEN,
    WANTED_LATER,
) = range(15)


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


@inline
def keep_best(row: Array, size: int, item: int, score: Float, cause: int) -> int:
    """Keeps a row in order of score, with each item once. Returns its new size."""
    if size == len(row) and score <= row[size - 1].score:
        return size
    place = 0
    while place < size and row[place].item != item:
        place += 1
    if place == size:
        size = min(size + 1, len(row))
        place = size - 1
    elif score <= row[place].score:
        return size
    while place and row[place - 1].score < score:
        row[place] = row[place - 1]
        place -= 1
    put(row, place, item, score, 0, cause)
    return size
