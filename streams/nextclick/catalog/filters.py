"""What it means to pass a filter, for one item or for an array of them."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from nextclick.catalog.text import as_number, as_text, as_texts
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Attribute, Filter, Value

FIELDS = ("title", "url", "image", "price", "available", "group")  # that a filter may test, like attributes

Selection = tuple[Filter, ...]  # all must pass


class Filterable(Protocol):
    """Each method gives one answer for one item, or an array for many."""

    def has_any(self, attribute: str, texts: frozenset[str]) -> Any: ...

    def number(self, attribute: str) -> Any:
        """NaN where the attribute is no number."""


def passes(selection: Iterable[Filter], items: Filterable) -> Any:
    found: Any = True
    for test in selection:
        if test.any_of:
            found &= items.has_any(test.attribute, spelled(test.attribute, test.any_of))
        if test.none_of:
            found &= items.has_any(test.attribute, spelled(test.attribute, test.none_of)) ^ True
        if test.min is not None:
            found &= items.number(test.attribute) >= test.min
        if test.max is not None:
            found &= items.number(test.attribute) <= test.max
    return found


def spelled(attribute: str, values: tuple[Value, ...]) -> frozenset[str]:
    return _spelled(attribute == "item_id", *values)


@lru_cache(maxsize=1024, typed=True)  # values apart, or True would be taken for 1
def _spelled(exactly: bool, *values: Value) -> frozenset[str]:
    return frozenset(map(str if exactly else as_text, values))


def value_of(row: CatalogRow | None, attribute: str) -> Attribute | None:
    """Names are compared without regard to case."""
    if row is None:
        return None
    if attribute in row.attributes:
        return row.attributes[attribute]
    name = attribute.casefold()
    found: Attribute | None = getattr(row, name) if name in FIELDS else None
    others = (value for key, value in row.attributes.items() if key.casefold() == name)
    return next(others, None) if found is None else found


def number_of(value: Attribute | None) -> float:
    return value if isinstance(value, float) else as_number(as_texts(value)[0]) if value else math.nan


class OneItem(NamedTuple):
    item_id: str
    row: CatalogRow | None

    def has_any(self, attribute: str, texts: frozenset[str]) -> bool:
        own = (self.item_id,) if attribute == "item_id" else as_texts(value_of(self.row, attribute))
        return not texts.isdisjoint(own)

    def number(self, attribute: str) -> float:
        return number_of(value_of(self.row, attribute))
