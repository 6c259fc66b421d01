"""The snapshot inside embedded mode's SQLite file."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from nextclick.errors import NextclickError

MAGIC = b"SQLite format 3\0"


def stored_snapshot(path: Path) -> io.BufferedReader:
    """Empty if the server has taken none."""
    return io.BufferedReader(_PartStream(_parts(path)))


def _parts(path: Path) -> Iterator[bytes]:
    query = "SELECT data FROM snapshot_parts WHERE snapshot = (SELECT id FROM snapshot) ORDER BY place"
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30)
        ) as connection:
            yield from (data for (data,) in connection.execute(query))
    except sqlite3.Error as error:
        raise NextclickError(f"Cannot read a snapshot from {path}: {error}. Check the file.") from None


class _PartStream(io.RawIOBase):
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts, self._part = parts, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._part.readinto(buffer)):
            self._part = io.BytesIO(next(self._parts, b""))
        return size or self._part.readinto(buffer)
