"""Which items a list may hold."""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ZERO, as_int
from nextclick_models.base.attributes import NO_KEY, SortedEntries, is_within, key_within, positive_number
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, kernel, record

CAPS = 4
BURIED, BLOCKED = -1e6, -1e20  # as log boosts
UNAVAILABLE, HAS_ROW = 1, 2  # an item's filter bits
ITEM_NUMBER = 0  # as the attribute of a condition

# The list wanted at one step. An item is eligible when its filter bits under `mask` equal `filter_bits`, it
# meets the conditions, no adjustment blocks it, and its product is neither the step's own nor barred.
LIST_SPEC = record(
    mask="u1",
    filter_bits="u1",
    outputs="u1",
    fill="u1",
    as_given="u1",  # the caller chose the items, so variants may stand together
    caps=("u1", CAPS),  # the most items that share a value of each of `capped`; 0 for any number
    capped=("u4", CAPS),
    strategy="u4",
    rule_set="u4",  # names the adjustments that many lists share, or 0 if there are none
    first_shared="u4",
    shared_count="u4",
    top="u4",  # 0 where no list is wanted
    first_condition="u4",
    condition_count="u4",
    first_adjustment="u4",  # those that depend on this list's page or time
    adjustment_count="u4",
    first_barred="u4",
    barred_count="u4",
    first_placement="u4",
    placement_count="u4",
    turn="u4",  # drawn for each list
)

# An item meets it if it has a key of the attribute in one of the ranges or, if negated, has none.
CONDITION = record(attribute="u4", negated="u4", first_range="u4", range_count="u4")
# A boost, bury or block of the items that meet some conditions. With `by`, for each doubling of that number.
ADJUSTMENT = record(first_condition="u4", condition_count="u4", by="u4", log_boost="f4")
# What the shared adjustments last gave for an item.
VERDICT = record(rule_set="u4", log_boost="f4")

# An item that a rule wants at a position. Item 0 stands for one that meets the conditions: the best candidate
# if `personal`, or else the first, counted from the list's `turn` if it `rotates`.
# Of placements with one positive `choice`, one is made.
PLACEMENT = record(
    item="u4",
    first_condition="u4",
    condition_count="u4",
    personal="u4",
    rotates="u4",
    reason="u4",
    cause="u4",
    position="u2",
    choice="u2",
)


class FilterTables(NamedTuple):
    conditions: Array
    ranges: Array  # rows of a lowest and a highest key
    adjustments: Array
    values: Array
    # By item:
    spans: Array
    verdicts: Array


class ListSpecs(NamedTuple):
    rows: Array
    barred: Array
    placements: Array
    filters: FilterTables
    entries: SortedEntries
    scratch: Array  # for `scopes`
    # By item:
    filter_bits: Array  # only as many as there are items
    products: Array  # the number that stands for its group, or 0
    next_variant: Array  # from a product through its variants, then 0


@inner
def meets(filters: FilterTables, first: int, count: int, item: int) -> bool:
    conditions, ranges, _, values, spans, _ = filters
    for place in range(first, first + count):
        test = conditions[place]
        if test.attribute == ITEM_NUMBER:
            found = is_within(ranges, test.first_range, test.range_count, item)
        else:
            key = key_within(spans, values, item, test.attribute, ranges, test.first_range, test.range_count)
            found = key != NO_KEY
        if found == (test.negated != 0):
            return False
    return True


@inner
def _adjusted(filters: FilterTables, first: int, count: int, item: int) -> Float:
    total = ZERO
    for place in range(first, first + count):
        rule = filters.adjustments[place]
        if meets(filters, as_int(rule.first_condition), as_int(rule.condition_count), item):
            times = (
                np.log2(1 + positive_number(filters.spans, filters.values, item, rule.by)) if rule.by else 1
            )
            total += np.float32(times * rule.log_boost)
    return total


