"""What it means to pass a filter. Values become keys, and a filter becomes conditions on ranges of keys."""

import re
import struct
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from nextclick.catalog.text import LONGEST_VALUE, as_number, as_text, normalise
from nextclick.events.contract import CatalogRow
from nextclick.events.names import normalised
from nextclick.events.rules import Attribute, Filter, Value, read_date
from nextclick_models.base.arithmetic import DAY
from nextclick_models.base.attributes import INFINITY

# What a filter may test beside the attributes and `item_id`.
FIELDS = ("title", "url", "image", "price", "available", "group", "published_at")
ITEM_ID, PRICE = "itemid", "price"  # as `name_of` spells them

Selection = tuple[Filter, ...]  # all must pass
Ranges = tuple[tuple[int, int], ...]  # of keys: sorted, apart, and with both ends
Facets = Mapping[str, tuple[str, ...]]

NUMBERS: Ranges = ((-INFINITY, INFINITY),)
ANYTHING: Ranges = ((-INFINITY, (1 << 63) - 1),)

_fields_of = attrgetter(*FIELDS)
_pack_number = struct.Struct(">d").pack
_AMOUNT = r"[$€£]? ?(-?\d{1,15}(?:\.\d+)?) ?[$€£]?"
_BETWEEN = re.compile(rf"\[?{_AMOUNT} ?(?:-|–|\.\.|to|:) ?{_AMOUNT}\]?")
_AT_MOST = re.compile(rf"(?:<=?|≤|–|\.\.|up to|under|max|\* to) ?{_AMOUNT}")
_AT_LEAST = re.compile(rf"(?:>=?|≥|from|over|min) ?{_AMOUNT}|{_AMOUNT} ?(?:\+|-|–|\.\.|to \*)")
_ENDS = {"min": "min", "from": "min", "gte": "min", "max": "max", "to": "max", "lte": "max"}


@lru_cache(maxsize=4096)
def name_of(attribute: str) -> str:
    """The one spelling of `Product Type`, `productType` and `product_type`."""
    return normalised(attribute) or attribute


def number_key(number: float) -> int:
    bits = int.from_bytes(_pack_number(abs(number)))
    return -min(bits, INFINITY) if number < 0 else min(bits, INFINITY)


@lru_cache(maxsize=1 << 14, typed=True)  # or True would be taken for 1
def _path_keys(value: str | int) -> tuple[int, ...]:
    text = as_text(value)
    if (number := as_number(text)) == number:
        return (number_key(number),)
    if text[4:5] == "-" and (moment := read_date(text.upper())):
        return (number_key(moment.timestamp()),)
    if ">" not in text or "<" in text or not all(steps := [step.strip() for step in text.split(">")]):
        return (_text_key(text),)
    return tuple(_text_key(">".join(steps[:depth])) for depth in range(len(steps), 0, -1))


def _text_key(text: str) -> int:
    return INFINITY + 1 + (xxh3_64_intdigest(text.encode("utf-8", "replace")) >> 13)


