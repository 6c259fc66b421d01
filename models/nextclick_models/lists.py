"""From scored candidates to the list that is shown."""

import numpy as np

from nextclick_models.base.arithmetic import ZERO, as_int, exp2
from nextclick_models.base.candidates import MATCHES_SEARCH, put
from nextclick_models.base.compiled import Array, Float, Record, inner, kernel
from nextclick_models.base.specs import ListSpecs, fits, is_buried, is_eligible, shown_as, variant_of

_TAKEN: Float = np.float32(-3e38)


@inner
def _place(specs: ListSpecs, spec: Record, viewed: int, offered: Array, count: int, chosen: Array) -> int:
    """Puts the placed items at the front of `chosen`, each with its position as its score."""
    size, made_choice = as_int(0), 0
    for placement in specs.placements[spec.first_placement : spec.first_placement + spec.placement_count]:
        if (
            placement.position >= spec.top
            or size == spec.top
            or (placement.choice and placement.choice == made_choice)
        ):
            continue
        item, best = as_int(placement.item), _TAKEN
        for candidate in offered[: 0 if placement.item else count]:
            member = variant_of(
                specs, candidate.item, spec.mask | placement.mask, spec.filter_bits | placement.filter_bits
            )
            if member and candidate.score > best and is_eligible(specs, spec, viewed, member):
                item, best = member, candidate.score
        if item and is_eligible(specs, spec, viewed, item) and fits(specs, spec, chosen, size, item):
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


@kernel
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
        log_boosts, count = specs.log_boosts[spec.log_boosts], as_int(0)
        while count < len(offered) and offered[count].item:
            scores[count] = offered[count].score
            if is_buried(specs, spec, offered[count].item):
                scores[count] = -1 - count
            elif spec.log_boosts:
                scores[count] *= exp2(log_boosts[shown_as(specs, spec, offered[count].item)])
            count += 1
        placed = size = _place(specs, spec, viewed, offered, count, chosen)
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


@kernel
def flatten(lists: Array, reason_causes: Array, ends: Array, numbers: Array, scores: Array) -> int:
    """Lays the lists end to end, and returns a bit for each kind of cause that they have.

    The rows of `numbers` get the item, the reason, and then the cause in the row of its kind.
    """
    size = kinds = 0
    for index in range(len(lists)):
        for entry in lists[index]:
            if entry.item:
                kind = reason_causes[entry.reason]
                numbers[0, size], numbers[1, size], numbers[2 + kind, size] = (
                    entry.item,
                    entry.reason,
                    entry.cause,
                )
                scores[size] = np.rint(np.float64(entry.score) * 1e6)
                kinds |= 1 << kind
                size += 1
        ends[index] = size
    return kinds
