"""What sources propose, why, and which items a list may hold."""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.compiled import Array, Record, inline, record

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
BURIED = -1000.0  # as a log boost
UNAVAILABLE = 1  # the lowest bit of an item's filter bits

# The list wanted at one step. An item is eligible when its filter bits under `mask` equal `filter_bits`, and
# it is neither the step's own item nor among the barred ones.
LIST_SPEC = record(
    mask="u8",
    filter_bits="u8",
    caps=("u1", CAPS),  # the most items of one class, for each row of classes; 0 for any number
    outputs="u1",
    top="u1",  # 0 where no list is wanted
    fill="u1",
    log_boosts="u1",  # the row of `ListSpecs.log_boosts`
    strategy="u4",
    first_barred="u4",
    barred_count="u4",
    first_placement="u4",
    placement_count="u4",
)

# An item that a rule wants at a position. Item 0 stands for the best candidate with these filter bits.
# Placements that share a positive `choice` are alternatives: only the first that fits is made.
PLACEMENT = record(
    mask="u8", filter_bits="u8", item="u4", reason="u4", cause="u4", position="u2", choice="u2"
)


class ListSpecs(NamedTuple):
    rows: Array
    barred: Array
    placements: Array
    # By item:
    filter_bits: Array
    groups: Array  # 0 for none
    classes: Array  # CAPS rows; 0 for none
    log_boosts: Array  # rows of log2(factor on the score)


@inline
def passes(specs: ListSpecs, spec: Record, item: int) -> bool:
    return bool(specs.filter_bits[item] & spec.mask == spec.filter_bits)


@inline
def is_buried(specs: ListSpecs, spec: Record, item: int) -> bool:
    return bool(spec.log_boosts and specs.log_boosts[spec.log_boosts, item] < BURIED / 2)


@inline
def is_eligible(specs: ListSpecs, spec: Record, viewed: int, item: int) -> bool:
    for place in range(spec.first_barred, spec.first_barred + spec.barred_count):
        if specs.barred[place] == item:
            return False
    return item != viewed and passes(specs, spec, item)


@inline
def fits(specs: ListSpecs, spec: Record, chosen: Array, size: int, item: int) -> bool:
    """Whether a list that holds the first `size` of `chosen` may take this item too."""
    group = specs.groups[item]
    for place in range(size):
        other = chosen[place].item
        if other == item or (group != 0 and specs.groups[other] == group):
            return False
    for cap in range(CAPS):
        if spec.caps[cap] and specs.classes[cap, item]:
            alike = 0
            for place in range(size):
                alike += specs.classes[cap, chosen[place].item] == specs.classes[cap, item]
            if alike >= spec.caps[cap]:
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
