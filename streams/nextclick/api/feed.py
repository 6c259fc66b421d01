"""Keeps a server's catalog in step with a whole feed: that of `--catalog`, or one sent over HTTP."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from tempfile import TemporaryFile
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from nextclick.catalog.feeds.difference import FeedDifference
from nextclick.catalog.feeds.download import name_of
from nextclick.catalog.feeds.staging import FeedRequest, StagedFeed, stage_apart
from nextclick.catalog.feeds.status import DOCUMENT, FeedLoad, FeedStatus, feed_status
from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend, Unavailable

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60
_HOW_TO_FORCE = "send it to PUT /v1/feed?force=true"

_one_at_a_time: WeakKeyDictionary[Backend, asyncio.Lock] = WeakKeyDictionary()


async def take_feed(
    backend: Backend, request: FeedRequest, *, force: bool = False, only_if_new: bool = False
) -> tuple[FeedStatus, StagedFeed | None]:
    """A feed that is refused changes nothing but the status.

    With `only_if_new`, one that is as it was last time does not undo what was changed over HTTP since.
    """
    name = request.name or name_of(request.source)
    async with _one_at_a_time.setdefault(backend, asyncio.Lock()), _failure_recorded(backend, name):
        with TemporaryFile() as spool:
            staged = await stage_apart(request, spool)
            await backend.catch_up()
            last = _last_load(backend)
            is_held = last and staged and last.digest == staged.digest and backend.catalog
            if staged and not (only_if_new and is_held):
                difference = FeedDifference(backend.catalog, staged, spool)
                for _ in difference.compare():
                    await asyncio.sleep(0)
                if not force:
                    difference.check(last, _HOW_TO_FORCE)
                backend.check_room(difference.size_after)
                if last:  # a write that fails halfway must not leave the catalog passing for the last feed
                    await _record(backend, name, None, replace(last, digest=""))
                last = await _write(backend, difference)
        return await _record(backend, name, None, last), staged


async def _record(backend: Backend, name: str, problem: str | None, load: FeedLoad | None) -> FeedStatus:
    status = FeedStatus(name, datetime.now(UTC), problem, load)
    await backend.put_document(DOCUMENT, status.as_document())
    return status


async def _write(backend: Backend, difference: FeedDifference) -> FeedLoad:
    if difference.withdrawn:
        await backend.change_catalog(removed=difference.withdrawn)
    for rows in difference.changed_rows():
        await (backend.change_catalog(rows) if rows else asyncio.sleep(0))
    return difference.load()


@asynccontextmanager
async def _failure_recorded(backend: Backend, name: str) -> AsyncIterator[None]:
    try:
        yield
    except NextclickError as error:
        with suppress(Unavailable):
            await _record(backend, name, str(error), _last_load(backend))
        raise


def _last_load(backend: Backend) -> FeedLoad | None:
    status = feed_status(backend.documents)
    return status.loaded if status else None


class FeedFollower:
    """Reads a file or URL again every so many seconds."""

    def __init__(self, backend: Backend, source: str, seconds: float) -> None:
        self._backend, self._source, self._seconds = backend, source, seconds
        self._staged: StagedFeed | None = None
        self._due = 0.0

    async def refresh(self) -> FeedStatus:
        settings, last, began = self._backend.settings, self._staged, datetime.now(UTC)
        is_current = last and not (last.next_change and last.next_change <= began)
        known = last.validators if last and is_current and self._backend.catalog else None
        request = FeedRequest(self._source, settings.input, settings.engine.max_items, known=known)
        self._staged, wait = None, self._seconds  # after a failure, the next try reads it whole
        try:
            status, staged = await take_feed(self._backend, request, only_if_new=True)
        except Unavailable:
            wait = min(wait, _RETRY_SECONDS)
            raise
        finally:
            self._due = time.monotonic() + wait
        self._staged = staged or last
        if (load := status.loaded) and load.at >= began:
            counts = {"items": load.items, "changed": load.changed, "withdrawn": load.withdrawn}
            log.info("Took the feed", extra=counts)
        return status

    async def try_refresh(self) -> None:
        try:
            await self.refresh()
        except NextclickError as error:
            log.error("The feed was not taken", extra={"cause": str(error)})
        except Exception:  # such as a full disk; the schedule must go on
            log.exception("The feed was not taken")

    async def run(self) -> None:
        """With an interval of 0, it reads the feed only if `refresh` has not."""
        while self._seconds or not self._due:
            await asyncio.sleep(max(self._due - time.monotonic(), 0))
            await self.try_refresh()