def keys_of(value: Value | datetime) -> tuple[int, ...]:
    """The value's own key, and for `A > B > C` also those of `A > B` and `A`.

    >>> keys_of("4.0") == keys_of(4), keys_of("Shoes>Boots")[1:] == keys_of(" shoes")
    (True, True)
    """
    if isinstance(value, str):
        text = value[: 2 * LONGEST_VALUE]
        is_plain = text.isascii() and text[:1].isalpha() and ">" not in text  # so no number, date or path
        return (_text_key(normalise(text)),) if is_plain else _path_keys(text)
    if isinstance(value, datetime):
        return (number_key((value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()),)
    return (number_key(value),) if isinstance(value, float) else _path_keys(value)


def columns_of(row: CatalogRow) -> list[tuple[str, Attribute | datetime]]:
    fields = [column for column in zip(FIELDS, _fields_of(row), strict=True) if column[1] is not None]
    return [*fields, *row.attributes.items()]


def values_of(row: CatalogRow | None, name: str) -> list[tuple[int, ...]]:
    """The keys of each of the row's values, under any spelling of this name."""
    return [
        keys_of(each)
        for column, value in (columns_of(row) if row else ())
        if name_of(column) == name
        for each in (value if isinstance(value, tuple) else (value,))
    ]


class Condition(NamedTuple):
    """An item meets it if it has a key in the ranges, or one of the ids. If `negated`, the opposite."""

    attribute: str  # as `name_of` spells it
    ranges: Ranges = ()
    item_ids: frozenset[str] = frozenset()
    negated: bool = False

    def holds(self, item_id: str, row: CatalogRow | None) -> bool:
        if self.attribute == ITEM_ID:
            return (item_id in self.item_ids) != self.negated
        keys = (key for keys in values_of(row, self.attribute) for key in keys)
        return any(low <= key <= high for key in keys for low, high in self.ranges) != self.negated


class Context(Struct, gc=False):
    """What filters may refer to. They take `in_view` for an item without values if it is None."""

    now: float = 0.0
    in_view: CatalogRow | None = None
    facets: Facets | None = None


def conditions(selection: Iterable[Filter], context: Context) -> tuple[Condition, ...]:
    found: list[Condition] = []
    for test in selection:
        name = name_of(test.attribute)
        if test.any_of:
            found.append(one_of(name, test.any_of))
        if test.none_of:
            found.append(one_of(name, test.none_of)._replace(negated=True))
        if test.min is not None or test.max is not None:
            found.append(Condition(name, _between(test.min, test.max)))
        if test.max_age_days is not None:
            found.append(Condition(name, _between(context.now - test.max_age_days * DAY, None)))
        if test.relative:
            found.append(_compared(name, test.relative, context.in_view))
        for facet, values in (context.facets or {}).items() if test.facet else ():
            attribute, end = _split(facet, {name_of(test.facet or "")})
            if attribute:
                found.append(_chosen(name, end or _split(facet, {name})[1], values))
    return tuple(found)


def facet_conditions(facets: Facets, names: frozenset[str]) -> tuple[Condition, ...]:
    """For the facets that name one of these attributes, or an end of its range as `price_max` does."""
    found = [_facet_condition(facet, tuple(values), names) for facet, values in facets.items()]
    return tuple(filter(None, found))


@lru_cache(maxsize=4096)
def _facet_condition(facet: str, values: tuple[str, ...], names: frozenset[str]) -> Condition | None:
    name, end = _split(facet, names)
    return _chosen(name, end, values) if name else None


def one_of(name: str, values: Iterable[Value]) -> Condition:
    if name == ITEM_ID:
        return Condition(name, item_ids=frozenset(map(str, values)))
    return Condition(name, merged((key, key) for key in (keys_of(value)[0] for value in values)))


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    found: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if found and low <= found[-1][1] + 1:
            found[-1] = found[-1][0], max(high, found[-1][1])
        elif low <= high:
            found.append((low, high))
    return tuple(found)


def _between(lowest: float | str | None, highest: float | str | None) -> Ranges:
    low = -INFINITY if lowest is None else keys_of(lowest if isinstance(lowest, str) else float(lowest))[0]
    if isinstance(highest, str) and len(highest) == len("2026-01-31") and (day := read_date(highest)):
        highest = day.timestamp() + DAY - 1e-3  # a last day counts whole
    high = (
        INFINITY if highest is None else keys_of(highest if isinstance(highest, str) else float(highest))[0]
    )
    return merged([(low, high)]) if high <= INFINITY else ()


def _compared(name: str, relation: str, in_view: CatalogRow | None) -> Condition:
    own = [keys[0] for keys in values_of(in_view, name)]
    if relation in ("same", "different"):
        return Condition(name, merged((key, key) for key in own), negated=relation == "different")
    if not (numbers := [key for key in own if key < INFINITY]):
        return Condition(name)
    beyond = (max(numbers) + 1, INFINITY) if relation == "higher" else (-INFINITY, min(numbers) - 1)
    return Condition(name, (beyond,))


def _split(facet: str, names: Collection[str]) -> tuple[str | None, str | None]:
    """The one of these names that the facet is about, and which end of a range it gives, if any."""
    name = name_of(facet)
    if name in names:
        return name, None
    for word, end in _ENDS.items():
        for rest in name.removeprefix(word), name.removesuffix(word):
            if rest in names:
                return rest, end
    return None, None


def _chosen(name: str, end: str | None, values: tuple[str, ...]) -> Condition:
    """A facet's values. Each stands for itself, and for the range that it spells. A price is a ceiling."""
    exact = one_of(name, values)
    ranges = list(exact.ranges)
    for text in map(as_text, values):
        key = keys_of(text)[0]
        if key < INFINITY and (end or name == PRICE):
            bound = as_number(text) if as_number(text) == as_number(text) else text.upper()
            ranges += _between(bound, None) if end == "min" else _between(None, bound)
        elif spelled := range_in(text):
            ranges += _between(*spelled)
    return exact._replace(ranges=merged(ranges))


def range_in(text: str) -> tuple[float | None, float | None] | None:
    """
    >>> range_in("100-300"), range_in("up to $300"), range_in("4+"), range_in("300")
    ((100.0, 300.0), (None, 300.0), (4.0, None), None)
    """
    if found := _BETWEEN.fullmatch(text):
        return float(found[1]), float(found[2])
    if found := _AT_MOST.fullmatch(text):
        return None, float(found[1])
    if found := _AT_LEAST.fullmatch(text):
        return float(found[1] or found[2]), None
    return None
