"""From scored candidates to the list that is shown."""

import numpy as np

from nextclick_models.base.arithmetic import ZERO, as_int, exp2
from nextclick_models.base.candidates import MATCHES_SEARCH, put
from nextclick_models.base.compiled import Array, Float, Record, batch_kernel, inner
from nextclick_models.base.scopes import open_scope, read_chunk
from nextclick_models.base.specs import (
    BURIED,
    ListSpecs,
    first_variant,
    fits,
    is_buried,
    is_eligible,
    log_boost,
    meets,
    shown_as,
    variant_after,
)

_TAKEN: Float = np.float32(-3e38)
_MEMBERS_TRIED = 8192
_HIGHEST_SCORE = 2.0**42  # so that its millionths fit an integer


@inner
def _may_place(
    specs: ListSpecs, spec: Record, viewed: int, placement: Record, chosen: Array, size: int, item: int
) -> bool:
    return (
        meets(specs.filters, as_int(placement.first_condition), as_int(placement.condition_count), item)
        and is_eligible(specs, spec, viewed, item)
        and fits(specs, spec, chosen, size, item)
    )


@inner
def _member(
    specs: ListSpecs, spec: Record, viewed: int, placement: Record, offered: Array, chosen: Array, size: int
) -> int:
    """The item that takes a placement, or 0."""
    found, best = as_int(placement.item), _TAKEN
    if found:
        return found if _may_place(specs, spec, viewed, placement, chosen, size, found) else 0
    for candidate in offered[: len(offered) if placement.personal else 0]:
        item = first_variant(specs, candidate.item)
        while item and candidate.score > best:
            if _may_place(specs, spec, viewed, placement, chosen, size, item):
                found, best = item, candidate.score
            item = variant_after(specs, candidate.item, item)
    if found:
        return found
    scope = open_scope(specs, spec, as_int(placement.first_condition), as_int(placement.condition_count))
    tried = 0
    while tried < min(scope, _MEMBERS_TRIED):
        for item in specs.scratch[
            : read_chunk(specs, (as_int(spec.turn) * placement.rotates + tried) % scope, scope)
        ]:
            is_product = specs.products[item] == item
            if not is_product and _may_place(specs, spec, viewed, placement, chosen, size, item):
                return as_int(item)
            tried += 1
    return 0


@inner
def _place(specs: ListSpecs, spec: Record, viewed: int, offered: Array, chosen: Array) -> int:
    """Puts the placed items at the front of `chosen`, each with its position as its score."""
    size, made_choice = as_int(0), 0
    for placement in specs.placements[spec.first_placement : spec.first_placement + spec.placement_count]:
        if (
            placement.position >= spec.top
            or size == spec.top
            or (placement.choice and placement.choice == made_choice)
        ):
            continue
        item = _member(specs, spec, as_int(viewed), placement, offered, chosen, size)
        if item:
            put(chosen, size, item, placement.position, placement.reason, placement.cause)
            size, made_choice = size + 1, placement.choice
    return int(size)


@inner
def _move_into_position(chosen: Array, placed: int, size: int) -> None:
    """Placements come in order of position. Each takes the next item's score, so scores still fall."""
    limit = size - 1
    for index in range(placed - 1, -1, -1):
        item, reason, cause = chosen[index].item, chosen[index].reason, chosen[index].cause
        position = max(min(as_int(chosen[index].score), limit), index)
        for place in range(index, position):
            chosen[place] = chosen[place + 1]
        put(
            chosen, position, item, chosen[position + 1].score if position + 1 < size else ZERO, reason, cause
        )
        limit = position - 1


@batch_kernel
def arrange(
    states: Array,
    specs: ListSpecs,
    wanted: Array,
    candidates: Array,
    popular: Array,
    scores: Array,
    lists: Array,
) -> None:
    """Placed items, the best candidates that fit, popular items, then buried ones. `scores` is scratch."""
    for index in range(len(states)):
        spec, offered, chosen, viewed = specs.rows[index], candidates[index], lists[index], states[index].item
        if not wanted[index]:
            continue
        count = as_int(0)
        while count < len(offered) and offered[count].item:
            scores[count], boost = offered[count].score, log_boost(specs, spec, offered[count].item)
            if boost != 0:
                scores[count] = -1 - count if boost < BURIED / 2 else scores[count] * exp2(boost)
            count += 1
        placed = size = _place(specs, spec, viewed, offered[:count], chosen)
        for buried in (False, True):
            while size < spec.top:
                best, highest = 0, _TAKEN
                for place in range(count):
                    if scores[place] > highest:
                        best, highest = place, scores[place]
                if highest == _TAKEN or (highest < 0 and not buried):
                    break
                scores[best] = _TAKEN
                item = offered[best].item
                if is_eligible(specs, spec, viewed, item) and fits(specs, spec, chosen, size, item):
                    put(chosen, size, item, max(highest, ZERO), offered[best].reason, offered[best].cause)
                    size += 1
            for spare in popular[index]:
                if size == spec.top or spare.item == 0 or not spec.fill:
                    break
                if (buried or not is_buried(specs, spec, spare.item)) and fits(
                    specs, spec, chosen, size, spare.item
                ):
                    put(chosen, size, spare.item, ZERO, spare.reason, spare.cause)
                    size += 1
        _move_into_position(chosen, placed, size)
        for entry in chosen[:size]:
            # A search's cause is the variant whose own words matched.
            matched = entry.reason == MATCHES_SEARCH and specs.products[entry.cause] == entry.item
            entry.item = (shown_as(specs, spec, entry.cause) if matched else 0) or shown_as(
                specs, spec, entry.item
            )


@batch_kernel
def flatten(lists: Array, reason_causes: Array, ends: Array, numbers: Array, steps: Array) -> int:
    """Lays these steps' lists end to end, and returns a bit for each kind of cause that they have.

    The rows of `numbers` get the item, the reason, the score's millionths, and the cause in its kind's row.
    """
    size = kinds = 0
    for index, step in enumerate(steps):
        for entry in lists[step]:
            if entry.item:
                kind = reason_causes[entry.reason]
                numbers[0, size], numbers[1, size] = entry.item, entry.reason
                numbers[2, size] = np.rint(min(np.float64(entry.score), _HIGHEST_SCORE) * 1e6)
                numbers[3 + kind, size] = entry.cause
                kinds |= 1 << kind
                size += 1
        ends[index] = size
    return kinds
