"""Checked rows in a temporary file, so that a large feed is never held in memory."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

import msgspec
from xxhash import xxh3_128

from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow

_BLOCK_ROWS = 250  # a server's clicks wait while it looks at one block

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[CatalogRow]).decode


def write_spool(rows: Iterable[CatalogRow], file: IO[bytes]) -> str:
    """Gives a digest of the rows."""
    digest, stream = xxh3_128(), iter(rows)
    while block := list(islice(stream, _BLOCK_ROWS)):
        digest.update(packed := _encode(block))
        try:
            file.write(len(packed).to_bytes(4) + packed)
            file.flush()
        except OSError as error:
            raise NextclickError(
                f"Cannot save the feed's rows: {error.strerror}. Make room in TMPDIR."
            ) from None
    return digest.hexdigest()


def read_spool(file: IO[bytes]) -> Iterator[list[CatalogRow]]:
    file.seek(0)
    while size := int.from_bytes(file.read(4)):
        yield _decode(file.read(size))
