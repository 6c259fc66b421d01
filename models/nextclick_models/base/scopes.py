"""A scope is a set of items that holds all who meet some conditions, and few others.

There is one at a time, in `ListSpecs.scratch`: runs of sorted entries or of item numbers, read by chunks.
"""

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.attributes import UNSORTED, locate
from nextclick_models.base.compiled import Record, inline, inner
from nextclick_models.base.specs import ITEM_NUMBER, ListSpecs

CHUNK = 256
_MOST_RUNS = 1024
_NUMBERS = -1  # in place of a run's leaf
SCRATCH_SIZE = CHUNK + 3 * _MOST_RUNS  # a chunk of items; then each run's leaf, offset and length
_PAST_ALL_ITEMS = 1 << 32


@inline
def _set_run(specs: ListSpecs, run: int, slot: int, offset: int, length: int) -> None:
    at = CHUNK + 3 * run
    specs.scratch[at], specs.scratch[at + 1], specs.scratch[at + 2] = slot, offset, length


@inner
def open_range(specs: ListSpecs, run: int, attribute: int, lowest: int, highest: int) -> int:
    """Makes the items with a key in the range this run of the scope, by rising key. Gives their number."""
    if attribute == ITEM_NUMBER:
        slot, offset, length = _NUMBERS, lowest, highest - lowest + 1
    else:
        slot, offset = locate(specs.entries, attribute, lowest, as_int(0))
        last, length = locate(specs.entries, attribute, highest, as_int(_PAST_ALL_ITEMS))
        length -= offset
        for passed in range(slot, last):
            length += specs.entries.directory[passed].size
    _set_run(specs, run, slot, offset, length)
    return length


@inner
def _open(specs: ListSpecs, test: Record) -> int:
    size = 0
    for run in range(test.range_count):
        keys = specs.filters.ranges[test.first_range + run]
        size += open_range(specs, as_int(run), as_int(test.attribute), keys[0], keys[1])
    return size


@inner
def open_scope(specs: ListSpecs, spec: Record, first: int, count: int) -> int:
    """Opens the smallest that a condition of the list, or one of `count` others, allows. Gives its size."""
    best, smallest = -1, len(specs.filter_bits) - 1
    for step in range(count + spec.condition_count):
        place = first + step if step < count else spec.first_condition + step - count
        test = specs.filters.conditions[place]
        if not (test.negated or test.attribute & UNSORTED or test.range_count > _MOST_RUNS):
            size = _open(specs, test)
            if size < smallest:
                best, smallest = place, size
    if best < 0:
        _set_run(specs, 0, _NUMBERS, 1, smallest)
        return smallest
    return _open(specs, specs.filters.conditions[best])


@inner
def read_chunk(specs: ListSpecs, start: int, size: int) -> int:
    """Puts items of a scope of this size, from `start` on, first in the scratch. Says how many.

    An item may come twice in a scope.
    """
    scratch, (leaves, directory, _) = specs.scratch, specs.entries
    wanted, found, at = min(CHUNK, size - start), 0, CHUNK
    while found < wanted:
        slot, offset, length = scratch[at], scratch[at + 1] + start, scratch[at + 2]
        for _ in range(min(length - start, wanted - found)):
            while slot != _NUMBERS and offset >= directory[slot].size:
                slot, offset = slot + 1, offset - directory[slot].size
            scratch[found] = offset if slot == _NUMBERS else leaves[directory[slot].row, offset].item
            found, offset = found + 1, offset + 1
        start, at = max(start - length, 0), at + 3
    return found
