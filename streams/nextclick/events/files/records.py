"""The records of a file, whichever kind it is."""

import codecs
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from nextclick.events import limits
from nextclick.events.contract import Event, Reject
from nextclick.events.files.columns import Columns
from nextclick.events.files.document import is_document, read_document
from nextclick.events.files.sources import PARQUET, WORKBOOKS, InputFile, find_files, open_source, reading
from nextclick.events.files.table import Layout, Table
from nextclick.events.rejects import reject
from nextclick.events.settings import InputSettings
from nextclick.events.trackers import access_log, snowplow
from nextclick.events.values import Invalid

_BLOCK_BYTES = 1 << 19
_MIXED_ENCODING = "text is not in the encoding that the file begins in"
_JSON_LINE = re.compile(rb"\s*\{.*\}\s*")


@dataclass
class RecordBlock:
    """Some of a file's records, mostly as bytes. `rejects` are rows of a table that could not be read."""

    name: str
    lines: list[int] | range
    records: list[Any]
    size: int
    rejects: list[Reject] = field(default_factory=list)
    originals: list[str] | None = None

    @property
    def are_events(self) -> bool:
        return bool(self.records) and isinstance(self.records[0], Event)

    def origin(self, index: int) -> str:
        return f"{self.name}:{self.lines[index]}"


def read_records(
    paths: Iterable[Path | str], layout: Layout, settings: InputSettings
) -> Iterator[RecordBlock]:
    for path in find_files(paths):
        with TemporaryDirectory(prefix="nextclick-") as scratch:
            source = open_source(path, Path(scratch))
            with reading(source.name):
                yield from _by_kind(source, layout, settings)


def _by_kind(source: InputFile, layout: Layout, settings: InputSettings) -> Iterator[RecordBlock]:
    head = source.head.removeprefix(codecs.BOM_UTF8)
    top = list(itertools.islice(filter(bytes.strip, head.splitlines()), 50))
    if head.startswith(PARQUET):
        from nextclick.events.files.parquet import read_parquet

        return _numbered(source.name, read_parquet(source, layout))
    if not head.startswith(WORKBOOKS):
        if is_document(head, top):
            records = read_document(source, layout)
            return _numbered(f"{source.name}, record", iter(lambda: list(itertools.islice(records, 500)), []))
        if not top or _is_record_a_line(top):
            return _lines(source)
    return _rows(Table(source, layout, settings.encoding), settings.day_first)


def _numbered(name: str, batches: Iterable[list[Any]]) -> Iterator[RecordBlock]:
    first = 1
    for records in batches:
        some = RecordBlock(name, range(first, first + len(records)), records, 0)
        some.size = 0 if some.are_events else sum(map(len, records))  # the fast path's events are small
        yield some
        first += len(records)


def _is_record_a_line(top: list[bytes]) -> bool:
    if top[0].startswith(b"app_id\t"):
        return False
    return top[0].lstrip()[:1] == b"{" or any(
        _JSON_LINE.fullmatch(line) or access_log.is_line(line) or snowplow.is_tsv(line) for line in top
    )


def _lines(source: InputFile) -> Iterator[RecordBlock]:
    first = 1
    # Latin-1 leaves the bytes as they are, while the library sees to every kind of line end.
    with io.TextIOWrapper(source.open(), "latin-1") as file:
        while text := file.read(_BLOCK_BYTES):
            text += file.readline(limits.MESSAGE_BYTES + 1)
            rest = text
            while rest and not rest.endswith("\n"):  # too long to accept: skip what is left of it
                rest = file.readline(_BLOCK_BYTES)
            block = text.encode("latin-1")
            lines = (block.removeprefix(codecs.BOM_UTF8) if first == 1 else block).splitlines()
            numbers: list[int] | range = range(first, first + len(lines))
            first += len(lines)
            if not all(map(bytes.strip, lines)):
                numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
                lines = [line for line in lines if line.strip()]
            yield RecordBlock(source.name, numbers, lines, len(block))


def _rows(table: Table, day_first: bool | None) -> Iterator[RecordBlock]:
    resolve, encode, rows = Columns(table, day_first).resolve, msgspec.json.Encoder().encode, table.rows()
    while True:
        lines, records, originals, rejects, size = [], [], [], [], 0
        for line, text, row in rows:
            try:
                if isinstance(row, Invalid):
                    raise row
                resolve(row)
                records.append(encode(row))  # as JSON, it can take the parser's fast path
            except (Invalid, UnicodeError) as error:
                why = error if isinstance(error, Invalid) else Invalid(_MIXED_ENCODING, "set input.encoding")
                rejects.append(reject(why, f"{table.name}:{line}", text.rstrip("\r\n")))
            else:
                lines.append(line)
                originals.append(text.rstrip("\r\n"))
            size += len(text)
            if size > _BLOCK_BYTES:
                break
        if not size:
            return
        yield RecordBlock(table.name, lines, records, size, rejects, originals)
