"""Finding the files that were named, and opening each whatever its name says."""

import gzip
import math
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO, cast

from nextclick.errors import NextclickError

STANDARD_INPUT = "-"
PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP = b"\x1f\x8b"
_OTHER_COMPRESSION = (b"\x28\xb5\x2f\xfd", b"BZh91AY", b"\xfd7zXZ", b"7z\xbc\xaf")
_HEAD_BYTES = 262_144


def find_files(paths: Iterable[Path | str]) -> list[Path]:
    """Folders give their files in order of name, without hidden ones and markers such as `_SUCCESS`."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if path.is_dir():
            inside = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file() and not any(part[0] in "._" for part in file.relative_to(path).parts)
            ]
            if not inside:
                raise NextclickError(f"The folder {path} holds no files. Check the path.")
        elif path.exists() or str(path) == STANDARD_INPUT:
            inside = [path]
        else:
            raise NextclickError(f"There is no file {path}. Check the path.")
        for file in inside:
            found.setdefault(file.resolve(), file)
    return list(found.values())


@dataclass(frozen=True)
class InputFile:
    """A file that can be read more than once. `head` is its start, after any decompression."""

    name: str
    path: Path
    head: bytes
    compressed: bool

    def open(self) -> BinaryIO:
        return cast(BinaryIO, gzip.open(self.path)) if self.compressed else self.path.open("rb")

    def encoding(self) -> str:
        """UTF-8, UTF-16 or Windows-1252. A guess among other code pages would garble text silently."""
        from charset_normalizer import from_bytes

        end = (self.head.rfind(b"\n") + 1) // 2 * 2 if len(self.head) == _HEAD_BYTES else 0
        head = self.head[: end or None]  # whole lines, so that no character is cut in two
        # With its default threshold, the library would pass over valid UTF-8 that has many symbols.
        matches = from_bytes(head, threshold=math.inf, preemptive_behaviour=False)
        chaos = {name: match.chaos for match in matches for name in match.could_be_from_charset}
        if chaos.keys() & {"ascii", "utf_8", "utf_16"}:
            return "utf-16" if "utf_16" in chaos else "utf-8"
        # The library takes UTF-8 with one damaged byte for Windows-1252, which would garble every accent.
        if (
            "cp1252" in chaos
            and chaos["cp1252"] <= matches[0].chaos
            and head.decode(errors="ignore").isascii()
        ):
            return "cp1252"
        raise NextclickError(
            f"{self.name} is not recognised as UTF-8, UTF-16 or Windows-1252. "
            "Save it as UTF-8, or name its encoding in input.encoding."
        )


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise NextclickError(f"{name} is a damaged gzip file: {error}. Copy it again.") from None
    except OSError as error:
        raise NextclickError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from None


def open_source(path: Path, scratch: Path) -> InputFile:
    """Pipes, and compressed files that need seeking, are first copied into `scratch`."""
    name = "standard input" if str(path) == STANDARD_INPUT else str(path)
    with reading(name):
        if str(path) == STANDARD_INPUT:
            path = _copy(sys.stdin.buffer, scratch)
        elif not path.is_file():
            with path.open("rb") as pipe:
                path = _copy(pipe, scratch)
        with path.open("rb") as file:
            compressed = file.read(2) == _GZIP
        with InputFile(name, path, b"", compressed).open() as file:
            head = file.read(_HEAD_BYTES)
            if compressed and head.startswith((PARQUET, *WORKBOOKS)):
                file.seek(0)
                path, compressed = _copy(file, scratch), False
    if head.startswith(_OTHER_COMPRESSION):
        raise NextclickError(f"{name} is compressed, but not with gzip. Unpack it, or pipe it in as -.")
    return InputFile(name, path, head, compressed)


def _copy(file: BinaryIO, scratch: Path) -> Path:
    with NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(file, copy)
    return Path(copy.name)
