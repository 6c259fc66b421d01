"""The catalog's values as filters read them: by item, and sorted to find the items that have one.

A value is an attribute's code and a key. Keys of numbers are in the numbers' order, and those of text follow.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, Record, inline, inner, kernel, record

INFINITY = 0x7FF0 << 48  # as a key
NO_KEY = -(1 << 63)
# The lowest bits of an attribute's code.
ANCESTOR = 1  # this value is only the start of a path that the item has
UNSORTED = 2  # the attribute is left out of the sorted entries

VALUE = np.dtype([("key", "i8"), ("attribute", "u4")])
SPAN = record(first="u4", count="u4", room="u4")  # an item's place among the values
ENTRY = record(key="i8", attribute="u4", item="u4")
LEAF = record(row="u4", size="u4")
LEAF_SIZE = 256
VALUES_USED, LEAVES_USED = range(2)


class SortedEntries(NamedTuple):
    """A B-tree of two levels, in order of attribute, key and item."""

    leaves: Array  # rows of entries
    directory: Array  # the leaves in use in their order, then the free ones
    used: Array


@inline
def is_within(ranges: Array, first: int, count: int, key: int) -> bool:
    """The ranges are sorted and apart, and include both ends."""
    low, high = as_int(first), as_int(first) + as_int(count)
    while low < high:
        middle = (low + high) >> 1
        if key < ranges[middle, 0]:
            high = middle
        elif key > ranges[middle, 1]:
            low = middle + 1
        else:
            return True
    return False


@inline
def key_within(
    spans: Array, values: Array, item: int, attribute: int, ranges: Array, first: int, count: int
) -> int:
    """The item's first key of the attribute that lies in one of the ranges, or NO_KEY."""
    start = as_int(spans[item].first)
    for place in range(start, start + spans[item].count):
        value = values[place]
        if value.attribute | ANCESTOR == attribute | ANCESTOR and is_within(ranges, first, count, value.key):
            return as_int(value.key)
    return NO_KEY


@inline
def positive_number(spans: Array, values: Array, item: int, attribute: int) -> float:
    """The item's highest number for the attribute, and at least 0."""
    start, highest = as_int(spans[item].first), as_int(0)
    for place in range(start, start + spans[item].count):
        if values[place].attribute == attribute and highest < values[place].key < INFINITY:
            highest = values[place].key
    return float(np.int64(highest).view(np.float64))


@kernel
def keys_within(
    spans: Array, values: Array, attribute: int, ranges: Array, items: Array, keys: Array
) -> None:
    for place, item in enumerate(items):
        keys[place] = key_within(spans, values, item, attribute, ranges, 0, len(ranges))


@inline
def _is_before(entry: Record, attribute: int, key: int, item: int) -> bool:
    if entry.attribute != attribute:
        return bool(entry.attribute < attribute)
    return bool(entry.key < key if entry.key != key else entry.item < item)


@inner
def locate(entries: SortedEntries, attribute: int, key: int, item: int) -> tuple[int, int]:
    """Where an entry belongs: a place in the directory, and one in that leaf, which may be its end."""
    leaves, directory, used = entries
    low, high = as_int(1), as_int(used[LEAVES_USED])
    while low < high:
        middle = (low + high) >> 1
        if _is_before(leaves[directory[middle].row, 0], attribute | ANCESTOR, key, item):
            low = middle + 1
        else:
            high = middle
    slot = low - 1
    low, high = as_int(0), as_int(directory[slot].size)
    while low < high:
        middle = (low + high) >> 1
        if _is_before(leaves[directory[slot].row, middle], attribute | ANCESTOR, key, item):
            low = middle + 1
        else:
            high = middle
    return slot, low


@inner
def _move_leaf(directory: Array, source: int, target: int) -> None:
    """Gives an empty leaf another place in the directory."""
    row, step = directory[source].row, 1 if target > source else -1
    for slot in range(source, target, step):
        directory[slot] = directory[slot + step]
    directory[target].row, directory[target].size = row, 0


@inner
def _move_entries(entries: SortedEntries, source: int, start: int, target: int) -> None:
    """From `start` on in one leaf, to the end of another."""
    giver, taker = entries.directory[source], entries.directory[target]
    for place in range(start, giver.size):
        entries.leaves[taker.row, taker.size] = entries.leaves[giver.row, place]
        taker.size += 1
    giver.size = start


@inner
def _insert(entries: SortedEntries, attribute: int, key: int, item: int) -> None:
    leaves, directory, used = entries
    slot, offset = locate(entries, attribute, key, item)
    if directory[slot].size == LEAF_SIZE:
        # Rows mostly come in order, so cutting near the new entry leaves the leaves fuller.
        kept = min(max(offset, LEAF_SIZE // 2), LEAF_SIZE * 7 // 8)
        _move_leaf(directory, as_int(used[LEAVES_USED]), slot + 1)
        used[LEAVES_USED] += 1
        _move_entries(entries, slot, kept, slot + 1)
        if offset > kept:
            slot, offset = slot + 1, offset - kept
    leaf = leaves[directory[slot].row]
    for place in range(as_int(directory[slot].size), offset, -1):
        leaf[place] = leaf[place - 1]
    leaf[offset].attribute, leaf[offset].key, leaf[offset].item = attribute | ANCESTOR, key, item
    directory[slot].size += 1


@inner
def _delete(entries: SortedEntries, attribute: int, key: int, item: int) -> None:
    leaves, directory, used = entries
    slot, offset = locate(entries, attribute, key, item)
    if offset == directory[slot].size:
        slot, offset = slot + 1, 0
    leaf, last = leaves[directory[slot].row], as_int(used[LEAVES_USED]) - 1
    directory[slot].size -= 1
    size = directory[slot].size
    for place in range(offset, size):
        leaf[place] = leaf[place + 1]
    if slot < last and size + directory[slot + 1].size <= LEAF_SIZE // 2:
        _move_entries(entries, slot + 1, as_int(0), slot)
        slot += 1
    if last and directory[slot].size == 0:
        _move_leaf(directory, slot, last)
        used[LEAVES_USED] -= 1


@inline
def _is_same(one: Record, other: Record) -> bool:
    return bool(one.key == other.key and one.attribute == other.attribute)


@kernel
def write_rows(
    spans: Array, values: Array, entries: SortedEntries, items: Array, ends: Array, given: Array, row: int
) -> int:
    """Gives each item, from `row` on, its run of `given`. Returns the first row for which room is lacking."""
    used = entries.used
    while row < len(items):
        item, fresh = as_int(items[row]), given[ends[row] : ends[row + 1]]
        span, count = spans[item], len(fresh)
        old = values[span.first : span.first + span.count]
        # An item that keeps growing gets room to spare, so that what it leaves behind stays bounded.
        room = 0 if count <= span.room else max(count, as_int(span.room) * 3 // 2)
        if used[VALUES_USED] + room > len(values) or used[LEAVES_USED] + count > len(entries.directory):
            break
        for place, value in enumerate(old):
            if not (value.attribute & UNSORTED or (place < count and _is_same(value, fresh[place]))):
                _delete(entries, as_int(value.attribute), value.key, item)
        for place, value in enumerate(fresh):
            if not (value.attribute & UNSORTED or (place < len(old) and _is_same(value, old[place]))):
                _insert(entries, as_int(value.attribute), value.key, item)
        if room:
            span.first, span.room = used[VALUES_USED], room
            used[VALUES_USED] += room
        span.count = count
        for place in range(count):
            values[span.first + place] = fresh[place]
        row += 1
    return row
