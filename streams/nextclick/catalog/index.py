"""Which items pass the rules' filters, as arrays that the compiled code reads.

Columns and all that follows from them are made when first needed and kept current as rows change, so they can
be thrown away at any time.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nextclick.catalog.filters import FIELDS, Selection, number_of, passes, value_of
from nextclick.catalog.store import Catalog
from nextclick.catalog.text import as_texts
from nextclick.catalog.vocabulary import Vocabulary
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Attribute, Boost, Bury, Filter
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.specs import BURIED, CAPS, HAS_ROW, UNAVAILABLE

_BITS = 62
BITS_A_PLAN = 25  # one for eligibility, and the rest for pins and campaigns on filters
_BOOST_ROWS = 24


class Column:
    """One attribute of every item, as a class that stands for its values. Class 0 is for no value."""

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self.classes: Array = np.zeros(capacity, np.uint32)
        self._numbers: Array = np.zeros(capacity, np.float64)
        self._class_of: dict[tuple[str, ...], int] = {(): 0}
        self._classes_with: dict[str, list[int]] = {}

    def write(self, items: list[int], rows: Iterable[CatalogRow]) -> None:
        classify = lru_cache(maxsize=1 << 16, typed=True)(self._classify)
        values = (value_of(row, self.name) for row in rows)
        # True equals 1, and inside a tuple the cache cannot tell them apart.
        pairs = (self._classify(each) if isinstance(each, tuple) else classify(each) for each in values)
        found = np.fromiter(pairs, [("class", np.uint32), ("number", np.float64)], len(items))
        self.classes[items], self._numbers[items] = found["class"], found["number"]

    def _classify(self, value: Attribute | None) -> tuple[int, float]:
        texts = as_texts(value)
        if texts not in self._class_of:
            self._class_of[texts] = len(self._class_of)
            for text in texts:
                self._classes_with.setdefault(text, []).append(self._class_of[texts])
        return self._class_of[texts], number_of(value)

    def is_stale(self, end: int) -> bool:
        """Whether most of its classes are of values that no item has any more."""
        return len(self._class_of) > 2 * int(np.count_nonzero(np.bincount(self.classes[:end])))

    def has_any(self, items: Array, texts: Iterable[str]) -> Array:
        return np.isin(
            self.classes[items], [each for text in texts for each in self._classes_with.get(text, ())]
        )

    def numbers(self, items: Array | int) -> Array:
        return np.where(self.classes[items], self._numbers[items], math.nan)


class FilterIndex:
    def __init__(self, catalog: Catalog, items: Vocabulary[str]) -> None:
        self.items, self._catalog = items, catalog
        self._columns: dict[str, Column] = {}
        self._blank = Column("", items.capacity)
        self._writers: dict[Hashable, tuple[int, Callable[[Array], None]]] = {}
        self._bit_count = self._boost_rows = self._caps = 0
        self.bits: Array = np.zeros(items.capacity, np.uint64)
        self.classes: Array = np.zeros((CAPS, items.capacity), np.uint32)
        self.log_boosts: Array = np.zeros((_BOOST_ROWS + 1, items.capacity), np.float32)

    @property
    def crowded(self) -> bool:
        """Too little is left for one more plan: `clear` first."""
        spent = self._bit_count > _BITS - BITS_A_PLAN or self._boost_rows == _BOOST_ROWS
        return spent or len(self._writers) > 256

    def clear(self) -> None:
        """Plans must be made anew."""
        self._writers.clear()
        self._bit_count = self._boost_rows = self._caps = 0
        self.bits[: self.items.end] &= np.uint64(UNAVAILABLE | HAS_ROW)

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {"bits": self.bits[: used.items]}

    def sweep(self, expired: Expired) -> None:
        """Keeps the columns that are not stale, since making one reads the whole catalog."""
        gone, columns = np.flatnonzero(expired.items), self._columns
        for by_item in self.bits, *(column.classes for column in columns.values()):
            zero(by_item, gone)
        self._columns = {name: each for name, each in columns.items() if not each.is_stale(self.items.end)}
        if len(gone) or len(self._columns) < len(columns):
            self.clear()

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""

    def update(self, rows: Sequence[CatalogRow], items: list[int]) -> None:
        for row, item in zip(rows, items, strict=True):
            self.bits[item] = HAS_ROW if row.available else UNAVAILABLE
        for column in self._columns.values():
            column.write(items, rows)
        for _, write in self._writers.values():
            write(np.array(items, np.intp))

    def bit_for(self, required: Selection, blocked: tuple[Selection, ...] = ()) -> tuple[int, int]:
        """The mask, and the bits under it, of items that pass `required` and none of `blocked`."""

        def passing(items: Array) -> Array:
            found = self._passing(required, items)
            for selection in blocked:
                found &= ~self._passing(selection, items)
            return found

        # The bit tells an item from one with no row, so that items which clicks introduce need no work.
        without_row = bool(passing(np.zeros(1, np.intp))[0])
        if (required, blocked) not in self._writers:
            self._bit_count += 1
            bit = np.uint64(HAS_ROW << self._bit_count)

            def write(items: Array) -> None:
                self.bits[items] = self.bits[items] & ~bit | (passing(items) != without_row) * bit

            self._keep((required, blocked), int(bit), write)
        mask = self._writers[required, blocked][0]
        return mask, 0 if without_row else mask

    def members(self, selection: Selection) -> list[str]:
        """The ids of the catalog's available items that pass, sorted."""
        items = np.arange(1, self.items.end)
        items = items[self._passing((*selection, Filter("available", any_of=(True,))), items)]
        return sorted(self.items.keys[items].tolist())

    def boost_row(self, rules: tuple[Boost | Bury, ...]) -> int:
        if rules and rules not in self._writers:
            self._boost_rows += 1
            row = self.log_boosts[self._boost_rows]

            def write(items: Array) -> None:
                row[items] = sum(self._passing(r.selection, items) * self._log_boost(r, items) for r in rules)

            for rule in rules:
                self._passing(rule.selection, np.zeros(0, np.intp))  # numbers the items that it names
            self._keep(rules, self._boost_rows, write)
        return self._writers[rules][0] if rules else 0

    def class_row(self, attribute: str) -> int:
        if attribute not in self._writers:
            row = self.classes[self._caps]

            def write(items: Array) -> None:
                row[items] = self.column(attribute).classes[items]

            self._keep(attribute, self._caps, write)
            self._caps += 1
        return self._writers[attribute][0]

    def column(self, name: str) -> Column:
        known = [each for each in (*FIELDS, *self._catalog.attributes) if each.casefold() == name.casefold()]
        if not known:
            return self._blank
        if known[0] not in self._columns:
            column = self._columns[known[0]] = Column(known[0], self.items.capacity)
            column.write(list(map(self.items.numbers.__getitem__, self._catalog)), self._catalog.rows())
        return self._columns[known[0]]

    def _keep(self, key: Hashable, handle: int, write: Callable[[Array], None]) -> None:
        write(np.arange(self.items.end))
        self._writers[key] = handle, write

    def _log_boost(self, rule: Boost | Bury, items: Array) -> Array | float:
        if isinstance(rule, Bury):
            return BURIED
        doublings = np.log2(1 + np.fmax(self.column(rule.by).numbers(items), 0)) if rule.by else 1
        return doublings * math.log2(rule.factor)

    def _passing(self, selection: Selection, items: Array) -> Array:
        found: Array = np.ones(len(items), np.bool_) & passes(selection, _ManyItems(self, items))
        return found


class _ManyItems(NamedTuple):
    filters: FilterIndex
    items: Array

    def has_any(self, attribute: str, texts: frozenset[str]) -> Array:
        if attribute != "item_id":
            return self.filters.column(attribute).has_any(self.items, texts)
        ids = self.filters.items  # an id is numbered now, so that the bit is right when its first click comes
        return np.isin(
            self.items, [ids.numbers.get(each) or ids.add(each, each) or -1 for each in sorted(texts)]
        )

    def number(self, attribute: str) -> Array:
        return self.filters.column(attribute).numbers(self.items)
