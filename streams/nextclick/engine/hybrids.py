"""Burke's weighted, switching and mixed hybrids: three ways to make one list of several."""

from collections.abc import Callable, Sequence

import numpy as np

from nextclick.engine.sources import Batch, rows_for
from nextclick_models import hybrids
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import Array

AHEAD = 1e3  # a share this many times another's gets all its places first


def ranked(batch: Batch, wanted: Array, parts: Sequence[Array]) -> Array:
    stack = rows_for(wanted, len(parts))
    for part, rows in zip(parts, stack, strict=True):
        hybrids.rank(batch.input(wanted), part, rows)
    return stack


def interleaved(batch: Batch, wanted: Array, stack: Array, shares: Array | Sequence[float]) -> Array:
    """`shares` has one number a part, or a row of them for each step."""
    rows, taken = rows_for(wanted, width=2 * SHORTLIST), np.empty((len(stack), 2), np.intp)
    each = np.empty((len(wanted), len(stack)), np.float32)
    each[:] = shares
    hybrids.interleave(batch.input(wanted), stack, each, taken, rows)
    return rows


def weighted(batch: Batch, wanted: Array, parts: Sequence[Array], weights: Sequence[float]) -> Array:
    rows, shares = rows_for(wanted), np.array(weights, np.float32) / np.float32(sum(weights))
    stack = ranked(batch, wanted, parts)
    hybrids.weigh(batch.input(wanted), stack, shares, rows)
    return rows


def mixed(batch: Batch, wanted: Array, parts: Sequence[Array], weights: Sequence[float]) -> Array:
    return interleaved(batch, wanted, ranked(batch, wanted, parts), weights)


def switching(batch: Batch, wanted: Array, parts: Sequence[Array], weights: Sequence[float]) -> Array:
    return mixed(batch, wanted, parts, [AHEAD**-place for place in range(len(parts))])


HYBRIDS: dict[str, Callable[[Batch, Array, Sequence[Array], Sequence[float]], Array]] = {
    "weighted": weighted,
    "switching": switching,
    "mixed": mixed,
}
