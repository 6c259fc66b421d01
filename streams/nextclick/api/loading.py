"""The files of `--catalog` and `--rules`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from nextclick.api.feed import FeedFollower
from nextclick.catalog.feeds.download import is_url
from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend
from nextclick.rules.files import read_rules


async def load_catalog(backend: Backend, source: str, refresh_seconds: float) -> FeedFollower:
    """Only a server with no catalog waits for a URL, or fails to start over a wrong feed."""
    follower = FeedFollower(backend, source, refresh_seconds)
    await backend.catch_up()
    if not backend.catalog:
        await follower.refresh()
    elif not is_url(source):
        await follower.try_refresh()
    return follower


async def load_rules(backend: Backend, path: Path, data: Path) -> None:
    """If the file changes a rule several times, only the last change is applied."""
    changes, now = read_rules(path), datetime.now(UTC)
    for change in changes:
        if change.at and change.at > now:
            raise NextclickError(
                f"The change of {change.id!r} in {path} lies in the future. Use starts_at for that."
            )
    has_any = bool(backend.rules or await backend.rule_history())
    with _unless_loaded(path, data / "rules.loaded", has_any) as new:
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
