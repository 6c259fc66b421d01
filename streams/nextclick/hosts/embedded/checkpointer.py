"""Brings the state back from the file, and keeps the file current and small."""

import asyncio
import gc
import logging
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NoReturn

from nextclick.hosts.backend import Unavailable
from nextclick.hosts.embedded.journal import Journal
from nextclick.hosts.embedded.state import EmbeddedState, decode_entries
from nextclick.settings import Settings
from nextclick.stores.database import Database
from nextclick.stores.rejects import LoggedReject
from nextclick.stores.sql import SqlStore

log = logging.getLogger(__name__)

_SESSIONS_A_TRANSACTION = 50  # events wait while one is written
_MOST_UNSTORED = 20_000  # closed sessions; beyond it events come in only as fast as these go out
_PATIENCE_SECONDS = 10
_PRUNE_SECONDS = 300
_MOST_BYTES_TO_REPLAY = 50_000_000


class Checkpointer:
    def __init__(self, settings: Settings, journal: Journal, database: Database, folder: Path) -> None:
        self.rejects: list[LoggedReject] = []
        self.bytes_to_replay = 0
        self._settings, self._journal, self._folder = settings, journal, folder
        self._store = SqlStore(database)
        self._storing, self._saving = asyncio.Lock(), asyncio.Lock()
        self._saved_at = self._pruned_at = time.monotonic()
        self._synced_number = self._saved_number = 0
        self._stored = self._promised = 0
        with TemporaryFile(dir=folder) as snapshot:
            journal.read_snapshot(snapshot)
            snapshot.seek(0)
            self.state = EmbeddedState(settings, snapshot)
        self._replay()

    def _replay(self) -> None:
        for entries in self._journal.entries():
            self.bytes_to_replay += len(entries)
            for entry in decode_entries(entries):
                try:
                    self.state.apply(entry)
                except Exception as error:  # as it did the first time, which must not stop every start
                    log.warning("Passed over an entry of the journal", extra={"cause": repr(error)})

    async def make_room(self, events: int) -> None:
        """Waits, while storing is far behind, until a session is stored for each that the events may open."""
        if len(self.state.closed) <= _MOST_UNSTORED:
            return
        turn = self._promised = max(self._promised, self._stored) + events
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while self._stored < turn and len(self.state.closed) > _MOST_UNSTORED:
            if time.monotonic() > give_up_at:
                self._promised -= events
                raise Unavailable(
                    "Sessions close faster than the file can take them. Send events more slowly."
                )
            await asyncio.sleep(0.01)

    async def tend(self) -> None:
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
            or self.bytes_to_replay > _MOST_BYTES_TO_REPLAY
        ):
            await self.save()

    async def save(self) -> None:
        """Replaces the snapshot and the journal with a new snapshot. Callers that wait together share one."""
        wanted = self._journal.last_number
        async with self._saving:
            self._saved_at = time.monotonic()
            covered, last_number = self.bytes_to_replay, self._journal.last_number
            if covered and self._saved_number < wanted:
                with TemporaryFile(dir=self._folder) as file:
                    child = os.fork() or self._write_and_exit(file)
                    if (await asyncio.to_thread(os.waitpid, child, 0))[1]:
                        raise Unavailable("Cannot write a snapshot. Check the disk's room and the memory.")
                    file.seek(0)
                    await self._store_outputs()
                    await asyncio.to_thread(self._journal.write_snapshot, file, last_number)
                self.bytes_to_replay -= covered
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
            for _ in range(0, len(state.closed), _SESSIONS_A_TRANSACTION):
                sessions = state.closed[:_SESSIONS_A_TRANSACTION]
                await asyncio.to_thread(store.add_sessions, sessions)
                del state.closed[: len(sessions)]
                self._stored += len(sessions)
                await asyncio.sleep(0.002)

    def _write_and_exit(self, file: BinaryIO) -> NoReturn:
        status = 1
        try:
            gc.disable()  # a collection would copy every page
            # The server's port and its lock on the file must not outlive it.
            os.closerange(3, file.fileno())
            os.closerange(file.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
            self.state.save(file)
            file.flush()
            status = 0
        finally:
            os._exit(status)
