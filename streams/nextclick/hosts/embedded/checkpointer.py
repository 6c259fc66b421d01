"""Writes snapshots and closed sessions to the file, and trims the journal."""

import asyncio
import os
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from tempfile import TemporaryFile

from nextclick.hosts.backend import Unavailable
from nextclick.hosts.embedded.journal import Journal
from nextclick.hosts.embedded.state import EmbeddedState
from nextclick.hosts.fork import fork_writer
from nextclick.settings import Settings
from nextclick.stores.database import Database
from nextclick.stores.rejects import LoggedReject
from nextclick.stores.sql import SqlStore

_SESSIONS_PER_TRANSACTION = 50  # events wait while one is written
_MAX_UNSTORED = 20_000  # closed sessions; beyond it events come in only as fast as these go out
_MAX_WAIT_SECONDS = 10
_PRUNE_SECONDS = 300
_MAX_BYTES_TO_REPLAY = 50_000_000


class Checkpointer:
    def __init__(self, settings: Settings, journal: Journal, database: Database) -> None:
        self.rejects: list[LoggedReject] = []
        self.state = EmbeddedState(settings, journal)
        self._settings, self._journal = settings, journal
        self._store = SqlStore(database)
        self._storing, self._saving = asyncio.Lock(), asyncio.Lock()
        self._saved_at = self._pruned_at = time.monotonic()
        self._synced_number = self._saved_number = 0
        self._stored = self._reserved = 0

    async def make_room(self, events: int) -> None:
        """Back-pressure: while storing is far behind, waits until one session is stored for each event."""
        if len(self.state.closed) <= _MAX_UNSTORED:
            return
        target = self._reserved = max(self._reserved, self._stored) + events
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while self._stored < target and len(self.state.closed) > _MAX_UNSTORED:
            if time.monotonic() > deadline:
                self._reserved -= events
                raise Unavailable(
                    "Sessions close faster than the file can take them. Send events more slowly."
                )
            await asyncio.sleep(0.01)

    async def run_periodic(self) -> None:
        """The jobs that are due about once a second."""
        settings, now = self._settings, time.monotonic()
        self.state.expire(
            time.time() - settings.worker.redis_minutes * 60,
            datetime.now(UTC) - timedelta(settings.store.retention_days),
        )
        await self._store_outputs()
        if self._synced_number != (number := self._journal.last_number):
            await asyncio.to_thread(self._journal.sync)
            self._synced_number = number
        if now - self._pruned_at >= _PRUNE_SECONDS:
            self._pruned_at = now
            await asyncio.to_thread(self._store.prune, settings.store.retention_days)
        if (
            now - self._saved_at >= settings.worker.snapshot_seconds
            or self.state.bytes_to_replay > _MAX_BYTES_TO_REPLAY
        ):
            await self.save()

    async def save(self) -> None:
        """Replaces the snapshot and the journal with a new snapshot. Callers that wait together share one."""
        wanted = self._journal.last_number
        async with self._saving:
            self._saved_at = time.monotonic()
            covered, last_number = self.state.bytes_to_replay, self._journal.last_number
            if covered and self._saved_number < wanted:
                with TemporaryFile(dir=self._journal.path.parent) as file:
                    child = fork_writer(partial(self.state.save, file), file.fileno())
                    if (await asyncio.to_thread(os.waitpid, child, 0))[1]:
                        raise Unavailable("Cannot write a snapshot. Check the disk's room and the memory.")
                    file.seek(0)
                    await self._store_outputs()
                    await asyncio.to_thread(self._journal.write_snapshot, file, last_number)
                self.state.bytes_to_replay -= covered
                self._saved_number = last_number
            await self._store_outputs()
            await asyncio.to_thread(self._journal.trim)

    async def purge(self) -> None:
        """Leaves nothing in the file of the visitors who were erased so far."""
        await self.save()
        await asyncio.to_thread(self._journal.purge)

    async def _store_outputs(self) -> None:
        """Each is dropped only once stored. After a crash the journal gives it again, and it counts once."""
        state, store = self.state, self._store
        async with self._storing:
            if rejects := self.rejects[:]:
                await asyncio.to_thread(store.add_rejects, rejects)
                del self.rejects[: len(rejects)]
            for erasure in state.erasures[:]:
                await asyncio.to_thread(store.erase, erasure.visitor_hash, erasure.at)
                del state.erasures[0]
            for _ in range(0, len(state.closed), _SESSIONS_PER_TRANSACTION):
                sessions = state.closed[:_SESSIONS_PER_TRANSACTION]
                await asyncio.to_thread(store.add_sessions, sessions)
                del state.closed[: len(sessions)]
                self._stored += len(sessions)
                await asyncio.sleep(0.002)
