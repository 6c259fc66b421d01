"""The one reader of tables, for events and catalogs: CSV and its kin, and workbooks."""

import csv
import io
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from nextclick.errors import NextclickError
from nextclick.events import limits
from nextclick.events.files.sources import WORKBOOKS, InputFile
from nextclick.events.names import Names, normalised
from nextclick.events.trackers.addresses import masked
from nextclick.events.values import Invalid, shown

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_LONGEST_LINE = 16_000_000
_EMPTY_ROWS = 2_000_000  # twice what a spreadsheet can leave
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?", re.IGNORECASE)

Cells = list[Any]
Row = dict[str, Any]
Lines = Iterator[tuple[int, str, Cells | Invalid]]


@dataclass(frozen=True)
class Layout:
    """The columns of a kind of table. Its header is the first row that has one of the `keys`."""

    names: Names
    keys: tuple[str, ...]
    advice: str
    ids: frozenset[str]
    numbers: frozenset[str]
    times: frozenset[str] = frozenset()
    amounts: frozenset[str] = frozenset()  # numbers that only some rows need, so that others may hold text
    has_attributes: bool = False
    takes_events: bool = False  # no setting changes what a row with the contract's own columns means

    def has_key(self, cells: Cells) -> bool:
        return not set(map(normalised, self.keys)).isdisjoint(normalised(str(cell)) for cell in cells)


class Table:
    def __init__(self, source: InputFile, layout: Layout, encoding: str | None = None) -> None:
        self.name = source.name
        self.layout = layout
        self.separator = ","
        self._source = source
        self._lines = self._workbook() if source.head.startswith(WORKBOOKS) else self._text(encoding)
        header = next(self._lines())[2]
        if isinstance(header, Invalid):
            raise NextclickError(f"The header of {self.name} cannot be read: {header}. Correct it.")
        self._header = header
        self.columns = self._column_names()

    def rows(self) -> Iterator[tuple[int, str, Row | Invalid]]:
        """Each row's line, its text, and its filled cells by column, or why they do not fit the header."""
        last = None
        for row in self._rows():
            if last:
                yield last
            last = row
        if last and not _is_total(last[2]):
            yield last

    def _rows(self) -> Iterator[tuple[int, str, Row | Invalid]]:
        columns, header, width = self.columns, self._header, len(self.columns)
        last_filled = 0
        for line, text, cells in itertools.islice(self._lines(), 1, None):
            if isinstance(cells, Invalid):
                yield line, text, cells
                continue
            row = {name: cell for name, cell in zip(columns, cells, strict=False) if cell != ""}
            if row:
                last_filled = line
            elif line - last_filled > _EMPTY_ROWS:
                raise NextclickError(
                    f"{self.name} has over {_EMPTY_ROWS:,} empty rows after line {last_filled}. Remove them."
                )
            if len(cells) > width and any(cells[width:]):
                detail = f"{len(cells)} cells under {width} columns; quote cells that hold the separator"
                yield line, text, Invalid("row has too many cells", detail)
            elif row and len(cells) == 1 < width:
                yield line, text, Invalid("row has a single cell", f"the header has {width} columns")
            elif row and cells != header:  # files that were joined repeat it
                yield line, text, row

    def _column_names(self) -> list[str]:
        given, names = [str(cell) for cell in self._header], self.layout.names
        while not given[-1]:
            given.pop()
        columns = [names(name) for name in given]
        if any(new != old and new in names.known for old, new in zip(given, columns, strict=True)):
            # A header that was restyled, as in `Item ID, Main Colour`, was restyled throughout.
            columns = [name if name in names.known else name.lower().replace(" ", "_") for name in columns]
        for name, count in Counter(columns).items():
            if name and count > 1:
                raise NextclickError(f"{self.name} has two columns named {shown(name)}. Rename one.")
        return columns

    def _rows_above_header(self, top: list[Cells], parsed: Iterable[Cells]) -> int:
        found = [index for index, cells in enumerate(top) if self.layout.has_key(cells)]
        if not found:
            raise NextclickError(
                f"{self.name} has no {self.layout.keys[0]} column, only {_likely_header(parsed)}. "
                + self.layout.advice
            )
        # A title may name the key column too, but the header has other columns beside it.
        return max(found, key=lambda index: sum(cell != "" for cell in top[index]) > 1)

    def _text(self, encoding: str | None) -> Callable[[], Lines]:
        encoding = encoding or self._source.encoding()
        csv.field_size_limit(max(csv.field_size_limit(), limits.MESSAGE_BYTES))

        def lines() -> Iterator[str]:
            with io.TextIOWrapper(self._source.open(), encoding, "surrogateescape", newline="") as file:
                try:
                    line = file.readline(_LONGEST_LINE).removeprefix("\ufeff")
                    while 0 < len(line) < _LONGEST_LINE - 1:
                        yield line
                        line = file.readline(_LONGEST_LINE)
                except UnicodeError as error:
                    raise NextclickError(f"{self.name} is damaged text: {error}. Export it again.") from None
            if line:
                raise NextclickError(
                    f"{self.name} has a line of over {_LONGEST_LINE:,} characters. Remove it."
                )

        top = [line[:100_000] for line in itertools.islice(lines(), _ROWS_ABOVE_HEADER)]
        if encoding == "utf-16" and "".join(top).startswith(("{", "[")):
            raise NextclickError(f"{self.name} is JSON, but not in UTF-8. Save it as UTF-8.")
        if "\0" in "".join(top)[:8]:
            raise NextclickError(
                f"{self.name} is not text in {encoding}. Name its encoding in input.encoding."
            )
        above = self._rows_above_header([loose_cells(line) for line in top], _parsed(top))
        try:
            bare = re.sub('"[^"]*"', "x", top[above]).replace(" ", "").strip("\r\n")
            self.separator = csv.Sniffer().sniff(bare, _SEPARATORS).delimiter
        except csv.Error:
            self.separator = ","  # a single column
        return lambda: _split(itertools.islice(lines(), above, None), above + 1, self.separator)

    def _workbook(self) -> Callable[[], Lines]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with self._source.open() as file:
                book = CalamineWorkbook.from_filelike(file)
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            ]
        except CalamineError as error:
            raise NextclickError(
                f"{self.name} is not a workbook: {error}. Unpack it, or save it as CSV."
            ) from None
        tables = [rows for rows in sheets if any(map(self.layout.has_key, rows[:_ROWS_ABOVE_HEADER]))]
        if len(tables) > 1:
            raise NextclickError(
                f"{self.name} has {len(tables)} sheets that could be meant. Save one as CSV."
            )
        rows: list[Cells] = (tables or sheets or [[]])[0]
        above = self._rows_above_header(rows[:_ROWS_ABOVE_HEADER], rows[:_ROWS_ABOVE_HEADER])
        return lambda: (
            (
                line,
                "\t".join(map(str, row)),
                [cell.strip() if isinstance(cell, str) else cell for cell in row],
            )
            for line, row in enumerate(rows[above:], above + 1)
        )


