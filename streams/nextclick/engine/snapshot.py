"""The snapshot format: a version, a MessagePack record, arrays, then a checksum of it all.

Each array is cut into pages, and only pages that are not all zero are stored, after a bitmap of which.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_128

from nextclick.errors import NextclickError
from nextclick_models.compiled import Array

VERSION = 1

_MAGIC = b"nextclick engine"
_HEAD = struct.Struct("<16sI")
_LENGTH = struct.Struct("<Q")
_PAGE = 4096
_PIECE = 4096 * _PAGE


def damaged(why: str) -> NextclickError:
    return NextclickError(f"The snapshot is damaged: {why}. Use an earlier one.")


def write(file: BinaryIO, record: bytes, arrays: Iterable[Array]) -> None:
    checksum = xxh3_128()

    def put(data: bytes | memoryview) -> None:
        checksum.update(data)
        file.write(data)

    put(_HEAD.pack(_MAGIC, VERSION) + _LENGTH.pack(len(record)))
    put(record)
    file.write(checksum.digest())  # the record says how much to allocate, so it is checked before use
    for array in arrays:
        for pages in _pieces(array):
            used = pages.max(axis=1) > 0
            put(np.packbits(used).data)
            put((pages if used.all() else pages[used]).reshape(-1).data)
    file.write(checksum.digest())


class Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._checksum = file, xxh3_128()

    def record(self) -> bytes:
        magic, version = _HEAD.unpack(self._take(_HEAD.size))
        if magic != _MAGIC:
            raise NextclickError("This is not a nextclick snapshot. Check the path.")
        if version != VERSION:
            raise NextclickError(
                f"The snapshot has format {version}, and this release reads {VERSION}. Upgrade nextclick."
            )
        (length,) = _LENGTH.unpack(self._take(_LENGTH.size))
        record = b"".join(self._take(min(_PIECE, length - start)) for start in range(0, length, _PIECE))
        self._check()
        return record

    def fill(self, arrays: Iterable[Array]) -> None:
        for array in arrays:
            for pages in _pieces(array):
                bitmap = np.frombuffer(self._take((len(pages) + 7) // 8), np.uint8)
                used = np.unpackbits(bitmap, count=len(pages)).astype(np.bool_)
                stored = self._take(int(used.sum()) * pages.shape[1])
                pages[used] = np.frombuffer(stored, np.uint8).reshape(-1, pages.shape[1])
                # Reading first spares the system from lending pages that are zero already.
                unused = np.flatnonzero(~used)
                pages[unused[pages[unused].any(axis=1)]] = 0
        self._check()

    def _take(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(data) < size:
            raise damaged("it ends too soon")
        self._checksum.update(data)
        return data

    def _check(self) -> None:
        if self._file.read(16) != self._checksum.digest():
            raise damaged("its checksum is wrong")


def _pieces(array: Array) -> Iterator[Array]:
    """Views of the array's bytes, each with one row a page."""
    data = array.reshape(-1, copy=False).view(np.uint8)
    whole = len(data) // _PAGE * _PAGE
    for start in range(0, whole, _PIECE):
        yield data[start : min(start + _PIECE, whole)].reshape(-1, _PAGE)
    if whole < len(data):
        yield data[whole:].reshape(1, -1)
