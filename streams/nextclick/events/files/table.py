"""The one reader of tables, for events and catalogs: CSV and its kin, and workbooks."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nextclick.errors import NextclickError
from nextclick.events import limits
from nextclick.events.files.sources import WORKBOOKS, Source
from nextclick.events.names import Names, squeezed
from nextclick.events.values import Invalid, shown

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
Cells = list[Any]


@dataclass(frozen=True)
class Layout:
    """What a kind of table is known by. Its header is the first row that has one of the `keys`."""

    names: Names
    keys: tuple[str, ...]
    advice: str

    def is_header(self, cells: Cells) -> bool:
        keys = {squeezed(key) for key in self.keys}
        return any(isinstance(cell, str) and squeezed(cell) in keys for cell in cells)


class Table:
    def __init__(self, source: Source, layout: Layout, encoding: str | None = None) -> None:
        self.source = source
        self._layout = layout
        self._cells = self._workbook() if source.head.startswith(WORKBOOKS) else self._text(encoding)
        self._header = next(self._cells())[1]
        self.columns = self._column_names()

    def rows(self) -> Iterator[tuple[int, Cells, dict[str, Any] | Invalid]]:
        """Each row's line, its cells, and its filled cells by column, or why they do not fit the header."""
        columns, header = self.columns, self._header
        width = len(columns)
        for line, cells in itertools.islice(self._cells(), 1, None):
            row = {name: cell for name, cell in zip(columns, cells, strict=False) if cell != ""}
            if len(cells) > width and any(cells[width:]):
                detail = f"{len(cells)} cells under {width} columns; quote cells that hold the separator"
                yield line, cells, Invalid("row has too many cells", detail)
            elif row and cells != header:
                yield line, cells, row

    def _column_names(self) -> list[str]:
        given = [str(cell) for cell in self._header]
        while not given[-1]:
            given.pop()
        columns = [self._layout.names(name) for name in given]
        if any(
            new != old and new in self._layout.names.known for old, new in zip(given, columns, strict=True)
        ):
            # A header that was restyled, as in `Item ID, Main Colour`, was restyled throughout.
            columns = [name.lower().replace(" ", "_") for name in columns]
        for name in columns:
            if name and columns.count(name) > 1:
                raise NextclickError(f"{self.source.name} has two columns named {shown(name)}. Rename one.")
        return columns

    def _find_header(self, top: list[Cells]) -> int:
        found = [index for index, cells in enumerate(top) if self._layout.is_header(cells)]
        if not found:
            widest = [cell for cell in max(top, key=len, default=[]) if cell != ""]
            raise NextclickError(
                f"{self.source.name} has no {self._layout.keys[0]} column, only {str(widest)[:200]}. "
                + self._layout.advice
            )
        # A title may name the key column too, but the header names more columns.
        return max(found, key=lambda index: sum(cell != "" for cell in top[index]) > 1)

    def _text(self, encoding: str | None) -> Callable[[], Iterator[tuple[int, Cells]]]:
        encoding = encoding or self._encoding()
        csv.field_size_limit(max(csv.field_size_limit(), 16 * limits.MESSAGE_BYTES))

        def lines() -> Iterator[str]:
            with io.TextIOWrapper(self.source.open(), encoding, "surrogateescape", newline="") as file:
                yield file.readline(limits.MESSAGE_BYTES).removeprefix("\ufeff")
                yield from file

        top = list(itertools.islice(lines(), _ROWS_ABOVE_HEADER))
        above = self._find_header([re.split(f"[{_SEPARATORS}]", line.strip()) for line in top])
        try:
            separator = csv.Sniffer().sniff(top[above].replace('"', "").strip(), _SEPARATORS).delimiter
        except csv.Error:
            separator = ","  # a single column

        def cells() -> Iterator[tuple[int, Cells]]:
            rest = itertools.islice(lines(), above, None)
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
            line = above + 1
            try:
                for row in reader:
                    yield line, list(map(str.strip, row))
                    line = above + reader.line_num + 1
            except (csv.Error, UnicodeError) as error:
                raise NextclickError(
                    f"{self.source.name}:{line} cannot be read as a table: {error}. Check its quotes."
                ) from None

        return cells

    def _encoding(self) -> str:
        from charset_normalizer import from_bytes

        # Only these can be told apart for sure; a guess among other code pages would garble text silently.
        sample = self.source.head[: len(self.source.head.rpartition(b"\n")[0]) // 2 * 2 or None]
        match = from_bytes(
            self.source.head if len(sample) < 200_000 else sample, cp_isolation=_ENCODINGS
        ).best()
        if match is None:
            raise NextclickError(
                f"{self.source.name} is not text in UTF-8, UTF-16 or Windows-1252. "
                "Save it as UTF-8, or name its encoding in input.encoding."
            )
        return match.encoding

    def _workbook(self) -> Callable[[], Iterator[tuple[int, Cells]]]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with self.source.open() as file:
                book = CalamineWorkbook.from_filelike(file)
            sheets = [
                book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names
            ]
        except CalamineError as error:
            raise NextclickError(f"{self.source.name} is not a workbook: {error}. Save it as CSV.") from None
        tables = [rows for rows in sheets if any(map(self._layout.is_header, rows[:_ROWS_ABOVE_HEADER]))]
        if len(tables) > 1:
            raise NextclickError(f"{self.source.name} has {len(tables)} such sheets. Save each as CSV.")
        rows: list[Cells] = (tables or sheets or [[]])[0]
        above = self._find_header(rows[:_ROWS_ABOVE_HEADER])
        return lambda: (
            (line, [cell.strip() if isinstance(cell, str) else cell for cell in row])
            for line, row in enumerate(rows[above:], above + 1)
        )


_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
