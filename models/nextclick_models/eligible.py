"""Holds candidates to a list's specification, and finds the most popular or latest items that meet it."""

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO, as_int, exp2
from nextclick_models.base.attributes import positive_number
from nextclick_models.base.candidates import IN_CATALOG, POPULAR, SHORTLIST, end, put
from nextclick_models.base.compiled import Array, Record, inline, inner, kernel
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.scopes import CHUNK, open_range, open_scope, read_chunk
from nextclick_models.base.specs import (
    HAS_ROW,
    ListSpecs,
    fits,
    is_adjusted,
    is_buried,
    is_eligible,
    passes,
    product_of,
)
from nextclick_models.signals.popularity import LASTING_SPAN, Popularity, log_count_of_one

_SAMPLE = 8192  # of a larger scope, only so many items are compared
_STRIDE = 1_000_003  # a prime, so that the chunks of a sample lie all over the scope
_BY_CLICKS = 0  # in place of the attribute that holds a date


def widest(specs: ListSpecs) -> int:
    """How long the rows of popular items, and of lists, must be."""
    longest: int = max(specs.rows["top"].tolist())
    return max(longest, SHORTLIST if any(specs.rows["condition_count"].tolist()) else 1)


@inner
def drop_ineligible(pool: CandidatePool, specs: ListSpecs, spec: Record, viewed: int) -> None:
    pool.prescore[pool.places[viewed]] = ZERO
    for index in range(spec.first_barred, spec.first_barred + spec.barred_count):
        pool.prescore[pool.places[specs.barred[index]]] = ZERO
    if spec.mask:
        for place in range(1, pool.size[0]):
            if not passes(specs, spec, pool.items[place]):
                pool.prescore[place] = ZERO


@inline
def _merit(specs: ListSpecs, stats: Array, by: int, item: int) -> float:
    if by == _BY_CLICKS:
        return float(stats[product_of(specs, item)].log_count[LASTING_SPAN])
    return positive_number(specs.filters.spans, specs.filters.values, item, by)


@inner
def _gather(
    specs: ListSpecs,
    spec: Record,
    state: Record,
    stats: Array,
    by: int,
    buried: bool,
    all_equal: bool,
    row: Array,
    size: int,
) -> int:
    """Extends `row` with the best items that each fit its first `size`, if not each other."""
    scope, now = open_scope(specs, spec, as_int(0), as_int(0)), max(state.now, state.time)
    # Going back from the latest of all items is quicker than comparing those of a wide scope.
    in_order = by != _BY_CLICKS and (scope > _SAMPLE or scope * scope > spec.top * len(specs.filter_bits))
    if in_order:
        scope = open_range(specs, as_int(0), by, as_int(1), as_int(np.float64(now).view(np.int64)))
    chunks, found, allowed, least = (scope + CHUNK - 1) // CHUNK, size, 0, -1.0
    for turn in range(chunks):
        is_full = found == len(row) and (in_order or all_equal or turn * CHUNK >= _SAMPLE)
        if is_full or allowed >= _SAMPLE:  # caps may keep a list short however far one looks
            break
        chunk = chunks - 1 - turn if in_order else turn * _STRIDE % chunks
        for item in specs.scratch[: read_chunk(specs, chunk * CHUNK, scope)]:
            merit = _merit(specs, stats, by, item)
            is_known = merit > 0 or (by == _BY_CLICKS and specs.filter_bits[item] & HAS_ROW != 0)
            if merit <= least or not is_known or (by != _BY_CLICKS and merit > now):
                continue
            if not is_eligible(specs, spec, as_int(state.item), item):
                continue
            allowed += 1
            is_new = is_buried(specs, spec, item) == buried and fits(specs, spec, row, size, item)
            for place in range(size, found):
                is_new &= product_of(specs, row[place].item) != product_of(specs, item)
            if is_new:
                place = min(found, len(row) - 1)
                while place > size and _merit(specs, stats, by, row[place - 1].item) < merit:
                    row[place].item = row[place - 1].item
                    place -= 1
                row[place].item = item
                found = min(found + 1, len(row))
                if found == len(row):
                    least = _merit(specs, stats, by, row[found - 1].item)
    return found


@inner
def _extend(
    specs: ListSpecs,
    spec: Record,
    state: Record,
    stats: Array,
    by: int,
    all_equal: bool,
    row: Array,
    size: int,
) -> int:
    """Adds the best of the whole scope, buried ones last, until `row` holds a list. Gives its size."""
    for buried in range(1 + is_adjusted(spec)):
        while size < spec.top:
            found = _gather(specs, spec, state, stats, by, buried > 0, all_equal and not buried, row, size)
            for place in range(size, found):
                if fits(specs, spec, row, size, row[place].item):
                    row[size].item = row[place].item
                    size += 1
            if found < len(row) and size == found:  # none was left out
                break
    return size


@inner
def best_eligible(popularity: Popularity, specs: ListSpecs, spec: Record, state: Record, row: Array) -> None:
    """A whole list. Under filters it may be longer, for `propose`."""
    stats, size = popularity.stats, as_int(0)
    if spec.fill:
        wanted = row[: max(as_int(spec.top), SHORTLIST if spec.condition_count else 0)]
        for item in popularity.lasting:
            if item == 0 or size == len(wanted):
                break
            if (
                is_eligible(specs, spec, state.item, item)
                and not is_buried(specs, spec, item)
                and fits(specs, spec, row, size, item)
            ):
                row[size].item = item
                size += 1
        if size < spec.top:  # the leaders ran out, as on a new site or under a narrow filter
            all_unclicked = popularity.lasting[-1] == 0
            size = _extend(specs, spec, state, stats, as_int(_BY_CLICKS), all_unclicked, wanted, size)
    unit = log_count_of_one(state.now, LASTING_SPAN)
    for place in range(size):
        item = product_of(specs, row[place].item)
        reason = POPULAR if stats[item].moves else IN_CATALOG
        put(row, place, item, exp2(stats[item].log_count[LASTING_SPAN] - unit), reason, 0)
    end(row, size)


@inner
def propose(spec: Record, row: Array, pool: CandidatePool) -> None:
    """Filters may leave few of a visitor's candidates, so the ranker also gets the popular ones that pass."""
    for place in range(min(len(row), SHORTLIST) if spec.condition_count else 0):
        if row[place].item == 0:
            break
        offer(pool, row[place].item, np.float32(5e-5) * (ONE - np.float32(place / 64)), row[place].reason, 0)


@kernel
def latest(states: Array, specs: ListSpecs, wanted: Array, stats: Array, dated_by: int, rows: Array) -> None:
    """The items with the latest dates that have come, scored 1, 1/2, 1/3 and so on."""
    for index in range(len(states)):
        if wanted[index]:
            spec, row, none = specs.rows[index], rows[index], as_int(0)
            size = _extend(specs, spec, states[index], stats, dated_by, none > 0, row[: spec.top], none)
            for place in range(size):
                put(row, place, row[place].item, 1 / (1 + place), 0, 0)
            end(row, size)
