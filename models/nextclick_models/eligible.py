"""Holds candidates to a list's specification, and finds popular items that meet it."""

from nextclick_models.base.arithmetic import ZERO, as_int, exp2
from nextclick_models.base.candidates import IN_CATALOG, POPULAR, end, put
from nextclick_models.base.compiled import Array, Record, inner
from nextclick_models.base.pool import CandidatePool
from nextclick_models.base.specs import ListSpecs, fits, is_buried, is_eligible, passes
from nextclick_models.signals.popularity import LASTING_SPAN, Popularity, log_count_of_one


def widest(specs: ListSpecs) -> int:
    return max(specs.rows["top"].tobytes()) or 1


@inner
def drop_ineligible(pool: CandidatePool, specs: ListSpecs, spec: Record, viewed: int) -> None:
    pool.prescore[pool.places[viewed]] = ZERO
    for index in range(spec.first_barred, spec.first_barred + spec.barred_count):
        pool.prescore[pool.places[specs.barred[index]]] = ZERO
    if spec.mask:
        for place in range(1, pool.size[0]):
            if not passes(specs, spec, pool.items[place]):
                pool.prescore[place] = ZERO


@inner
def best_eligible(
    popularity: Popularity, facts: Array, specs: ListSpecs, spec: Record, state: Record, row: Array
) -> None:
    """A whole list of the most popular items that the spec allows. Only the first len(facts) items exist."""
    stats, size, top = popularity.stats, as_int(0), as_int(spec.top)
    unit = log_count_of_one(state.now, LASTING_SPAN)
    for item in popularity.lasting:
        if item == 0 or size == top:
            break
        if (
            is_eligible(specs, spec, state.item, item)
            and not is_buried(specs, spec, item)
            and fits(specs, spec, row, size, item)
        ):
            put(row, size, item, exp2(stats[item].log_count[LASTING_SPAN] - unit), POPULAR, 0)
            size += 1
    # The leaders ran out, as on a new site or under a narrow filter: look through every item.
    for buried in range(1 + (spec.log_boosts > 0)):
        while size < top:
            found = _best_others(popularity, facts, specs, spec, state.item, buried > 0, row, size)
            if found == size:
                break
            for place in range(size, found):
                other = row[place].item
                if fits(specs, spec, row, size, other):
                    reason = POPULAR if stats[other].moves else IN_CATALOG
                    put(row, size, other, exp2(stats[other].log_count[LASTING_SPAN] - unit), reason, 0)
                    size += 1
    end(row, size)


@inner
def _best_others(
    popularity: Popularity,
    facts: Array,
    specs: ListSpecs,
    spec: Record,
    viewed: int,
    buried: bool,
    row: Array,
    size: int,
) -> int:
    """Extends `row` with the most clicked items that each fit its first `size`, if not each other."""
    stats, found, top = popularity.stats, size, as_int(spec.top)
    all_unclicked = popularity.lasting[-1] == 0 and not buried  # every clicked item was among the leaders
    for item in range(1, len(facts)):
        if found == top and all_unclicked:
            break
        if not (passes(specs, spec, item) and (stats[item].moves or facts[item].listed)):
            continue
        log_count = stats[item].log_count[LASTING_SPAN]
        if found == top and log_count <= stats[row[top - 1].item].log_count[LASTING_SPAN]:
            continue
        if (
            is_buried(specs, spec, item) == buried
            and is_eligible(specs, spec, viewed, item)
            and fits(specs, spec, row, size, item)
        ):
            place = min(found, top - 1)
            while place > size and stats[row[place - 1].item].log_count[LASTING_SPAN] < log_count:
                row[place].item = row[place - 1].item
                place -= 1
            row[place].item = item
            found = min(found + 1, top)
    return found
