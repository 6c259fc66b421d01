"""Writes an export as Parquet or CSV. The file appears only when it is whole."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from nextclick.errors import NextclickError
from nextclick.hosts.replay.destinations import is_parquet, whole_file, writing
from nextclick.hosts.replay.parquet import parquet_stream

_ROWS_A_GROUP = 100_000
# A spreadsheet runs a cell that starts like a formula, even in quotes. After an apostrophe it is text.
_AS_TEXT = pl.col(pl.String).str.replace(r"^(\s*[-+=@]|[\t\r\n])", "'$1")


def check_destination(path: Path, source: Path | None) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise NextclickError(f"Cannot tell the format of {path}. End its name in .parquet or .csv.")
    if path.exists() and not path.is_file():
        raise NextclickError(f"{path} is not a regular file. Choose another name.")
    if source and source.resolve() == path.resolve():
        raise NextclickError(f"{path} is the input, and would be overwritten. Choose another name.")


def write_table(path: Path, schema: pl.Schema, frames: Iterable[pl.DataFrame]) -> int:
    """Returns the number of rows."""
    rows = 0
    if is_parquet(path):
        with parquet_stream(path, schema, _ROWS_A_GROUP) as put:
            for frame in frames:
                put(frame.clone)
                rows += len(frame)
        return rows
    with whole_file(path) as file:
        with writing(path):
            file.write(f"{','.join(schema)}\n".encode("utf-8-sig"))  # Excel reads UTF-8 only after the mark
        for frame in frames:
            text = frame.with_columns(_AS_TEXT).write_csv(include_header=False, quote_style="non_numeric")
            with writing(path):
                file.write(text.encode())
            rows += len(frame)
    return rows
