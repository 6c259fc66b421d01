"""Parquet, a few thousand rows at a time."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import repeat
from typing import Any, get_args

import msgspec
import polars as pl

from nextclick.errors import NextclickError
from nextclick.events import limits
from nextclick.events.contract import Event, EventType
from nextclick.events.fields import FIELDS, fields_of_kind
from nextclick.events.files.sources import InputFile
from nextclick.events.files.table import Layout
from nextclick.events.values import NO_ID

# Without a slice, polars buffers far more rows than are being parsed.
_ROWS_AHEAD = 500_000
_ROWS_READ = 16_000
_BYTES_GIVEN = 4_000_000
_IDS = fields_of_kind("id")
# A float holds the microseconds of any time before this one.
_LATEST = datetime(2100, 1, 1, tzinfo=UTC).timestamp()


def read_parquet(source: InputFile, layout: Layout) -> Iterator[list[Any]]:
    """Rows as JSON, which polars writes and the parser reads far quicker than Python could build them."""
    try:
        for frame in _frames(pl.scan_parquet(source.path, glob=False)):
            for part in frame.iter_slices(1 + len(frame) * _BYTES_GIVEN // int(frame.estimated_size() + 1)):
                yield (layout.takes_events and frame_events(part)) or _as_json(part, layout)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise NextclickError(f"{source.name} cannot be read as Parquet: {cause}. Export it again.") from None


def _frames(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    for start in range(0, rows.select(pl.len()).collect().item(), _ROWS_AHEAD):
        yield from rows.slice(start, _ROWS_AHEAD).collect_batches(chunk_size=_ROWS_READ)


def frame_events(frame: pl.DataFrame) -> list[Event] | None:
    """The fast path, for a frame of only ids, types and times. None if any row needs interpreting."""
    schema = dict(frame.schema)
    time = schema.pop("timestamp", None)
    if not (
        {"visitor_id", "item_id"} <= schema.keys() <= {*_IDS, "type"}
        and ("type" in schema or "order_id" not in schema)
        and all(kind == pl.String for kind in schema.values())
        and isinstance(time, pl.Datetime)
        and time.time_unit != "ns"
        and not any(column.null_count() for column in frame)
    ):
        return None
    seconds = frame["timestamp"].dt.epoch("us").to_numpy() / 1e6
    ids = pl.col(name for name in _IDS if name in schema)
    checks = [(ids.str.len_bytes() <= limits.ID_LENGTH) & ~ids.is_in(NO_ID) & ~ids.str.contains("[^!-~]")]
    if "type" in schema:
        checks.append(pl.col("type").is_in(get_args(EventType)))
    if (
        seconds.min() < 0
        or seconds.max() >= _LATEST
        or not frame.select(pl.all_horizontal(checks).all()).item()
    ):
        return None
    columns: dict[str, Any] = {"type": repeat("view")} | {name: frame[name].to_list() for name in schema}
    columns["timestamp"] = msgspec.convert(seconds.tolist(), list[datetime], strict=False)
    used = FIELDS[: 1 + max(map(Event.__struct_fields__.index, columns))]
    return list(map(Event, *(columns.get(field.name, repeat(field.default)) for field in used)))


def _as_json(frame: pl.DataFrame, layout: Layout) -> list[bytes]:
    frame = frame.with_columns(_without_bytes(column) for column in frame if "Binary" in str(column.dtype))
    numbers = [c.name for c in frame if c.dtype.is_decimal() and layout.names(c.name) not in layout.ids]
    frame = frame.cast(dict.fromkeys(numbers, pl.Float64))  # decimals would be written as text
    data = frame.write_ndjson().encode()
    for column in frame:
        # Without its empty facets, a row can take the parser's fast path.
        if column.null_count() and layout.names(column.name).startswith(("facet.", "trait.")):
            data = data.replace(f',"{column.name}":null'.encode(), b"")
    return data.splitlines()


def _without_bytes(column: pl.Series) -> pl.Series:
    """polars cannot write bytes as JSON. A nested cell becomes JSON text, which the parser unpacks."""
    as_text = _as_text if column.dtype == pl.Binary else lambda cell: json.dumps(cell, default=_as_text)
    return pl.Series(
        column.name, [None if cell is None else as_text(cell) for cell in column.to_list()], pl.String
    )


def _as_text(cell: object) -> str:
    """Older writers store text as bare bytes; other bytes are most likely an id."""
    if not isinstance(cell, bytes):
        return str(cell)
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()