def loose_cells(line: str) -> Cells:
    """Before the separator is known."""
    return re.split(f"[{_SEPARATORS}]", line.strip())


def _parsed(top: list[str]) -> Iterator[Cells]:
    separator = max(_SEPARATORS, key=re.sub('"[^"]*"', "", "".join(top)).count)
    yield from (cells for _, _, cells in _split(iter(top), 1, separator) if not isinstance(cells, Invalid))


def _likely_header(top: Iterable[Cells]) -> str:
    """The first row that is as full as most are: a title has fewer cells."""
    rows = [filled for cells in top if (filled := [str(cell) for cell in cells if cell != ""])] or [[]]
    widths = [len(row) for row in rows]
    usual = statistics.median_high([width for width in widths if width > 1] or widths)
    return masked(str(next(row for row in rows if len(row) >= usual))[:1000])


def _split(lines: Iterator[str], number: int, separator: str) -> Lines:
    """A line with an unclosed quote is set aside alone; the lines after it are read again."""
    taken: list[str] = []
    again: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.pop() if again else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
                yield number, "".join(taken), list(map(str.strip, cells))
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            yield number, taken[0], Invalid("row is not valid CSV", str(error))
            number += 1
            again += reversed(taken[1:])
            taken.clear()


def _is_total(row: Row | Invalid) -> bool:
    """A spreadsheet's last row: the word, and otherwise only numbers."""
    words = (
        [] if isinstance(row, Invalid) else [str(c) for c in row.values() if re.search(r"[^\W\d]", str(c))]
    )
    return len(words) == 1 and bool(_TOTAL.fullmatch(words[0]))
