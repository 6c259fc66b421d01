"""Opens a snapshot of any released format, and finds things in it by name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype
from xxhash import xxh3_128

from nextclick.engine.snapshot import embedded, format_1
from nextclick.engine.snapshot.format import HEAD, MAGIC, PIECE, VERSION, Contents, Section, pieces
from nextclick.errors import NextclickError
from nextclick_models.base.compiled import Array

T = TypeVar("T")


@contextmanager
def as_misfit() -> Iterator[None]:
    """For contents that are wrong though their checksum is right, as those of another build may be."""
    try:
        yield
    except (NextclickError, OSError, MemoryError):
        raise
    except Exception as error:
        raise NextclickError(f"The snapshot does not fit this release: {error}. Use another one.") from None


class SnapshotReader:
    """Has the records at once. The arrays are read by `fill`, once, and the file must stay open till then."""

    def __init__(self, file: BinaryIO) -> None:
        magic = file.read(len(MAGIC))
        if magic == embedded.MAGIC and isinstance(name := getattr(file, "name", None), str | Path):
            file = embedded.stored_snapshot(Path(name))
            if not (magic := file.read(len(MAGIC))):
                raise NextclickError(f"{name} holds no snapshot yet. Stop its server, which writes one.")
        of_host = {} if magic == MAGIC else format_1.host_section(magic, file)
        self._file, self._checksum = file, xxh3_128(MAGIC)
        version, length = HEAD.unpack(self._take(HEAD.size))
        if not 1 <= version <= VERSION:
            raise NextclickError(
                f"The snapshot has format {version}, and this release reads {VERSION}. Upgrade nextclick."
            )
        encoded = b"".join(self._take(min(PIECE, length - start)) for start in range(0, length, PIECE))
        self._check()
        with as_misfit():
            contents = (
                format_1.contents(encoded) if version == 1 else msgspec.msgpack.decode(encoded, type=Contents)
            )
        self.sections, self._arrays = contents.sections | of_host, contents.arrays

    def record(self, section: str, kind: type[T], version: int = 1) -> T:
        if section not in self.sections:
            raise NextclickError(f"The snapshot has no section {section}. Check that it is the right file.")
        self._require(section, version)
        with as_misfit():
            return msgspec.msgpack.decode(self.sections[section].record, type=kind)

    def names_in(self, section: str) -> set[str]:
        return {stored.name for stored in self._arrays if stored.section == section}

    @as_misfit()
    def fill(self, sections: Mapping[str, Section]) -> None:
        """What the snapshot lacks is left as it is, and what `sections` lack is passed over."""
        for name in sections.keys() & self.sections.keys():
            self._require(name, sections[name].version)
        for stored in self._arrays:
            dtype, target = (
                descr_to_dtype(stored.dtype),
                sections.get(stored.section, Section()).arrays.get(stored.name),
            )
            target = target if target is None or len(target) <= stored.shape[0] else target[: stored.shape[0]]
            if target is not None and (target.dtype, target.shape) == (dtype, stored.shape):
                self._read_into(target)
                continue
            self._read_into(found := np.zeros(stored.shape, dtype))
            if target is not None:
                _copy_by_name(found, target, f"{stored.section}.{stored.name}")
        self._check()

    def _require(self, section: str, version: int) -> None:
        if (stored := self.sections[section].version) != version:
            raise NextclickError(
                f"The snapshot's section {section} has version {stored}, and this release reads {version}. "
                "Upgrade nextclick."
            )

    def _read_into(self, array: Array) -> None:
        for pages in pieces(array):
            bitmap = np.frombuffer(self._take((len(pages) + 7) // 8), np.uint8)
            used = np.unpackbits(bitmap, count=len(pages)).astype(np.bool_)
            stored = self._take(int(used.sum()) * pages.shape[1])
            pages[used] = np.frombuffer(stored, np.uint8).reshape(-1, pages.shape[1])
            # Reading first spares the system from lending pages that are zero already.
            unused = np.flatnonzero(~used)
            pages[unused[pages[unused].any(axis=1)]] = 0

    def _take(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(data) < size:
            raise NextclickError("The snapshot is damaged: it ends too soon. Use an earlier one.")
        self._checksum.update(data)
        return data

    def _check(self) -> None:
        if self._file.read(16) != self._checksum.digest():
            raise NextclickError("The snapshot is damaged: its checksum is wrong. Use an earlier one.")


def _copy_by_name(stored: Array, target: Array, name: str) -> None:
    """The target may have other fields, and may be larger."""
    if stored.dtype.names and target.dtype.names:
        for field in set(stored.dtype.names) & set(target.dtype.names):
            _copy_by_name(stored[field], target[field], f"{name}.{field}")
    elif stored.ndim == target.ndim and np.less_equal(stored.shape, target.shape).all():
        target[tuple(map(slice, stored.shape))] = stored
    else:
        raise NextclickError(f"The snapshot's {name} does not fit this release. Upgrade nextclick.")
