"""The records of a file, whichever kind it is."""

import codecs
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from nextclick.errors import NextclickError
from nextclick.events import limits
from nextclick.events.contract import Reject
from nextclick.events.files.sources import PARQUET, Source, reading
from nextclick.events.files.table import Layout, Table
from nextclick.events.rejects import reject
from nextclick.events.values import Invalid

BATCH_ROWS = 4_000
_BLOCK_BYTES = 1 << 19


@dataclass
class Records:
    """Some of a file's records: lines as bytes, rows as mappings. `rejects` are rows that fit no header."""

    name: str
    lines: list[int] | range
    records: list[Any]
    rejects: list[Reject] = field(default_factory=list)

    def origin(self, index: int) -> str:
        return f"{self.name}:{self.lines[index]}"


def read_records(
    source: Source, layout: Layout, encoding: str | None, is_line: Callable[[bytes], bool] = lambda _: False
) -> Iterator[Records]:
    """`is_line` knows the records of formats that have one a line but are not JSON."""
    top = [line.strip() for line in source.head.removeprefix(codecs.BOM_UTF8).strip().splitlines()[:50]]
    with reading(source.name):
        if source.head.startswith(PARQUET):
            from nextclick.events.files.parquet import read_parquet

            yield from read_parquet(source)
        elif not top or any(line.startswith(b'{"') and line.endswith(b"}") for line in top[:1]):
            yield from _lines(source)
        elif top[0].startswith((b"[", b"{")) and (document := _document(source)) is not None:
            yield from document
        elif any(line.startswith(b"{") or is_line(line) for line in top):
            yield from _lines(source)
        else:
            yield from _rows(Table(source, layout, encoding))


def _lines(source: Source) -> Iterator[Records]:
    first = 1
    with source.open() as file:
        while block := file.read(_BLOCK_BYTES):
            block += file.readline(limits.MESSAGE_BYTES + 1)
            if not block.endswith(b"\n"):  # too long to accept: skip the rest of it
                while (rest := file.readline(_BLOCK_BYTES)) and not rest.endswith(b"\n"):
                    pass
            lines = (block.removeprefix(codecs.BOM_UTF8) if first == 1 else block).splitlines()
            numbers: list[int] | range = range(first, first + len(lines))
            first += len(lines)
            if not all(map(bytes.strip, lines)):
                numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
                lines = [line for line in lines if line.strip()]
            yield Records(source.name, numbers, lines)


def _document(source: Source) -> Iterator[Records] | None:
    with source.open() as file:
        data = file.read().removeprefix(codecs.BOM_UTF8).strip()
    try:
        elements = msgspec.json.decode(data if data[:1] == b"[" else b"[%b]" % data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        if data[:1] == b"[":
            raise NextclickError(f"{source.name} is not valid JSON: {error}. Correct it.") from None
        return None
    return iter([Records(source.name, range(1, len(elements) + 1), list(map(bytes, elements)))])


def _rows(table: Table) -> Iterator[Records]:
    rows = table.rows()
    while some := list(itertools.islice(rows, BATCH_ROWS)):
        lines, records, rejects = [], [], []
        for line, cells, row in some:
            if isinstance(row, Invalid):
                rejects.append(reject(row, f"{table.source.name}:{line}", cells))
            else:
                lines.append(line)
                records.append(row)
        yield Records(table.source.name, lines, records, rejects)
