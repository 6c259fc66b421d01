"""The file: a head, the contents as MessagePack, a checksum, the arrays in the contents' order, a checksum.

Each array is cut into pages, and only pages that are not all zero are stored, after a bitmap of which.
"""

import struct
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw, Struct
from numpy.lib.format import dtype_to_descr
from xxhash import xxh3_128

from nextclick_models.base.compiled import Array

VERSION = 2
MAGIC = b"nextclick engine"
HEAD = struct.Struct("<IQ")  # after the magic: the version, and the length of the contents
PIECE = 1 << 24
_PAGE = 4096


class Section(NamedTuple):
    """A new array, or a new field of a record or an array, needs no new `version`. A new meaning does."""

    record: Any = None
    arrays: Mapping[str, Array] = {}
    version: int = 1


class StoredSection(Struct):
    version: int
    record: Raw


class StoredArray(Struct):
    section: str
    name: str
    dtype: Any  # as in a .npy file
    shape: tuple[int, ...]


class Contents(Struct):
    sections: dict[str, StoredSection]
    arrays: list[StoredArray]


def write(file: BinaryIO, sections: Mapping[str, Section]) -> None:
    checksum = xxh3_128()

    def put(data: bytes | memoryview) -> None:
        checksum.update(data)
        file.write(data)

    arrays = [(name, *array) for name, section in sections.items() for array in section.arrays.items()]
    contents = Contents(
        {name: StoredSection(section.version, section.record) for name, section in sections.items()},
        [StoredArray(owner, name, dtype_to_descr(array.dtype), array.shape) for owner, name, array in arrays],
    )
    encoded = msgspec.msgpack.encode(contents)
    put(MAGIC + HEAD.pack(VERSION, len(encoded)))
    put(encoded)
    file.write(checksum.digest())  # the contents say how much to allocate, so they are checked before use
    for *_, array in arrays:
        for pages in pieces(array):
            used = pages.max(axis=1) > 0
            put(np.packbits(used).data)
            put((pages if used.all() else pages[used]).reshape(-1).data)
    file.write(checksum.digest())


def pieces(array: Array) -> Iterator[Array]:
    """Views of the array's bytes, each with one row a page."""
    data = array.reshape(-1, copy=False).view(np.uint8)
    whole = len(data) // _PAGE * _PAGE
    for start in range(0, whole, PIECE):
        yield data[start : min(start + PIECE, whole)].reshape(-1, _PAGE)
    if whole < len(data):
        yield data[whole:].reshape(1, -1)
