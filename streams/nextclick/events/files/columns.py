"""Cells whose meaning depends on the rest of their column: 01/02/2024, 1.234, or the id 7.0."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

from nextclick.errors import NextclickError
from nextclick.events import values
from nextclick.events.files.table import Row, Table
from nextclick.events.times import AmbiguousDate, moment, puts_day_first
from nextclick.events.values import Invalid, shown

_WHOLE_WITH_POINT = re.compile(r"-?\d+\.0+")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
_DAY_NUMBER = re.compile(r"[34]\d{4}[.,]\d+")
_RUN_TOGETHER = re.compile(r"(19|20)\d{12}")
_QUANTITY = re.compile(r"(?![-+]?0\d|\d{16})[-+−]?\d[\d.,\s]*([eE][-+]\d+)?")
_BOOLEAN = re.compile("true|false", re.IGNORECASE)


class Columns:
    """Scans a whole column only when one of its cells is ambiguous."""

    def __init__(self, table: Table, day_first: bool | None) -> None:
        self._table = table
        self._stated_day_first = day_first
        self._day_first = cache(self._find_day_first)
        self._decimal_mark = cache(self._find_decimal_mark)
        self._holds_floats = cache(lambda name: all(map(_WHOLE_WITH_POINT.fullmatch, self._cells(name))))
        layout = table.layout
        kinds = {self._id: layout.ids, self._number: layout.numbers, self._time: layout.times}
        kinds[self._amount] = layout.amounts
        self._readers: list[tuple[str, Callable[[str, str], Any]]] = [
            (name, reader) for reader, names in kinds.items() for name in table.columns if name in names
        ]
        if layout.has_attributes:
            self._readers += self._attribute_readers.items()

    def resolve(self, row: Row) -> None:
        for name, reader in self._readers:
            if type(cell := row.get(name)) is str:
                row[name] = reader(name, cell)

    def _cells(self, name: str) -> Iterator[str]:
        for _, _, row in self._table.rows():
            if not isinstance(row, Invalid) and str(row.get(name, "")) not in values.NO_ID:
                yield str(row[name])

    def _id(self, name: str, cell: str) -> str:
        if "+" in cell and _ROUNDED.fullmatch(cell):
            raise Invalid(f"{name} has lost digits", f"a spreadsheet rounded it to {cell}; export it as text")
        if "." in cell and _WHOLE_WITH_POINT.fullmatch(cell) and self._holds_floats(name):
            return cell.partition(".")[0]
        return cell

    def _number(self, name: str, cell: str) -> float | None:
        mark = self._decimal_mark(name) if values.is_ambiguous_number(cell) else None
        if mark is None and self._table.separator == ";":  # then the point may well mark thousands
            values.refuse_ambiguous_number(name, cell)
        return values.number(name, cell, mark)

    def _amount(self, name: str, cell: str) -> float | str | None:
        return self._number(name, cell) if values.is_ambiguous_number(cell) else cell

    def _find_decimal_mark(self, name: str) -> str | None:
        return next(filter(None, map(values.decimal_mark_of, self._cells(name))), None)

    def _time(self, name: str, cell: str) -> Any:
        if cell[4:5] == "-" and cell[:4].isdecimal():
            return cell
        if cell.isdecimal() and len(cell) in (10, 13):
            return int(cell)
        if _RUN_TOGETHER.fullmatch(cell):
            return moment(f"{cell[:8]}T{cell[8:]}")
        if _ROUNDED.fullmatch(cell) or _DAY_NUMBER.fullmatch(cell):
            raise Invalid(
                "timestamp is a spreadsheet's number", f"{cell}; format the column as date and time"
            )
        try:
            return moment(cell, self._day_first(name) if cell[1:3].strip("0123456789") else None)
        except AmbiguousDate:
            raise NextclickError(
                f"No date in {self._table.name} shows whether the day or the month comes first, as in "
                f"{shown(cell)}. Set input.day_first, or NEXTCLICK_INPUT_DAY_FIRST, to true or false."
            ) from None

    def _find_day_first(self, name: str) -> bool | None:
        if self._stated_day_first is not None:
            return self._stated_day_first
        return next((order for order in map(puts_day_first, self._cells(name)) if order is not None), None)

    @cached_property
    def _attribute_readers(self) -> dict[str, Callable[[str, str], Any]]:
        """An attribute is a number, or true or false, only if that holds for its whole column."""
        others = set(self._table.columns) - self._table.layout.names.known
        numbers, flags = set(others), set(others)
        for _, _, row in self._table.rows():
            if not numbers and not flags:
                break
            if not isinstance(row, Invalid):
                numbers -= {name for name in numbers & row.keys() if not _is_quantity(str(row[name]))}
                flags -= {name for name in flags & row.keys() if not _BOOLEAN.fullmatch(str(row[name]))}
        return {
            name: self._number if name in numbers else values.flag if name in flags else _unpacked
            for name in sorted(others)
        }


def _is_quantity(cell: str) -> bool:
    """False for a code with a leading zero, or a list such as `38,40,42`."""
    if not _QUANTITY.fullmatch(cell):
        return cell.lower() in values.NO_NUMBER
    try:
        values.number("", cell, ".")
    except Invalid:
        return False
    return True


def _unpacked(name: str, cell: str) -> object:
    return values.unpacked(cell)
