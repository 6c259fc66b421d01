"""Ways to make one row of candidates out of several. A `stack` holds each part's rows, best first."""

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO
from nextclick_models.base.candidates import end, put
from nextclick_models.base.compiled import Array, Float, kernel
from nextclick_models.base.pool import SourceInput, clear, offer, take_shortlist
from nextclick_models.base.specs import is_eligible

CASCADED = 10


@kernel
def rank(batch: SourceInput, offered: Array, ranked: Array) -> None:
    """Copies the best eligible candidates, in order. Equals keep the order that they had."""
    states, specs, wanted, _ = batch
    for index in range(len(wanted)):
        if not wanted[index]:
            continue
        row, size = ranked[index], 0
        for candidate in offered[index]:
            if candidate.item == 0:
                break
            if size == len(row) and candidate.score <= row[size - 1].score:
                continue
            if is_eligible(specs, specs.rows[index], states[index].item, candidate.item):
                size = min(size + 1, len(row))
                place = size - 1
                while place > 0 and row[place - 1].score < candidate.score:
                    row[place] = row[place - 1]
                    place -= 1
                row[place] = candidate
        end(row, size)


@kernel
def weigh(batch: SourceInput, stack: Array, weights: Array, rows: Array) -> None:
    """Sums each part's weight times the item's score as a share of that part's best."""
    _, _, wanted, pool = batch
    for index in range(len(wanted)):
        if not wanted[index]:
            continue
        for part in range(len(stack)):
            best = max(stack[part, index, 0].score, np.float32(1e-30))
            for candidate in stack[part, index]:
                if candidate.item == 0:
                    break
                score = weights[part] * (candidate.score / best)
                offer(pool, candidate.item, score, candidate.reason, candidate.cause)
        take_shortlist(batch, index, rows[index])


@kernel
def interleave(batch: SourceInput, stack: Array, shares: Array, taken: Array, rows: Array) -> None:
    """Gives each place to the part with the most share / (places taken + ½), the Sainte-Laguë rule.

    `taken` is scratch: for each part, the places that it took and the candidates that it used up.
    """
    _, _, wanted, pool = batch
    for index in range(len(wanted)):
        if not wanted[index]:
            continue
        for part in range(len(stack)):
            taken[part, 0] = taken[part, 1] = 0
        row, size = rows[index], 0
        while size < len(row):
            turn, most = -1, ZERO
            for part in range(len(stack)):
                due = shares[index, part] / (np.float32(taken[part, 0]) + np.float32(0.5))
                if due > most and taken[part, 1] < stack.shape[2] and stack[part, index, taken[part, 1]].item:
                    turn, most = part, due
            if turn < 0:
                break
            candidate = stack[turn, index, taken[turn, 1]]
            taken[turn, 1] += 1
            if pool.places[candidate.item] == 0:
                offer(pool, candidate.item, ONE, candidate.reason, candidate.cause)
                put(row, size, candidate.item, 1 / (1 + size), candidate.reason, candidate.cause)
                taken[turn, 0] += 1
                size += 1
        end(row, size)
        clear(pool)


@kernel
def cascade(wanted: Array, ranked: Array, judge: Array) -> None:
    """Re-orders the first ten of each ranked row by their scores in `judge`, which they take as their own."""
    for index in range(len(wanted)):
        if not wanted[index]:
            continue
        row = ranked[index]
        for size in range(CASCADED):
            item, reason, cause = row[size].item, row[size].reason, row[size].cause
            score: Float = ZERO
            if item == 0:
                break
            for other in judge[index]:
                if other.item == 0:
                    break
                if other.item == item:
                    score = other.score
            place = size
            while place > 0 and row[place - 1].score < score:
                row[place] = row[place - 1]
                place -= 1
            put(row, place, item, score, reason, cause)
