"""Which items pass a rule's filters, as arrays that the compiled code reads.

Everything here is worked out from the catalog when first needed and kept current as rows change, so it can
be thrown away at any time.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from nextclick.catalog.store import FIELDS, Catalog
from nextclick.catalog.text import as_number, as_text, as_texts
from nextclick.catalog.vocabulary import Vocabulary
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Attribute, Boost, Bury, Filter, Value
from nextclick_models.candidates import BURIED, CAPS, UNAVAILABLE
from nextclick_models.compiled import Array

_BITS = 63
MARKS_A_PLAN = 25  # one for eligibility, and the rest for pins and campaigns on filters
_GAIN_ROWS = 24

Selection = tuple[Filter, ...]  # all must pass


class _Column:
    """One attribute of every item: as a number, and as a class that stands for its set of values."""

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self.numbers: Array = np.zeros(capacity, np.float64)
        self.numeric: Array = np.zeros(capacity, np.bool_)
        self.classes: Array = np.zeros(capacity, np.uint32)
        self._class_of: dict[tuple[str, ...], int] = {(): 0}
        self._classes_with: dict[str, list[int]] = {}

    def write(self, items: list[int], rows: Iterable[CatalogRow]) -> None:
        name, classify = self.name, lru_cache(maxsize=1 << 16, typed=True)(self._classify)
        values = (getattr(row, name) if name in FIELDS else row.attributes.get(name) for row in rows)
        # True equals 1, and inside a tuple the cache cannot tell them apart.
        pairs = (self._classify(each) if isinstance(each, tuple) else classify(each) for each in values)
        found = np.fromiter(pairs, [("class", np.uint32), ("number", np.float64)], len(items))
        self.classes[items], self.numbers[items] = found["class"], found["number"]
        self.numeric[items] = ~np.isnan(found["number"])

    def _classify(self, value: Attribute | None) -> tuple[int, float]:
        texts = as_texts(value)
        if texts not in self._class_of:
            self._class_of[texts] = len(self._class_of)
            for text in texts:
                self._classes_with.setdefault(text, []).append(self._class_of[texts])
        number = value if isinstance(value, float) else as_number(texts[0]) if texts else math.nan
        return self._class_of[texts], number

    def drop_items(self, dead: Array) -> None:
        for array in self.classes, self.numbers, self.numeric:
            array[np.flatnonzero(dead)] = 0

    def is_stale(self, end: int) -> bool:
        """Whether most of its classes are of values that no item has any more."""
        return len(self._class_of) > 2 * int(np.count_nonzero(np.bincount(self.classes[:end])))

    def has_any(self, items: Array, values: Iterable[Value]) -> Array:
        wanted = [each for value in values for each in self._classes_with.get(as_text(value), ())]
        return np.isin(self.classes[items], wanted)


class Selections:
    def __init__(self, catalog: Catalog, items: Vocabulary[str], marks: Array) -> None:
        self._catalog, self._items, self._marks = catalog, items, marks
        self._columns: dict[str, _Column] = {}
        self._writers: dict[Hashable, tuple[int, Callable[[Array], None]]] = {}
        self._bits = self._gain_rows = self._caps = 0
        self.gains: Array = np.zeros((_GAIN_ROWS + 1, len(marks)), np.float32)
        self.classes: Array = np.zeros((CAPS, len(marks)), np.uint32)

    @property
    def crowded(self) -> bool:
        """Too little is left for one more plan: `clear` first."""
        return self._bits > _BITS - MARKS_A_PLAN or self._gain_rows == _GAIN_ROWS or len(self._writers) > 256

    def clear(self) -> None:
        self._writers.clear()
        self._bits = self._gain_rows = self._caps = 0
        self._marks[: self._items.end] &= np.uint64(UNAVAILABLE)

    def drop_items(self, dead: Array) -> None:
        """Keeps the columns, since making one reads the whole catalog. Plans must be made anew."""
        for column in self._columns.values():
            column.drop_items(dead)
        self.clear()

    def drop_stale_columns(self) -> None:
        """Plans must be made anew."""
        fresh = {name: each for name, each in self._columns.items() if not each.is_stale(self._items.end)}
        if len(fresh) < len(self._columns):
            self._columns = fresh
            self.clear()

    def update(self, rows: Sequence[CatalogRow], items: list[int]) -> None:
        for column in self._columns.values():
            column.write(items, rows)
        for _, write in self._writers.values():
            write(np.array(items, np.intp))

    def mark(self, required: Selection, blocked: tuple[Selection, ...] = ()) -> tuple[int, int]:
        """The mask and marks of items that pass `required` and none of `blocked`."""

        def passing(items: Array) -> Array:
            found = self._passing(required, items)
            for selection in blocked:
                found &= ~self._passing(selection, items)
            return found

        # The bit tells an item from one with no row, so that items which clicks introduce need no work.
        without_row = bool(passing(np.zeros(1, np.intp))[0])
        if (required, blocked) not in self._writers:
            self._bits += 1
            bit = np.uint64(1 << self._bits)

            def write(items: Array) -> None:
                self._marks[items] = self._marks[items] & ~bit | (passing(items) != without_row) * bit

            self._keep((required, blocked), int(bit), write)
        mask = self._writers[required, blocked][0]
        return mask, 0 if without_row else mask

    def members(self, selection: Selection) -> list[str]:
        """The ids of the catalog's available items that pass, sorted."""
        items = np.arange(1, self._items.end)
        items = items[self._passing((*selection, Filter("available", any_of=(True,))), items)]
        return sorted(self._items.keys[items].tolist())

    def gain_row(self, rules: tuple[Boost | Bury, ...]) -> int:
        if rules and rules not in self._writers:
            self._gain_rows += 1
            row = self.gains[self._gain_rows]

            def write(items: Array) -> None:
                row[items] = sum(
                    np.where(self._passing(r.selection, items), self._gain(r, items), 0) for r in rules
                )

            for rule in rules:
                self._passing(rule.selection, np.zeros(0, np.intp))  # numbers the items that it names
            self._keep(rules, self._gain_rows, write)
        return self._writers[rules][0] if rules else 0

    def class_row(self, attribute: str) -> int:
        if attribute not in self._writers:
            row = self.classes[self._caps]

            def write(items: Array) -> None:
                column = self.column(attribute)
                row[items] = column.classes[items] if column else 0

            self._keep(attribute, self._caps, write)
            self._caps += 1
        return self._writers[attribute][0]

    def _keep(self, key: Hashable, handle: int, write: Callable[[Array], None]) -> None:
        write(np.arange(self._items.end))
        self._writers[key] = handle, write

    def _gain(self, rule: Boost | Bury, items: Array) -> Array | float:
        if isinstance(rule, Bury):
            return BURIED
        if rule.by is None:
            return math.log2(rule.factor)
        column = self.column(rule.by)
        return np.log2(1 + np.fmax(column.numbers[items], 0)) * math.log2(rule.factor) if column else 0.0

    def column(self, name: str) -> _Column | None:
        known = [each for each in (*FIELDS, *self._catalog.attributes) if each.casefold() == name.casefold()]
        if not known:
            return None
        if known[0] not in self._columns:
            column = self._columns[known[0]] = _Column(known[0], len(self._marks))
            column.write(list(map(self._items.numbers.__getitem__, self._catalog)), self._catalog.rows())
        return self._columns[known[0]]

    def _passing(self, selection: Selection, items: Array) -> Array:
        found = np.ones(len(items), np.bool_)
        for test in selection:
            if test.any_of:
                found &= self._has_any(test.attribute, items, test.any_of)
            if test.none_of:
                found &= ~self._has_any(test.attribute, items, test.none_of)
            if test.min is not None or test.max is not None:
                column = self.column(test.attribute)
                low, high = (
                    -math.inf if test.min is None else test.min,
                    math.inf if test.max is None else test.max,
                )
                numbers = column.numbers[items] if column else math.nan
                found &= (numbers >= low) & (numbers <= high) & (column.numeric[items] if column else False)
        return found

    def _has_any(self, attribute: str, items: Array, values: Iterable[Value]) -> Array:
        if attribute == "item_id":
            ids = map(str, values)
            numbers = [self._items.numbers.get(each) or self._items.add(each, each) or -1 for each in ids]
            return np.isin(items, numbers)
        column = self.column(attribute)
        return column.has_any(items, values) if column else np.zeros(len(items), np.bool_)
