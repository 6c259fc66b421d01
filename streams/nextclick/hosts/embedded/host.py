"""The embedded backend. Whatever changes the engine is first written to the journal, in the same order."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, cast

import msgspec
from prometheus_client.registry import Collector

from nextclick.catalog.store import Catalog
from nextclick.engine.engine import Engine
from nextclick.events.contract import CatalogRow, Event, Recommendation, RecommendedItem, Reject, visitor_hash
from nextclick.events.cost import event_cost
from nextclick.events.rules import EXTERNAL, HOLDOUT, LONGEST_LIST, Rule, RuleChange
from nextclick.hosts import IDLE_SECONDS
from nextclick.hosts.backend import Backend, Overwritten, Result, Stored, Unavailable, parts
from nextclick.hosts.embedded.checkpointer import Checkpointer
from nextclick.hosts.embedded.journal import FILE_NAME, Journal
from nextclick.hosts.embedded.state import (
    CatalogChange,
    DocumentEntry,
    Entry,
    ErasureEntry,
    Events,
    RuleChanges,
    Tick,
)
from nextclick.hosts.rounds import in_rounds
from nextclick.hosts.warm_up import warm_up
from nextclick.monitoring.engine_metrics import EngineMetrics
from nextclick.rules.rulebook import strategies_named
from nextclick.settings import Settings
from nextclick.stores.database import Database

log = logging.getLogger(__name__)

_CHANGES_AT_ONCE = 100  # rows or erasures; events wait while they are applied
_CLICKS_AT_ONCE = 250  # or events that cost as much, of one caller
_ORDERS = frozenset({"purchase", "refund"})
_MAX_UNREAD = 1000
_LOCKED_SECONDS = 10
_TURNS_A_REQUEST = 10  # of the event loop

_encode, _type_of = msgspec.msgpack.Encoder().encode, attrgetter("type")
_Lists = list[Recommendation | None]


class _Waiting(NamedTuple):
    """An entry that is not yet in the journal. Its callers wait for its events' lists, by place."""

    entry: Entry
    callers: list[asyncio.Future[_Lists]]

    def in_rounds(self) -> tuple[Entry, Sequence[int]]:
        """The entry to store and apply, and the place that each of its events had."""
        entry = self.entry
        if not isinstance(entry, Events):
            return entry, ()
        if order := in_rounds(entry.events, entry.arrivals):
            return Events([entry.events[at] for at in order], [entry.arrivals[at] for at in order]), order
        return entry, range(len(entry.events))


