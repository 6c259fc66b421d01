"""The files of `--catalog` and `--rules`."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

from nextclick.api.feed import FeedFollower
from nextclick.catalog.feeds.download import is_url
from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend
from nextclick.rules.files import LOADED_DOCUMENT, read_rules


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
    await backend.catch_up(catalog=False)
    digest = _digest_of(path)
    loaded = backend.documents.get(LOADED_DOCUMENT) or _loaded_by_0_1(data)
    # An unchanged file would undo, at each start, what was changed since.
    if not digest or digest != loaded or not (backend.rules or await backend.rule_history()):
        last = {change.id: change for change in changes}.values()
        if differing := [each for each in last if each.rule != backend.rules.get(each.id)]:
            await backend.change_rules(differing)
    if digest != backend.documents.get(LOADED_DOCUMENT):
        await backend.put_document(LOADED_DOCUMENT, digest)


def _digest_of(path: Path) -> str | None:
    """As JSON. A pipe cannot be read again, so it has none."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return json.dumps(hashlib.file_digest(file, "sha256").hexdigest())


def _loaded_by_0_1(data: Path) -> str | None:
    try:
        return json.dumps((data / "rules.loaded").read_text())
    except OSError:
        return None
