"""What a kind of feed calls each field, and which of a file's columns therefore give what."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from nextclick.catalog.feeds.cells import FeedClock, amount
from nextclick.events.names import normalised

Record = dict[str, Any]
Records = Iterator[tuple[int, Record]]  # each with its line
ColumnPlan = list[tuple[str, str]]  # a target and its column; of a target's columns, the last filled one wins

FIELDS = ("item_id", "title", "url", "image", "price", "available", "group", "published_at", "embedding")
SALE_PRICE = "price:sale"


@dataclass(frozen=True)
class Dialect:
    """`sources` names the columns for each target, best first.

    A target is a field, an attribute, or a part of one such as `price:sale`. `assemble` turns records of
    targets into flat rows, and `attribute` names any other column's attribute, or None to leave it out.
    """

    name: str
    sources: Mapping[str, Sequence[str]]
    attribute: Callable[[str], str | None]
    assemble: Callable[[Records, FeedClock], Records]
    is_plain: bool = False  # its values may have any type, and a target has only its best column
    keeps_aliases: bool = False  # a column that stands in for a field is an attribute too


class ColumnMap:
    """A dialect, overridden by `[input.catalog]`. It remembers what it has used, for messages."""

    def __init__(self, dialect: Dialect, mapping: Mapping[str, Sequence[str]]) -> None:
        self.dialect = dialect
        self.used: dict[str, dict[str, None]] = {}
        self.unused: dict[str, None] = {}
        self._mapping = mapping
        replaced = mapping.keys() & {"price", "available"}
        self._sources = {
            target: names for target, names in dialect.sources.items() if field_of(target) not in replaced
        } | dict(mapping)
        self.plan = lru_cache(maxsize=1024)(self._plan)

    def _plan(self, columns: tuple[str, ...]) -> ColumnPlan:
        by_name: dict[str, list[str]] = {}
        for column in sorted(columns, key=lambda column: (not column.startswith("g:"), column not in FIELDS)):
            by_name.setdefault(column_key(column), []).append(column)
        plan: ColumnPlan = []
        taken = {""}
        for target, names in self._sources.items():
            is_mapped = target in self._mapping
            if self.dialect.is_plain and not is_mapped:
                names = [name for name in names if column_key(name) in by_name][:1]
            found = [column for name in names for column in by_name.get(column_key(name), ())]
            plan += [(target, column) for column in reversed(found)]
            if is_mapped or not self.dialect.keeps_aliases:
                taken.update(found)
        taken.update(column for target in self._sources for column in by_name.get(column_key(target), ()))
        for column in columns:
            name = None if column in taken else self.dialect.attribute(column)
            if name and name not in self._sources:
                plan.append((name, column))
        planned = {column for _, column in plan}
        self.unused |= dict.fromkeys(column for column in columns if column and column not in planned)
        for target, column in plan:
            self.used.setdefault(target, {})[column] = None
        return plan


def column_key(name: str) -> str:
    """Case and punctuation do not matter, but a dot leads into another object."""
    return name.casefold() if "." in name else normalised(name.removeprefix("g:"))


def field_of(target: str) -> str:
    return target.partition(":")[0]


def apply_sale(record: Record, is_on: bool = True) -> None:
    """Programs write a sale price of 0 where there is none."""
    price = amount("price", record.pop("price", None))
    sale = amount(SALE_PRICE, record.pop(SALE_PRICE, None))
    if sale and is_on:
        record.setdefault("regular_price", price)
        price = sale
    if price is not None:
        record["price"] = price


@lru_cache(maxsize=1024)
def option_name(name: str) -> str:
    """The attribute for a shop's own option. One called "Title" or "Group" must not replace that field."""
    name = name.lower().replace(" ", "_")
    return f"option_{name}" if column_key(name) in map(column_key, FIELDS) else name
