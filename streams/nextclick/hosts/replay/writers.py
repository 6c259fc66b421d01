"""Writers of lists, sessions and rejects, as JSON Lines or Parquet. With no path, they write nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from nextclick.engine.output import Output
from nextclick.hosts.replay.destinations import is_parquet, whole_file, writing

# A session holds all its events and lists, so few go into memory at a time.
_RECORDS_AT_ONCE = 250
_RECORDS_A_GROUP = 1_000
_LISTS_A_GROUP = 16_384
Write = Callable[[Sequence[Any]], None]


@contextmanager
def record_writer(path: Path | None, record: type) -> Iterator[Write]:
    if path is None:
        yield lambda _: None
    elif is_parquet(path):
        from nextclick.hosts.replay.parquet import Columnar, parquet_stream

        columnar = Columnar(record)
        with parquet_stream(path, columnar.schema, _RECORDS_A_GROUP) as put:
            yield _in_parts(lambda records: put(columnar.frame(records)))
    else:
        with whole_file(path) as file:

            def write(records: Sequence[Any]) -> None:
                with writing(path):
                    file.write(msgspec.json.Encoder().encode_lines(records))

            yield _in_parts(write)


@contextmanager
def list_writer(path: Path | None) -> Iterator[Callable[[Output], None]]:
    if path is None:
        yield lambda _: None
    elif is_parquet(path):
        from nextclick.hosts.replay.lists import SCHEMA, lists_frame
        from nextclick.hosts.replay.parquet import parquet_stream

        with parquet_stream(path, SCHEMA, _LISTS_A_GROUP) as put:
            yield lambda output: put(lists_frame(output)) if output.positions else None
    else:
        with whole_file(path) as file:

            def write(output: Output) -> None:
                with writing(path):
                    file.write(b"\n".join([*output.recommendations_json, b""]))

            yield write


def _in_parts(write: Write) -> Write:
    def write_all(records: Sequence[Any]) -> None:
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            write(records[start : start + _RECORDS_AT_ONCE])

    return write_all
