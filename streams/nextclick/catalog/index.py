"""Every value of every row, as the compiled code tests them. A changed row costs only its own values."""

import struct
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from itertools import accumulate, starmap

import numpy as np
from xxhash import xxh32_intdigest

from nextclick.catalog.filters import ITEM_ID, Ranges, columns_of, keys_of, name_of
from nextclick.catalog.vocabulary import Vocabulary
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Attribute
from nextclick_models.base import attributes
from nextclick_models.base.attributes import ANCESTOR, LEAF_SIZE, UNSORTED, VALUE, SortedEntries
from nextclick_models.base.compiled import Array, joined, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.specs import HAS_ROW, ITEM_NUMBER, UNAVAILABLE, VERDICT

_NEVER_NARROW = ("title", "url", "image", "description", "available")  # so not worth sorting
_pack_value = struct.Struct("=qI").pack


@lru_cache(maxsize=4096)
def attribute_code(attribute: str) -> int:
    name = name_of(attribute)
    if name == ITEM_ID:
        return ITEM_NUMBER
    code = xxh32_intdigest(name.encode(errors="replace")) & ~(ANCESTOR | UNSORTED) or 4
    return code | UNSORTED if name in _NEVER_NARROW else code


class FilterIndex:
    def __init__(self, items: Vocabulary[str]) -> None:
        self._items = items
        self.bits: Array = np.zeros(items.capacity, np.uint8)
        self.spans: Array = np.zeros(items.capacity, attributes.SPAN)
        self.verdicts: Array = np.zeros(items.capacity, VERDICT)
        self.values: Array = np.zeros(0, VALUE)
        self.entries = SortedEntries(
            np.zeros((0, LEAF_SIZE), attributes.ENTRY),
            np.zeros(0, attributes.LEAF),
            np.array([0, 1], np.intp),
        )
        self.grow_to((1024, 64))
        self.rule_sets = 0  # how many have been given a number for `verdicts`
        self.renumberings = 0

    @property
    def room(self) -> tuple[int, int]:
        """For so many values, and leaves."""
        return len(self.values), len(self.entries.leaves)

    def grow_to(self, room: tuple[int, int]) -> None:
        leaves, directory, used = self.entries
        self.values, longer = _grown(self.values, room[0]), _grown(directory, room[1])
        longer["row"][len(directory) :] = np.arange(len(directory), len(longer))
        self.entries = SortedEntries(_grown(leaves, room[1]), longer, used)

    def arrays(self, used: Sizes) -> dict[str, Array]:
        by_item = {"bits": self.bits[: used.items], "spans": self.spans[: used.items]}
        return {**by_item, "values": self.values, **self.entries._asdict()}

    def sweep(self, expired: Expired) -> None:
        """Only items without a row expire, and those have no sorted entries."""
        gone = np.flatnonzero(expired.items)
        for by_item in self.bits, self.spans["count"], self.verdicts:
            zero(by_item, gone)
        self.renumberings += 1

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""

    def update(self, rows: Sequence[CatalogRow], numbers: list[int]) -> None:
        packed = [b"".join(starmap(_packed, columns_of(row))) for row in rows]
        ends = np.array([0, *accumulate(map(len, packed))], np.intp) // VALUE.itemsize
        items, given, done = np.array(numbers, np.intp), joined(packed, VALUE), 0
        self.bits[items] = [HAS_ROW if row.available else UNAVAILABLE for row in rows]
        zero(self.verdicts, items)
        while done < len(rows):
            done = attributes.write_rows(self.spans, self.values, self.entries, items, ends, given, done)
            if done < len(rows):
                values, leaves = (self.entries.used + 2 * (ends[done + 1] - ends[done])).tolist()
                self.grow_to((values * 3 // 2, leaves * 3 // 2))

    def keys(self, attribute: str, ranges: Ranges, items: Array) -> Array:
        """Each item's first key of the attribute within the ranges, or NO_KEY."""
        found, bounds = np.empty(len(items), np.int64), np.array(ranges, np.int64).reshape(-1, 2)
        attributes.keys_within(self.spans, self.values, attribute_code(attribute), bounds, items, found)
        return found


def _grown(array: Array, length: int) -> Array:
    if length <= len(array):
        return array
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer.reshape(-1).view(np.uint8)[: array.nbytes] = array.reshape(-1).view(np.uint8)
    return longer


@lru_cache(maxsize=1 << 12, typed=True)
def _packed(name: str, value: Attribute | datetime) -> bytes:
    if isinstance(value, tuple):
        return b"".join([_packed(name, each) for each in value])
    code, keys = attribute_code(name), keys_of(value)
    packed = _pack_value(keys[0], code)
    for key in keys[1:]:
        packed += _pack_value(key, code | ANCESTOR)
    return packed
