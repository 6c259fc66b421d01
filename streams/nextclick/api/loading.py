"""The files of `--catalog` and `--rules`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from nextclick.catalog.rows import read_catalog
from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend
from nextclick.rules.files import read_rules


async def load_catalog(backend: Backend, path: Path, data: Path) -> None:
    with _unless_loaded(
        path, data / "catalog.loaded", bool(backend.catalog or backend.catalog.removed)
    ) as new:
        if new:
            await backend.change_catalog(list(read_catalog(path, backend.settings.input)))


async def load_rules(backend: Backend, path: Path, data: Path) -> None:
    """If the file changes a rule several times, only the last change is applied."""
    changes, now = read_rules(path), datetime.now(UTC)
    for change in changes:
        if change.at and change.at > now:
            raise NextclickError(
                f"The change of {change.id!r} in {path} lies in the future. Use starts_at for that."
            )
    with _unless_loaded(path, data / "rules.loaded", bool(await backend.rule_history())) as new:
        last = {change.id: change for change in changes}.values()
        if new and (differing := [each for each in last if each.rule != backend.rules.get(each.id)]):
            await backend.change_rules(differing)


@contextmanager
def _unless_loaded(path: Path, digest_file: Path, has_any: bool) -> Iterator[bool]:
    """Tells whether the file is new. An unchanged one would undo, at each start, what was changed since."""
    digest = loaded = ""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        loaded = digest_file.read_text()
    yield not (has_any and digest and digest == loaded)
    with suppress(OSError):  # a gateway may have nowhere to write
        digest_file.parent.mkdir(0o700, parents=True, exist_ok=True)
        digest_file.write_text(digest)
