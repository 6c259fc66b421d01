"""Output files: checked before any work, and whole or absent afterwards."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nextclick.errors import NextclickError

_SUFFIXES = (".parquet", ".jsonl", ".ndjson")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    sources = [path for path in inputs if path and path.exists()]
    taken: set[Path] = set()
    for path in filter(None, outputs):
        if path.suffix.lower() not in _SUFFIXES:
            raise NextclickError(f"Cannot tell the format of {path}. End its name in .parquet or .jsonl.")
        if path.resolve() in taken:
            raise NextclickError(f"{path} is named for two outputs. Give each a file of its own.")
        taken.add(path.resolve())
        if path.exists() and not path.is_file():
            raise NextclickError(f"{path} is not a regular file. Choose another name.")
        for source in sources:
            if path.exists() and path.samefile(source):
                raise NextclickError(f"{path} is an input, and would be overwritten. Choose another name.")
            if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
                raise NextclickError(f"{path} is inside the input folder {source}. Write it elsewhere.")


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """The file appears, or replaces an older one, only if the block ends well."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("wb")
    try:
        yield file
        with writing(path):
            file.close()
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
        with suppress(OSError):
            file.close()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NextclickError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder and its free space."
        ) from None
