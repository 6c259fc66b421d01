"""Parquet, a few thousand rows at a time."""

from collections.abc import Iterator

import polars as pl

from nextclick.errors import NextclickError
from nextclick.events.files.records import BATCH_ROWS, Records
from nextclick.events.files.sources import Source


def read_parquet(source: Source) -> Iterator[Records]:
    first = 1
    try:
        for frame in pl.scan_parquet(source.path, glob=False).collect_batches(chunk_size=BATCH_ROWS):
            # As JSON, rows take the parser's short cut.
            lines = frame.write_ndjson().encode().splitlines()
            yield Records(source.name, range(first, first + len(lines)), lines)
            first += len(lines)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise NextclickError(f"{source.name} cannot be read as Parquet: {cause}. Export it again.") from None
