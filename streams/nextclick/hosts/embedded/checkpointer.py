"""Writes snapshots and closed sessions to the file, and trims the journal."""

import asyncio
import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from tempfile import TemporaryFile

from nextclick.events.contract import Reject
from nextclick.hosts.backend import Overwritten, Unavailable
from nextclick.hosts.embedded.journal import Journal
from nextclick.hosts.embedded.state import EmbeddedState
from nextclick.hosts.fork import fork_writer
from nextclick.settings import Settings
from nextclick.stores.database import Database
from nextclick.stores.rejects import LoggedReject
from nextclick.stores.sql import SqlStore

_SESSIONS_PER_TRANSACTION = 50  # events wait while one is written
_ERASURES_PER_TRANSACTION = 100
_MAX_WAITING_REJECTS = 2000  # beyond it, they are only counted
_MAX_UNSTORED = 20_000  # closed sessions; beyond it events come in only as fast as these go out
_MAX_WAIT_SECONDS = 10
_PRUNE_SECONDS = 300
_MAX_BYTES_TO_REPLAY = 50_000_000  # or the snapshot's size
# A purge takes a snapshot. Purges get a tenth of the time, and may run this far ahead of their share.
_PURGE_SHARE, _PURGE_CREDIT_SECONDS = 0.1, 10
_LONGEST_PURGE_DELAY = 60
_MOST_BYTES_TO_PURGE = 20_000_000  # a larger snapshot delays clicks, so a purge waits for the regular one
_LARGE_LOAD, _LOAD_PAUSE_SECONDS = 5000, 2


class Checkpointer:
    def __init__(self, settings: Settings, journal: Journal, database: Database) -> None:
        self._rejects: list[LoggedReject] = []
        self._further_rejects: dict[str, LoggedReject] = {}  # by reason: the first, and their count
        self.state = EmbeddedState(settings, journal)
        self._settings, self._journal = settings, journal
        self._store = SqlStore(database)
        self._storing, self._saving = asyncio.Lock(), asyncio.Lock()
        self._syncing, self._erasing, self._purging = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._saved_at = self._pruned_at = time.monotonic()
        self._synced_number = self._saved_number = 0
        self._stored = self._reserved = 0
        self._snapshot_bytes = journal.snapshot_size()
        self._erased_number = self._purged_number = 0
        self._purges_paid_at = self._loading_until = self._saved_at

    def set_aside(self, rejects: Sequence[Reject]) -> None:
        now = datetime.now(UTC)
        for each in rejects:
            if len(self._rejects) < _MAX_WAITING_REJECTS:
                self._rejects.append(LoggedReject(each, now))
            else:
                self._further_rejects.setdefault(each.reason, LoggedReject(each, now, count=0)).count += 1

    def note_loading(self, rows: int) -> None:
        """A snapshot waits for the end of a large load, which would make the system copy all the memory."""
        if rows >= _LARGE_LOAD:
            self._loading_until = time.monotonic() + _LOAD_PAUSE_SECONDS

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
        if self._synced_number != self._journal.last_number:
            await self.sync()
            await asyncio.to_thread(self._journal.checkpoint)
        is_due = now - self._saved_at >= settings.worker.snapshot_seconds
        if is_due or self._may_purge():
            await self.purge()
        if now - self._pruned_at >= _PRUNE_SECONDS:
            self._pruned_at = now
            await asyncio.to_thread(self._store.prune, settings.store.retention_days)
        is_long = self.state.bytes_to_replay > max(_MAX_BYTES_TO_REPLAY, self._snapshot_bytes)
        if (is_due and self._saved_at < now) or (is_long and now > self._loading_until):
            await self.save()

    async def sync(self) -> None:
        """Puts the journal on the disk. Callers that wait together share one write."""
        wanted = self._journal.last_number
        async with self._syncing:
            if self._synced_number < wanted:
                number = self._journal.last_number
                await asyncio.to_thread(self._journal.sync)
                self._synced_number = number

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
                    self._snapshot_bytes = file.seek(0, os.SEEK_END)
                    file.seek(0)
                    await self._store_outputs()
                    await asyncio.to_thread(self._journal.write_snapshot, file, last_number)
                self.state.bytes_to_replay -= covered
                self._saved_number = last_number
            await self._store_outputs()
            await asyncio.to_thread(self._journal.trim)

    async def erased(self, overwritten: Overwritten) -> None:
        """Call it once erasures are in the journal. Unless it purges, the periodic jobs will."""
        wanted = self._erased_number = self._journal.last_number
        await self.sync()
        if overwritten == "on_return":
            while self._purged_number < wanted and (self._seconds_until_purge() or self._purging.locked()):
                await asyncio.sleep(0.05)
        elif overwritten == "later" or not self._may_purge():
            await self._store_erasures()
            return
        if self._purged_number < wanted:
            await self.purge()

    async def purge(self) -> None:
        """Leaves nothing in the file of the visitors who were erased so far."""
        wanted = self._erased_number
        async with self._purging:
            if self._purged_number < wanted:
                began, number = time.monotonic(), self._journal.last_number
                try:
                    await self.save()
                    await asyncio.to_thread(self._journal.purge)
                finally:
                    now = time.monotonic()
                    paid_at = max(self._purges_paid_at, began) + (now - began) / _PURGE_SHARE
                    self._purges_paid_at = min(paid_at, now + _PURGE_CREDIT_SECONDS + _LONGEST_PURGE_DELAY)
                self._purged_number = number

    def _may_purge(self) -> bool:
        is_small = self._snapshot_bytes + self.state.bytes_to_replay < _MOST_BYTES_TO_PURGE
        return is_small and not self._seconds_until_purge()

    def _seconds_until_purge(self) -> float:
        return max(0.0, self._purges_paid_at - _PURGE_CREDIT_SECONDS - time.monotonic())

    async def _store_erasures(self) -> None:
        waiting = self.state.erasures
        async with self._erasing:
            for _ in range(0, len(waiting), _ERASURES_PER_TRANSACTION):
                part = waiting[:_ERASURES_PER_TRANSACTION]
                await asyncio.to_thread(self._store.erase_many, {each.visitor_hash: each.at for each in part})
                del waiting[: len(part)]
                await asyncio.sleep(0.002)

    async def _store_outputs(self) -> None:
        """Each is dropped only once stored. After a crash the journal gives it again, and it counts once."""
        state, store = self.state, self._store
        async with self._storing:
            self._rejects += self._further_rejects.values()
            self._further_rejects.clear()
            if rejects := self._rejects[:]:
                await asyncio.to_thread(store.add_rejects, rejects)
                del self._rejects[: len(rejects)]
            await self._store_erasures()
            for _ in range(0, len(state.closed), _SESSIONS_PER_TRANSACTION):
                sessions = state.closed[:_SESSIONS_PER_TRANSACTION]
                await asyncio.to_thread(store.add_sessions, sessions)
                del state.closed[: len(sessions)]
                self._stored += len(sessions)
                await asyncio.sleep(0.002)
