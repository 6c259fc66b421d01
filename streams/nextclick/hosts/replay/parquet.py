"""Parquet written as it comes, on another core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from typing import Any

import msgspec
import polars as pl
from msgspec import inspect
from polars.io.plugins import register_io_source

from nextclick.hosts.replay.destinations import whole_file, writing

MakeFrame = Callable[[], pl.DataFrame]
Convert = Callable[[Any], Any]
_SCALARS: dict[type, pl.DataType] = {
    inspect.StrType: pl.String(),
    inspect.LiteralType: pl.String(),
    inspect.IntType: pl.Int64(),
    inspect.FloatType: pl.Float64(),
    inspect.BoolType: pl.Boolean(),
    inspect.DateTimeType: pl.Datetime("us", "UTC"),
}


@contextmanager
def parquet_stream(path: Path, schema: pl.Schema, group_rows: int) -> Iterator[Callable[[MakeFrame], None]]:
    """Gives a function that queues the making of one frame. It waits when the writer is behind."""
    queue: Queue[MakeFrame | None] = Queue(maxsize=4)

    def frames(*_: object) -> Iterator[pl.DataFrame]:
        while make := queue.get():
            yield make()

    def sink() -> None:
        with writing(path):
            try:
                rows = register_io_source(frames, schema=schema)
                rows.sink_parquet(file, compression="lz4", statistics=False, row_group_size=group_rows)
            except pl.exceptions.PolarsError as error:
                raise OSError(str(error).partition("\n")[0]) from None

    with whole_file(path) as file, ThreadPoolExecutor(1) as pool:
        written = pool.submit(sink)

        def put(make: MakeFrame | None) -> None:
            while not written.done():
                with suppress(Full):
                    return queue.put(make, timeout=0.2)
            return written.result()

        try:
            yield put
        finally:
            put(None)
        written.result()


class Columnar:
    """The Parquet form of a record. A mapping becomes a list of `key` and `value`; free-form parts, JSON."""

    def __init__(self, record: type) -> None:
        row, self._convert = _column(inspect.type_info(record))
        assert isinstance(row, pl.Struct)
        self.schema = pl.Schema(row.to_schema())

    def frame(self, records: Sequence[Any]) -> MakeFrame:
        lines = msgspec.json.Encoder().encode_lines(map(self._convert or (lambda same: same), records))
        return lambda: pl.read_ndjson(lines, schema=self.schema)


def _column(kind: inspect.Type) -> tuple[pl.DataType, Convert | None]:
    """The column's type, and what turns a value into its JSON, if anything need."""
    if isinstance(kind, inspect.UnionType):
        kind = next(each for each in kind.types if not isinstance(each, inspect.NoneType))
    if type(kind) in _SCALARS:
        return _SCALARS[type(kind)], None
    if isinstance(kind, inspect.CollectionType):
        inner, convert = _column(kind.item_type)
        return pl.List(inner), convert and (lambda values: list(map(convert, values)))
    if isinstance(kind, inspect.DictType):
        pair = pl.Struct({"key": pl.String(), "value": _column(kind.value_type)[0]})
        return pl.List(pair), lambda pairs: [{"key": key, "value": value} for key, value in pairs.items()]
    if isinstance(kind, inspect.StructType) and not kind.forbid_unknown_fields:
        return _struct(kind)
    return pl.String(), lambda value: msgspec.json.encode(value).decode()


def _struct(kind: inspect.StructType) -> tuple[pl.DataType, Convert]:
    columns = {field.name: _column(field.type) for field in kind.fields}
    converted = [(name, convert) for name, (_, convert) in columns.items() if convert]

    def convert_fields(record: msgspec.Struct) -> dict[str, Any]:
        row = msgspec.structs.asdict(record)
        for name, convert in converted:
            if row[name] is not None:
                row[name] = convert(row[name])
        return row

    return pl.Struct({name: column for name, (column, _) in columns.items()}), convert_fields