@asynccontextmanager
async def embedded(settings: Settings, folder: Path) -> AsyncIterator["Embedded"]:
    with ExitStack() as stack:
        journal = stack.enter_context(closing(Journal(folder / FILE_NAME)))
        database = stack.enter_context(closing(Database(folder / FILE_NAME)))
        database.migrate()
        checkpointer = Checkpointer(settings, journal, database)
        warm_up(settings.engine, *strategies_named(checkpointer.state.engine.rules.values()))
        if checkpointer.state.erasures:
            await checkpointer.erased("on_return")
        journal.trim()
        backend, stopping = Embedded(settings, database, journal, checkpointer), asyncio.Event()
        periodic = asyncio.create_task(backend.run_periodic_until(stopping))
        try:
            yield backend
        finally:
            stopping.set()
            await periodic
            await checkpointer.purge()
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
        self._metrics = EngineMetrics()
        self._warm_strategies = {settings.engine.strategy, HOLDOUT, EXTERNAL}

    @property
    def catalog(self) -> Catalog:
        return cast(Catalog, self._engine.catalog)

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self._engine.rules

    @property
    def documents(self) -> Mapping[str, str]:
        return self._state.documents

    async def put_document(self, name: str, value: str | None) -> None:
        await self._write(DocumentEntry(name, value))
        await self._checkpointer.sync()

    async def submit_for_lists(
        self, events: Sequence[Event], wanted: Sequence[int]
    ) -> list[Recommendation | None]:
        await self._checkpointer.make_room(len(events))
        made: _Lists = []
        for part in _cut_by_cost(events) if len(events) > 1 else [events]:
            if made:
                await _let_requests_through()
            first = self._add_events(part)
            made += (await self._outcome())[first : first + len(part)]
        if not _ORDERS.isdisjoint(map(_type_of, events)):
            await self._checkpointer.sync()
        return [made[place] for place in wanted]

    def _add_events(self, events: Sequence[Event]) -> int:
        """Requests that come in together share one write and one call to the engine. Gives their place."""
        batch = self._waiting[-1].entry if self._waiting else None
        if not isinstance(batch, Events):
            self._add(batch := Events([], []))
        batch.events += events
        batch.arrivals += [time.time()] * len(events)
        self._idle_since = time.monotonic()
        return len(batch.events) - len(events)

    def set_aside(self, rejects: Sequence[Reject]) -> None:
        self._checkpointer.set_aside(rejects)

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

    async def erase(self, visitor_ids: Sequence[str], overwritten: Overwritten = "later") -> None:
        async def erasing() -> None:
            for part in parts(visitor_ids, _CHANGES_AT_ONCE):
                now = datetime.now(UTC)
                await self._write_part(*(ErasureEntry(visitor_hash(each), now) for each in part))
            await self._checkpointer.erased(overwritten)

        await asyncio.shield(erasing())

    async def rule_history(self) -> list[RuleChange]:
        return self._state.rule_history[:]

    def problems(self) -> list[str]:
        return [self._failure] if self._failure else []

    def collectors(self) -> list[Collector]:
        return [self._metrics]

    async def _write_catalog(self, rows: Sequence[CatalogRow], removed: Sequence[str]) -> None:
        for item_ids in parts(removed, _CHANGES_AT_ONCE):
            await self._write_part(CatalogChange([], list(item_ids)))
        for part in parts(rows, _CHANGES_AT_ONCE):
            self._checkpointer.note_loading(len(rows))
            await self._write_part(CatalogChange(list(part), []))
        await self._checkpointer.sync()

    async def _write_rules(self, changes: list[RuleChange]) -> None:
        for name in strategies_named(change.rule for change in changes if change.rule):
            if name not in self._warm_strategies:
                await asyncio.to_thread(warm_up, self.settings.engine, name)
                self._warm_strategies.add(name)
        await self._write(RuleChanges(changes))
        await self._checkpointer.sync()

    async def run_periodic_until(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                engine = self._engine
                self._metrics.measure(engine.ranker_stats(), engine.stats().held_back, engine.failed_sources)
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

    async def _write(self, *entries: Entry) -> None:
        outcomes = []
        for entry in entries:
            self._add(entry)
            outcomes.append(self._outcome())
        await asyncio.gather(*outcomes)

    async def _write_part(self, *entries: Entry) -> None:
        await self._write(*entries)
        await _let_requests_through()

    def _add(self, entry: Entry) -> None:
        if not self._waiting:
            self._loop.call_soon(self._gather, (1, 1))
        self._waiting.append(_Waiting(entry, []))

    def _outcome(self) -> asyncio.Future[_Lists]:
        self._waiting[-1].callers.append(future := self._loop.create_future())
        return future

    def _gather(self, counts: tuple[int, ...]) -> None:
        """While requests keep coming, waits some turns of the loop for them. Each takes two to get here."""
        callers = sum(len(each.callers) for each in self._waiting)
        if callers > counts[-2] and len(counts) < _TURNS_A_REQUEST:
            self._loop.call_soon(self._gather, (*counts, callers))
        else:
            self._commit(time.monotonic() + _LOCKED_SECONDS)

    def _commit(self, deadline: float) -> None:
        try:
            ordered = [each.in_rounds() for each in self._waiting]
            entries = _encode([entry for entry, _ in ordered])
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
        for each, (entry, places) in zip(waiting, ordered, strict=True):
            try:
                self._apply(each, entry, places)
            except Exception as error:
                _fail(each, error)

    def _apply(self, waiting: _Waiting, entry: Entry, places: Sequence[int]) -> None:
        self.version += isinstance(entry, CatalogChange | RuleChanges)
        output = self._state.apply(entry)
        answers: _Lists = [None] * len(places)
        for at, made in zip(output.positions, output.recommendations, strict=True):
            answers[places[at]] = made
        for future in waiting.callers:
            if not future.done():
                future.set_result(answers)
        if output.rejects:
            self.set_aside(output.rejects)
        for recommendation in output.recommendations if self._subscribers else ():
            for unread in self._subscribers.get(recommendation.visitor_id, ()):
                if unread.full():
                    unread.get_nowait()
                unread.put_nowait(recommendation)


async def _let_requests_through() -> None:
    """Between the parts of long work."""
    for _ in range(_TURNS_A_REQUEST):
        await asyncio.sleep(0)


def _cut_by_cost(events: Sequence[Event]) -> Iterator[Sequence[Event]]:
    start = cost = 0
    for stop, event in enumerate(events, 1):
        if stop == len(events) or (cost := cost + event_cost(event)) >= _CLICKS_AT_ONCE:
            yield events[start:stop]
            start, cost = stop, 0


def _fail(waiting: _Waiting, error: Exception) -> None:
    for future in waiting.callers:
        if not future.done():
            future.set_exception(error)
