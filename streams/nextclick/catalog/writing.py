"""Catalog files that `read_catalog` reads back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
import polars as pl

from nextclick.catalog.feeds.spool import read_spool, write_spool
from nextclick.catalog.rows import flatten
from nextclick.catalog.text import as_text
from nextclick.events.contract import CatalogRow

_TYPES = {str: pl.String(), float: pl.Float64(), bool: pl.Boolean(), list: pl.List(pl.String)}


def write_json_lines(rows: Iterable[CatalogRow], file: IO[bytes]) -> None:
    file.writelines(msgspec.json.encode(flatten(row)) + b"\n" for row in rows)


def write_parquet(rows: Iterable[CatalogRow], file: IO[bytes]) -> None:
    """A column has one type, so an attribute with values of several kinds becomes text, or lists of text."""
    kinds: dict[str, set[type]] = defaultdict(set)
    with TemporaryFile() as spool, TemporaryFile() as lines:
        write_spool(rows, spool)
        for block in read_spool(spool):
            for row in block:
                for name, value in flatten(row).items():
                    kinds[name].add(type(value))
        widest = {name: list if list in found else str for name, found in kinds.items() if len(found) > 1}
        for block in read_spool(spool):
            lines.write(
                msgspec.json.Encoder().encode_lines([_widened(flatten(row), widest) for row in block])
            )
        lines.seek(0)
        schema = {name: _TYPES[widest.get(name) or found.pop()] for name, found in kinds.items()}
        if "embedding" in schema:
            schema["embedding"] = pl.List(pl.Float32)
        pl.scan_ndjson(lines, schema=schema).sink_parquet(file)


def _widened(columns: dict[str, Any], widest: Mapping[str, type]) -> dict[str, Any]:
    for name in widest.keys() & columns.keys():
        if not isinstance(value := columns[name], list):
            text = value if isinstance(value, str) else as_text(value)
            columns[name] = [text] if widest[name] is list else text
    return columns
