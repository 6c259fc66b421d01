"""From scored candidates to the list that is shown."""

import numpy as np

from nextclick_models.candidates import Asks, fits, is_buried, is_eligible, put
from nextclick_models.compiled import ZERO, Array, Float, Record, as_int, exp2, inner, kernel

_TAKEN: Float = np.float32(-3e38)


@inner
def _meet_claims(asks: Asks, ask: Record, viewed: int, offered: Array, count: int, chosen: Array) -> int:
    """Puts the placed items at the front of `chosen`, each with its position as its score."""
    size, met_turn = as_int(0), 0
    for claim in asks.placements[ask.first_placement : ask.first_placement + ask.placement_count]:
        if claim.position >= ask.top or size == ask.top or (claim.turn and claim.turn == met_turn):
            continue
        item, best = claim.item, _TAKEN
        for candidate in offered[: 0 if claim.item else count]:
            wanted = candidate.score > best and asks.marks[candidate.item] & claim.mask == claim.marks
            if wanted and is_eligible(asks, ask, viewed, candidate.item):
                item, best = candidate.item, candidate.score
        if item and is_eligible(asks, ask, viewed, item) and fits(asks, ask, chosen, size, item):
            put(chosen, size, item, claim.position, claim.reason, claim.cause)
            size, met_turn = size + 1, claim.turn
    return int(size)


@inner
def _move_into_position(chosen: Array, placed: int, size: int) -> None:
    """Claims come in order of position. Each takes the score of the item after it, so scores still fall."""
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
    visits: Array, asks: Asks, wanted: Array, candidates: Array, popular: Array, scores: Array, lists: Array
) -> None:
    """Placed items, the best candidates that fit, popular items, then buried ones. `scores` is scratch."""
    for index in range(len(visits)):
        ask, offered, chosen, viewed = asks.rows[index], candidates[index], lists[index], visits[index].item
        if not wanted[index]:
            continue
        gains, count = asks.gains[ask.gains], as_int(0)
        while count < len(offered) and offered[count].item:
            scores[count] = offered[count].score
            if is_buried(asks, ask, offered[count].item):
                scores[count] = -1 - count
            elif ask.gains:
                scores[count] *= exp2(gains[offered[count].item])
            count += 1
        placed = size = _meet_claims(asks, ask, viewed, offered, count, chosen)
        for buried in (False, True):
            while size < ask.top:
                best, highest = 0, _TAKEN
                for place in range(count):
                    if scores[place] > highest:
                        best, highest = place, scores[place]
                if highest == _TAKEN or (highest < 0 and not buried):
                    break
                scores[best] = _TAKEN
                item = offered[best].item
                if is_eligible(asks, ask, viewed, item) and fits(asks, ask, chosen, size, item):
                    put(chosen, size, item, max(highest, ZERO), offered[best].reason, offered[best].cause)
                    size += 1
            for spare in popular[index]:
                if size == ask.top or spare.item == 0 or not ask.fill:
                    break
                if (buried or not is_buried(asks, ask, spare.item)) and fits(
                    asks, ask, chosen, size, spare.item
                ):
                    put(chosen, size, spare.item, ZERO, spare.reason, spare.cause)
                    size += 1
        _move_into_position(chosen, placed, size)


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
