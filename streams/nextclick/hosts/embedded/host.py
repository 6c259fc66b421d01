"""The embedded backend. Whatever changes the engine is first written to the journal, in the same order."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, cast

import msgspec

from nextclick.catalog.store import Catalog
from nextclick.engine.engine import Engine
from nextclick.events.contract import CatalogRow, Event, Recommendation, RecommendedItem, Reject, visitor_hash
from nextclick.events.rules import EXTERNAL, HOLDOUT, LONGEST_LIST, Rule, RuleChange
from nextclick.hosts import IDLE_SECONDS
from nextclick.hosts.backend import Backend, Result, Stored, Unavailable
from nextclick.hosts.embedded.checkpointer import Checkpointer
from nextclick.hosts.embedded.journal import FILE_NAME, Journal
from nextclick.hosts.embedded.state import CatalogChange, Entry, ErasureEntry, Events, RuleChanges, Tick
from nextclick.hosts.warm_up import warm_up
from nextclick.rules.rulebook import strategies_named
from nextclick.settings import Settings
from nextclick.stores.database import Database
from nextclick.stores.rejects import LoggedReject

log = logging.getLogger(__name__)

_ROWS_PER_ENTRY = 500  # events wait while one is applied
_MAX_WAITING_REJECTS = 2000
_MAX_UNREAD = 1000
_LOCKED_SECONDS = 10

_encode = msgspec.msgpack.Encoder().encode


class _Waiting(NamedTuple):
    """An entry that is not yet in the journal. Each caller waits for the list of the event at its index."""

    entry: Entry
    callers: list[tuple[int, asyncio.Future[Recommendation | None]]]


@asynccontextmanager
async def embedded(settings: Settings, folder: Path) -> AsyncIterator["Embedded"]:
    with ExitStack() as stack:
        journal = stack.enter_context(closing(Journal(folder / FILE_NAME)))
        database = stack.enter_context(closing(Database(folder / FILE_NAME)))
        database.migrate()
        checkpointer = Checkpointer(settings, journal, database)
        warm_up(settings.engine, *strategies_named(checkpointer.state.engine.rules.values()))
        if checkpointer.state.erasures:
            await checkpointer.save()
        journal.trim()
        backend, stopping = Embedded(settings, database, journal, checkpointer), asyncio.Event()
        periodic = asyncio.create_task(backend.run_periodic_until(stopping))
        try:
            yield backend
        finally:
            stopping.set()
            await periodic
            await checkpointer.save()


class Embedded(Backend):
    answers_are_current = True

    def __init__(
        self, settings: Settings, database: Database, journal: Journal, checkpointer: Checkpointer
    ) -> None:
        super().__init__(settings, database)
        self._journal, self._checkpointer, self._state = journal, checkpointer, checkpointer.state
        self._engine = checkpointer.state.engine
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Waiting] = []
        self._subscribers: dict[str, set[asyncio.Queue[Recommendation]]] = {}
        self._idle_since = time.monotonic()
        self._failure: str | None = None
        self._warm_strategies = {settings.engine.strategy, HOLDOUT, EXTERNAL}

    @property
    def catalog(self) -> Catalog:
        return cast(Catalog, self._engine.catalog)

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self._engine.rules

    async def submit(self, events: Sequence[Event], *, answer: bool = False) -> Recommendation | None:
        """Requests that come in together share one write and one call to the engine."""
        if not events:
            return None
        await self._checkpointer.make_room(len(events))
        batch = self._waiting[-1].entry if self._waiting else None
        if not isinstance(batch, Events):
            self._add(batch := Events([], []))
        batch.events += events
        batch.arrivals += [time.time()] * len(events)
        self._idle_since = time.monotonic()
        recommendation = await self._outcome(len(batch.events) - 1)
        return recommendation if answer else None

    def set_aside(self, rejects: Sequence[Reject]) -> None:
        now, room = datetime.now(UTC), _MAX_WAITING_REJECTS - len(self._checkpointer.rejects)
        self._checkpointer.rejects += [LoggedReject(reject, now) for reject in rejects[:room]]

    async def stored(self, visitor_id: str) -> Stored:
        return self._state.stored(visitor_id)

    def popular(self, scenario: str) -> Sequence[RecommendedItem]:
        return self._engine.popular(LONGEST_LIST, scenario)

    @asynccontextmanager
    async def follow(self, visitor_id: str) -> AsyncIterator[AsyncIterator[Recommendation]]:
        unread: asyncio.Queue[Recommendation] = asyncio.Queue(_MAX_UNREAD)

        async def lists() -> AsyncIterator[Recommendation]:
            while True:
                yield await unread.get()

        self._subscribers.setdefault(visitor_id, set()).add(unread)
        try:
            yield lists()
        finally:
            self._subscribers[visitor_id].remove(unread)
            if not self._subscribers[visitor_id]:
                del self._subscribers[visitor_id]

    async def inspect(self, read: Callable[[Engine], Result]) -> Result:
        return read(self._engine)

    async def erase(self, visitor_id: str) -> None:
        await self._write(ErasureEntry(visitor_hash(visitor_id), datetime.now(UTC)))
        await asyncio.shield(self._checkpointer.purge())

    async def rule_history(self) -> list[RuleChange]:
        return self._state.rule_history[:]

    def problems(self) -> list[str]:
        return [self._failure] if self._failure else []

    async def _write_catalog(self, rows: Sequence[CatalogRow], removed: Sequence[str]) -> None:
        for start in range(0, len(rows), _ROWS_PER_ENTRY):
            await self._write(CatalogChange(list(rows[start : start + _ROWS_PER_ENTRY]), []))
        if removed:
            await self._write(CatalogChange([], list(removed)))

    async def _write_rules(self, changes: list[RuleChange]) -> None:
        for name in strategies_named(change.rule for change in changes if change.rule):
            if name not in self._warm_strategies:
                await asyncio.to_thread(warm_up, self.settings.engine, name)
                self._warm_strategies.add(name)
        await self._write(RuleChanges(changes))

    async def run_periodic_until(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                await self._tick()
                await self._checkpointer.run_periodic()
            except Exception:
                log.exception("The database's periodic jobs failed")
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), 1)

    async def _tick(self) -> None:
        """After a failed write it also probes the file, since an unready server gets no traffic."""
        if (idle := time.monotonic() - self._idle_since) >= IDLE_SECONDS:
            self._idle_since += idle
            if self._failure or self._engine.stats().open_sessions:
                await self._write(Tick(idle))

    async def _write(self, entry: Entry) -> None:
        self._add(entry)
        await self._outcome(0)

    def _add(self, entry: Entry) -> None:
        if not self._waiting:
            self._loop.call_soon(self._commit, time.monotonic() + _LOCKED_SECONDS)
        self._waiting.append(_Waiting(entry, []))

    def _outcome(self, index: int) -> asyncio.Future[Recommendation | None]:
        future: asyncio.Future[Recommendation | None] = self._loop.create_future()
        self._waiting[-1].callers.append((index, future))
        return future

    def _commit(self, deadline: float) -> None:
        try:
            entries = _encode([each.entry for each in self._waiting])
            if not self._journal.append(entries):
                if time.monotonic() > deadline:
                    raise Unavailable(f"Another program keeps {FILE_NAME} locked. Stop it.")
                self._loop.call_later(0.001, self._commit, deadline)
                return
        except Exception as error:
            self._failure = str(error)
            while self._waiting:
                _fail(self._waiting.pop(), error)
            return
        self._state.bytes_to_replay += len(entries)
        waiting, self._waiting, self._failure = self._waiting, [], None
        for each in waiting:
            try:
                self._apply(each)
            except Exception as error:
                _fail(each, error)

    def _apply(self, waiting: _Waiting) -> None:
        entry = waiting.entry
        self.version += isinstance(entry, CatalogChange | RuleChanges)
        output = self._state.apply(entry)
        answers = dict(zip(output.positions, output.recommendations, strict=True))
        for index, future in waiting.callers:
            if not future.done():
                future.set_result(answers.get(index))
        if output.rejects:
            self.set_aside(output.rejects)
        for recommendation in output.recommendations if self._subscribers else ():
            for unread in self._subscribers.get(recommendation.visitor_id, ()):
                if unread.full():
                    unread.get_nowait()
                unread.put_nowait(recommendation)


def _fail(waiting: _Waiting, error: Exception) -> None:
    for _, future in waiting.callers:
        if not future.done():
            future.set_exception(error)
