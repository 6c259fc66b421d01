"""Which items a list may hold."""

from typing import NamedTuple

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, Record, inline, record

CAPS = 4
BURIED = -1000.0  # as a log boost
UNAVAILABLE, HAS_ROW = 1, 2  # the lowest of an item's filter bits

# The list wanted at one step. An item is eligible when its filter bits under `mask` equal `filter_bits`, and
# its product is neither the step's own nor among the barred ones.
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
    products: Array  # the number that stands for its group, or 0
    next_variant: Array  # from a product through its variants, then 0
    classes: Array  # CAPS rows; 0 for none
    log_boosts: Array  # rows of log2(factor on the score)


@inline
def variant_of(specs: ListSpecs, item: int, mask: int, filter_bits: int) -> int:
    """The item, or of a product its first variant, that has these bits; or else 0."""
    found = as_int(item)
    if specs.products[item] != item:
        return found if specs.filter_bits[item] & mask == filter_bits else 0
    found = as_int(specs.next_variant[item])
    while found and specs.filter_bits[found] & mask != filter_bits:
        found = as_int(specs.next_variant[found])
    return found


@inline
def shown_as(specs: ListSpecs, spec: Record, item: int) -> int:
    return variant_of(specs, item, spec.mask, spec.filter_bits)


@inline
def product_of(specs: ListSpecs, item: int) -> int:
    return as_int(specs.products[item]) or as_int(item)


@inline
def passes(specs: ListSpecs, spec: Record, item: int) -> bool:
    return shown_as(specs, spec, item) != 0


@inline
def is_buried(specs: ListSpecs, spec: Record, item: int) -> bool:
    return bool(
        spec.log_boosts and specs.log_boosts[spec.log_boosts, shown_as(specs, spec, item)] < BURIED / 2
    )


@inline
def is_eligible(specs: ListSpecs, spec: Record, viewed: int, item: int) -> bool:
    product = product_of(specs, item)
    for place in range(spec.first_barred, spec.first_barred + spec.barred_count):
        if specs.barred[place] == product:
            return False
    return product != viewed and passes(specs, spec, item)


@inline
def fits(specs: ListSpecs, spec: Record, chosen: Array, size: int, item: int) -> bool:
    """Whether a list that holds the first `size` of `chosen` may take this item too."""
    product = product_of(specs, item)
    for place in range(size):
        if product_of(specs, chosen[place].item) == product:
            return False
    for cap in range(CAPS):
        own = specs.classes[cap, shown_as(specs, spec, item)] if spec.caps[cap] else 0
        if own:
            alike = 0
            for place in range(size):
                alike += specs.classes[cap, shown_as(specs, spec, chosen[place].item)] == own
            if alike >= spec.caps[cap]:
                return False
    return True
