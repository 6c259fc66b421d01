"""What sources propose, why, and which items a list may hold."""

from typing import NamedTuple

import numpy as np

from nextclick_models.compiled import Array, Record, inline, record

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

CAPS = 4
BURIED = -1000.0  # as a gain
UNAVAILABLE = 1  # the lowest bit of an item's marks

# What is asked at one step. An item is eligible when its marks under `mask` equal `marks`, and it is
# neither the step's own item nor among the barred ones.
ASK = record(
    mask="u8",
    marks="u8",
    caps=("u1", CAPS),  # the most items of one class, for each row of classes; 0 for any number
    outputs="u1",
    top="u1",  # 0 where no list is wanted
    fill="u1",
    gains="u1",  # the row of gains
    strategy="u4",
    first_barred="u4",
    barred_count="u4",
    first_placement="u4",
    placement_count="u4",
)

# A claim on a position. Item 0 stands for the best candidate whose marks under `mask` equal `marks`.
# Of the claims that share a positive `turn`, only the first that fits is met.
PLACEMENT = record(mask="u8", marks="u8", item="u4", reason="u4", cause="u4", position="u2", turn="u2")


class Asks(NamedTuple):
    rows: Array
    barred: Array
    placements: Array
    # By item:
    marks: Array
    groups: Array  # 0 for none
    classes: Array  # CAPS rows; 0 for none
    gains: Array  # rows of log2(factor on the score)


@inline
def passes(asks: Asks, ask: Record, item: int) -> bool:
    return bool(asks.marks[item] & ask.mask == ask.marks)


@inline
def is_buried(asks: Asks, ask: Record, item: int) -> bool:
    return bool(ask.gains and asks.gains[ask.gains, item] < BURIED / 2)


@inline
def is_eligible(asks: Asks, ask: Record, viewed: int, item: int) -> bool:
    for place in range(ask.first_barred, ask.first_barred + ask.barred_count):
        if asks.barred[place] == item:
            return False
    return item != viewed and passes(asks, ask, item)


@inline
def fits(asks: Asks, ask: Record, chosen: Array, size: int, item: int) -> bool:
    """Whether a list that holds the first `size` of `chosen` may take this item too."""
    group = asks.groups[item]
    for place in range(size):
        other = chosen[place].item
        if other == item or (group != 0 and asks.groups[other] == group):
            return False
    for cap in range(CAPS):
        if ask.caps[cap] and asks.classes[cap, item]:
            alike = 0
            for place in range(size):
                alike += asks.classes[cap, chosen[place].item] == asks.classes[cap, item]
            if alike >= ask.caps[cap]:
                return False
    return True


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
