"""The records of a file, whichever kind it is."""

import codecs
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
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
from nextclick.events.files.table import Layout, Table, loose_cells
from nextclick.events.files.w3c import FIELDS_LINE, W3cLog
from nextclick.events.rejects import is_refusal, reject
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
    columns: Sequence[str] = ()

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
                yield from read_source(source, layout, settings)


def read_source(source: InputFile, layout: Layout, settings: InputSettings) -> Iterator[RecordBlock]:
    head, top = _start(source)
    if is_table(source, layout):
        return _rows(Table(source, layout, settings.encoding), settings.day_first)
    if head.startswith(PARQUET):
        from nextclick.events.files.parquet import read_parquet

        return _numbered(source.name, read_parquet(source, layout))
    if is_document(head, top):
        records = read_document(source, layout)
        return _numbered(f"{source.name}, record", iter(lambda: list(itertools.islice(records, 500)), []))
    return _w3c_lines(source) if _is_w3c(top) else _lines(source)


def is_table(source: InputFile, layout: Layout) -> bool:
    head, top = _start(source)
    if head.startswith((PARQUET, *WORKBOOKS)):
        return not head.startswith(PARQUET)
    return bool(top) and not (is_document(head, top) or _is_w3c(top) or _is_record_a_line(top, layout))


def _start(source: InputFile) -> tuple[bytes, list[bytes]]:
    """The first bytes, and the first lines that are not blank."""
    head = source.head.removeprefix(codecs.BOM_UTF8)
    return head, list(itertools.islice(filter(bytes.strip, head.splitlines()), 50))


def _is_w3c(top: list[bytes]) -> bool:
    directives = itertools.takewhile(lambda line: line.startswith(b"#"), top)
    return any(line.startswith(FIELDS_LINE) for line in directives)


def _numbered(name: str, batches: Iterable[list[Any]]) -> Iterator[RecordBlock]:
    first = 1
    for records in batches:
        some = RecordBlock(name, range(first, first + len(records)), records, 0)
        some.size = 0 if some.are_events else sum(map(len, records))  # the fast path's events are small
        yield some
        first += len(records)


def _is_record_a_line(top: list[bytes], layout: Layout) -> bool:
    if top[0].lstrip()[:1] == b"{":
        return True
    for line in top:
        if snowplow.is_header(line) or layout.has_key(loose_cells(line[:10_000].decode(errors="replace"))):
            return False  # a table, whatever its cells hold
        if _JSON_LINE.fullmatch(line) or access_log.is_line(line) or snowplow.is_tsv(line):
            return True
    return False


def _w3c_lines(source: InputFile) -> Iterator[RecordBlock]:
    log = W3cLog(source.name)
    for block in _lines(source):
        lines, records, rejects = [], [], []
        for index, line in enumerate(block.records):
            try:
                if combined := log.combined(line):
                    lines.append(block.lines[index])
                    records.append(combined)
            except Invalid as why:
                rejects.append(reject(why, block.origin(index), line))
        yield RecordBlock(source.name, lines, records, block.size, rejects)


def _lines(source: InputFile) -> Iterator[RecordBlock]:
    first = 1
    # Latin-1 leaves the bytes as they are, while the library sees to every kind of line end.
    with io.TextIOWrapper(source.open(), "latin-1") as file:
        while text := file.read(_BLOCK_BYTES):
            text += file.readline(limits.MESSAGE_BYTES + 1)
            rest, cut = text, ""
            while rest and not rest.endswith("\n"):  # too long to accept: skip what is left of it
                rest = file.readline(_BLOCK_BYTES)
                cut = cut or rest.strip()[:1]  # so that it is not taken for a blank line
            text += cut
            if text.isspace():
                first += text.count("\n")
                continue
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
                refused = not isinstance(row, Invalid) and is_refusal(row.get("consent"))
                rejects.append(reject(why, f"{table.name}:{line}", text.rstrip("\r\n"), refused=refused))
            else:
                lines.append(line)
                originals.append(text.rstrip("\r\n"))
            size += len(text)
            if size > _BLOCK_BYTES:
                break
        if not size:
            return
        yield RecordBlock(table.name, lines, records, size, rejects, originals, table.columns)
