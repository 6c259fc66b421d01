"""A feed's files as flat rows under the contract's names, whichever kind they are."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from nextclick.catalog.feeds import shopify, xml
from nextclick.catalog.feeds.cells import PLAIN_PRICE, FeedClock
from nextclick.catalog.feeds.dialect import (
    FIELDS,
    SALE_PRICE,
    ColumnMap,
    Dialect,
    Record,
    Records,
    column_key,
    field_of,
)
from nextclick.catalog.feeds.merchant import MERCHANT, is_merchant
from nextclick.catalog.feeds.news import ATOM, RSS
from nextclick.catalog.feeds.plain import ID_COLUMNS, plain
from nextclick.catalog.feeds.woocommerce import WOOCOMMERCE, is_woocommerce
from nextclick.errors import NextclickError
from nextclick.events import limits, values
from nextclick.events.files.columns import Columns
from nextclick.events.files.records import is_table, read_source
from nextclick.events.files.sources import WORKBOOKS, InputFile, open_source, reading
from nextclick.events.files.table import Layout, Row, Table
from nextclick.events.names import Names
from nextclick.events.settings import InputSettings
from nextclick.events.values import Invalid, shown

_ADVICE = 'Name the column of the ids that events use: item_id = "..." under [input.catalog].'
_IDS = ("item_id", "item_id:number", "group", "group:parent", "group:sku")
_PRICES = ("price", SALE_PRICE, "regular_price")
_SINGLE = frozenset({*FIELDS, "description"})
_TARGETS = Names([*FIELDS, "sale_price"])


class FeedReader:
    """Reading raises `Invalid` at a wrong row. `wrong` words that, or any fault in the row last given."""

    def __init__(self, files: Mapping[Path, str], settings: InputSettings) -> None:
        self.clock = FeedClock(settings.day_first)
        self.lacks_line_end = False  # of a table's last row
        self.columns = ColumnMap(plain((), is_header=False), {})
        self._files, self._settings = files, settings
        self._mapping = {
            _target(name): tuple(filter(None, [given] if isinstance(given, str) else given))
            for name, given in settings.catalog.items()
        }
        self._name, self._line = "", 0

    def __iter__(self) -> Iterator[Record]:
        for path, name in self._files.items():
            with TemporaryDirectory(prefix="nextclick-") as scratch:
                source = _opened(path, name, Path(scratch))
                self._name = source.name
                with reading(source.name):
                    records = self._open(source)
                    for line, record in self.columns.dialect.assemble(records, self.clock):
                        self._line = line
                        yield record
                if self.columns.used:
                    self._check_mapping()

    def wrong(self, why: Invalid) -> NextclickError:
        target, _, problem = why.reason.partition(" ")
        target = "published_at" if target == "timestamp" else target
        if columns := self.columns.used.get(target):
            why = Invalid(f"{' or '.join(reversed(columns))} {problem}", why.detail)
        return NextclickError(f"Wrong catalog row at {self._name}:{self._line}: {why}. Correct it.")

    def describe(self) -> list[str]:
        """Which columns gave what, a line for each field."""
        used: dict[str, list[str]] = {}
        for target, columns in self.columns.used.items():
            used.setdefault(field_of(target), []).extend(reversed(columns))
        if handles := self.columns.used.get("group:handle"):
            used.setdefault("item_id", []).extend(handles)
        lines = {name: ", ".join(used.pop(name)) for name in FIELDS if name in used}
        lines.setdefault("available", "no column says, so every item is")
        lines["attributes"] = ", ".join(
            name.casefold() if _is_named(name, columns) else f"{name} ({', '.join(columns)})"
            for name, columns in used.items()
        )
        lines["not used"] = ", ".join(self.columns.unused)
        return [f"{name:<13} {text[:2000]}" for name, text in lines.items() if text]

    def _open(self, source: InputFile) -> Records:
        if xml.is_xml(source.head):
            root = xml.root_of(source)
            first, records = _peek(xml.read_items(source, root))
            sells = any(name.startswith("g:") or name == "price" for name in first)
            self._use(MERCHANT if sells else ATOM if root == "feed" else RSS)
            return ((line, _without_repeats(record)) for line, record in self._renamed(records))
        keys = self._mapping.get("item_id", ())
        layout = Layout(Names(()), ("item_id", *keys), _ADVICE, frozenset(), frozenset())
        headed = replace(layout, keys=(*keys, *ID_COLUMNS, "g:id", *shopify.KEY_COLUMNS))
        if is_table(source, headed):
            return self._table(Table(source, headed, self._settings.encoding), source)
        ids = frozenset({*keys, *ID_COLUMNS, "group"})
        first, records = _peek(self._objects(source, replace(layout, names=Names(ids), ids=ids)))
        self._use(plain(list(first), is_header=False))
        return self._renamed(records)

    def _use(self, dialect: Dialect) -> None:
        self.columns = ColumnMap(dialect, self._mapping)

    def _check_mapping(self) -> None:
        for target, names in self._mapping.items():
            if names and target not in self.columns.used:
                known = [*chain.from_iterable(self.columns.used.values()), *self.columns.unused]
                raise NextclickError(
                    f"{self._name} has no column {shown(names[0])}, only {str(known)[:500]}. "
                    "Correct [input.catalog]."
                )

    def _renamed(self, records: Records) -> Records:
        plan = self.columns.plan
        for self._line, record in records:
            renamed = {
                target: value
                for target, column in plan(tuple(record))
                if (value := record[column]) is not None and value != ""
            }
            if "item_id" not in renamed:
                raise Invalid("item_id is missing", f"the fields are {str(list(record))[:500]}")
            yield self._line, renamed

    def _objects(self, source: InputFile, layout: Layout) -> Records:
        paths = [name for names in self._mapping.values() for name in names if "." in name]
        for block in read_source(source, layout, self._settings):
            self._name = block.name
            for self._line, data in zip(block.lines, block.records, strict=True):
                if len(data) > limits.MESSAGE_BYTES:
                    raise Invalid("row is too large", f"the limit is {limits.CATALOG_ROW_BYTES:,} bytes")
                if not isinstance(record := values.decode_json(data), dict):
                    raise Invalid("a row must be an object", shown(record))
                for path in paths:
                    _lift(record, path)
                yield self._line, record

    def _table(self, table: Table, source: InputFile) -> Records:
        self._use(dialect := _dialect_of(table.columns))
        plan = self.columns.plan(tuple(table.columns))
        self._check_mapping()

        def columns(*targets: str) -> frozenset[str]:
            return frozenset(column for target, column in plan if target in targets)

        prices = columns(*_PRICES[: 2 if dialect.is_plain else 3])
        untyped = {*columns(*FIELDS, SALE_PRICE), *self.columns.unused}
        table.layout = replace(
            table.layout,
            names=Names(untyped),
            ids=columns(*_IDS),
            numbers=prices,
            times=columns("published_at"),
            has_attributes=dialect.is_plain,
        )
        resolve = Columns(table, self._settings.day_first).resolve
        custom = [column for target, column in plan if target not in dialect.sources and ":" not in target]
        may_hold_lists = [] if dialect.is_plain else [column for column in custom if column not in untyped]
        is_workbook = source.head.startswith(WORKBOOKS)

        def records() -> Records:
            last = "\n"
            for self._line, text, row in table.rows():
                if isinstance(row, Invalid):
                    row = _unquoted(table, text, row)
                if is_workbook and not dialect.is_plain:
                    row = {column: _cell_text(cell) for column, cell in row.items()}
                if text[-1] not in "\r\n" and not is_workbook:
                    self._check_last_row(table, text, last)
                for column in prices:
                    if type(cell := row.get(column)) is str and (found := PLAIN_PRICE.fullmatch(cell)):
                        row[column] = float(found[1])
                for column in may_hold_lists:
                    if type(cell := row.get(column)) is str and cell[0] == "[":
                        row[column] = values.unpacked(cell)
                resolve(row)
                yield self._line, {target: row[column] for target, column in plan if column in row}
                last = text

        return records()

    def _check_last_row(self, table: Table, text: str, before: str) -> None:
        self.lacks_line_end = True
        cells, usual = (len(next(csv.reader([row], delimiter=table.separator))) for row in (text, before))
        if cells < len(table.columns) <= usual:
            raise NextclickError(
                f"{self._name} is cut short: line {self._line} ends after {cells} of {usual} columns. "
                "Export it again."
            )


def _opened(path: Path, name: str, scratch: Path) -> InputFile:
    """A download is named by its URL, and not by its temporary file."""
    try:
        source = open_source(path, scratch)
    except NextclickError as error:
        raise NextclickError(str(error).replace(str(path), name)) from None
    return source if name == str(path) else replace(source, name=name)


def _target(name: str) -> str:
    name = _TARGETS(name)
    return SALE_PRICE if name == "sale_price" else name.casefold()


def _dialect_of(columns: list[str]) -> Dialect:
    keys = set(map(column_key, columns))
    if "itemid" not in keys:
        if shopify.is_shopify(keys):
            return shopify.shopify(keys)
        if is_woocommerce(keys):
            return WOOCOMMERCE
        if is_merchant(keys):
            return MERCHANT
    return plain(columns, is_header=True)


def _peek(records: Records) -> tuple[Record, Records]:
    first = next(records, None)
    return (first[1], chain([first], records)) if first else ({}, records)


def _without_repeats(record: Record) -> Record:
    """An XML element that is given twice makes a list. Where only one value fits, the first counts."""
    for target, value in record.items():
        if type(value) is list and field_of(target) in _SINGLE:
            record[target] = value[0]
    return record


def _lift(record: Record, path: str) -> None:
    """Moves the value at a path such as `pricing.amount` to the top, under that name."""
    *outer, last = path.split(".")
    inner: object = record
    for step in outer:
        inner = inner.get(step) if isinstance(inner, dict) else None
    if isinstance(inner, dict) and last in inner:
        record[path] = inner.pop(last)


def _unquoted(table: Table, text: str, why: Invalid) -> Row:
    """Programs that write tabs often quote nothing, not even a title that begins with a quotation mark."""
    cells = text.rstrip("\r\n").split("\t")
    if table.separator != "\t" or len(cells) != len(table.columns) or text[-1] not in "\r\n":
        raise why
    return {column: cell.strip() for column, cell in zip(table.columns, cells, strict=True) if cell.strip()}


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _is_named(name: str, columns: list[str]) -> bool:
    return list(map(column_key, columns)) == [column_key(name)]