@inner
def _log_boost(filters: FilterTables, spec: Record, item: int) -> Float:
    total = ZERO
    if spec.rule_set:
        verdict = filters.verdicts[item]
        if verdict.rule_set != spec.rule_set:
            verdict.log_boost = _adjusted(filters, as_int(spec.first_shared), as_int(spec.shared_count), item)
            verdict.rule_set = spec.rule_set
        total = verdict.log_boost
    if spec.adjustment_count:
        total += _adjusted(filters, as_int(spec.first_adjustment), as_int(spec.adjustment_count), item)
    return total


@inline
def is_adjusted(spec: Record) -> bool:
    return bool(spec.rule_set | spec.adjustment_count)


@inner
def _follows_rules(filters: FilterTables, spec: Record, item: int) -> bool:
    return meets(filters, as_int(spec.first_condition), as_int(spec.condition_count), item) and bool(
        not is_adjusted(spec) or _log_boost(filters, spec, item) > BLOCKED / 2
    )


@inline
def first_variant(specs: ListSpecs, item: int) -> int:
    """The item itself, unless it is a product."""
    return as_int(specs.next_variant[item]) if specs.products[item] == item else as_int(item)


@inline
def variant_after(specs: ListSpecs, item: int, variant: int) -> int:
    return as_int(0) if variant == item else as_int(specs.next_variant[variant])


@inline
def shown_as(specs: ListSpecs, spec: Record, item: int) -> int:
    """The item, or of a product its first variant, that passes; or else 0."""
    found, ruled = first_variant(specs, item), spec.condition_count != 0 or is_adjusted(spec)
    while found:
        listable = specs.filter_bits[found] & spec.mask == spec.filter_bits
        if listable and (not ruled or _follows_rules(specs.filters, spec, found)):
            break
        found = variant_after(specs, item, found)
    return found


@inline
def product_of(specs: ListSpecs, item: int) -> int:
    return as_int(specs.products[item]) or as_int(item)


@inline
def passes(specs: ListSpecs, spec: Record, item: int) -> bool:
    return shown_as(specs, spec, item) != 0


@inline
def log_boost(specs: ListSpecs, spec: Record, item: int) -> Float:
    """log2 of the factor on the item's score."""
    return _log_boost(specs.filters, spec, shown_as(specs, spec, item)) if is_adjusted(spec) else ZERO


@inline
def is_buried(specs: ListSpecs, spec: Record, item: int) -> bool:
    return bool(log_boost(specs, spec, item) < BURIED / 2)


@inline
def is_eligible(specs: ListSpecs, spec: Record, viewed: int, item: int) -> bool:
    product = product_of(specs, item)
    for place in range(spec.first_barred, spec.first_barred + spec.barred_count):
        if specs.barred[place] == product:
            return False
    return product != viewed and passes(specs, spec, item)


@kernel
def mark_eligible(specs: ListSpecs, index: int, viewed: int, items: Array, eligible: Array) -> None:
    for place, item in enumerate(items):
        eligible[place] = is_eligible(specs, specs.rows[index], viewed, item)


@inline
def _has_value(filters: FilterTables, item: int, value: Record) -> bool:
    start, found = as_int(filters.spans[item].first), False
    for other in filters.values[start : start + filters.spans[item].count]:
        found |= other.attribute == value.attribute and other.key == value.key
    return found


@inner
def _is_within_caps(specs: ListSpecs, spec: Record, chosen: Array, size: int, item: int) -> bool:
    span = specs.filters.spans[shown_as(specs, spec, item)]
    for value in specs.filters.values[span.first : span.first + span.count]:
        for cap in range(CAPS):
            if value.attribute == spec.capped[cap] and 0 < spec.caps[cap] <= size:
                alike = 0
                for place in range(size):
                    alike += _has_value(specs.filters, shown_as(specs, spec, chosen[place].item), value)
                if alike >= spec.caps[cap]:
                    return False
    return True


@inline
def fits(specs: ListSpecs, spec: Record, chosen: Array, size: int, item: int) -> bool:
    """Whether a list that holds the first `size` of `chosen` may take this item too."""
    product = product_of(specs, item)
    for place in range(size):
        other = chosen[place].item
        if other == item or (not spec.as_given and product_of(specs, other) == product):
            return False
    return spec.caps[0] == 0 or _is_within_caps(specs, spec, chosen, size, as_int(item))
