"""What the API, the console and the demo ask of the recommender, wherever it runs."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from prometheus_client.registry import Collector

from nextclick.catalog.rows import patched
from nextclick.catalog.store import Catalog
from nextclick.engine.engine import Engine
from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Event, Profile, Recommendation, RecommendedItem, Reject
from nextclick.events.rules import ListOptions, Rule, RuleChange
from nextclick.rules import rulebook
from nextclick.rules.experiments import refuse_overlaps
from nextclick.settings import Settings
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader

Result = TypeVar("Result")
# When an erased visitor's bytes in the embedded file are overwritten. That takes a snapshot.
Overwritten = Literal["on_return", "on_return_unless_busy", "later"]


class Unavailable(NextclickError):
    """Something that we depend on has failed. The same call may succeed later."""


class Stored(Struct, array_like=True, gc=False):
    """A visitor's latest list. No list may hold an `excluded` item, and no refill one that is `in_view`."""

    recommendation: Recommendation | None = None
    in_view: Sequence[str] = ()
    options: ListOptions | None = None
    excluded: Sequence[str] = ()
    profile: Profile | None = None


class Backend(ABC):
    """Use it from the server's event loop. A change is durable, and seen here, when its call returns.

    Whatever may be tried again raises `Unavailable`, and a wrong change another `NextclickError`.
    """

    # Whether every answer already reflects this object's `catalog` and `rules`.
    answers_are_current: bool

    def __init__(self, settings: Settings, database: Database | None) -> None:
        self.settings = settings
        self.database = database
        self.reader = SqlReader(database) if database else None  # it blocks: call it in a thread
        self.version = 0  # grows with each change of the catalog or the rules
        self._changing_catalog, self._changing_rules = asyncio.Lock(), asyncio.Lock()

    @property
    @abstractmethod
    def catalog(self) -> Catalog:
        """A mapping from item id to row."""

    @property
    @abstractmethod
    def rules(self) -> Mapping[str, Rule]: ...

    @property
    @abstractmethod
    def documents(self) -> Mapping[str, str]:
        """Small named pieces of JSON text that all servers share, such as keys."""

    @abstractmethod
    async def put_document(self, name: str, value: str | None) -> None:
        """None deletes it."""

    async def submit(self, events: Sequence[Event], *, answer: bool = False) -> Recommendation | None:
        """Takes the events as they are. With `answer`, gives the last one's list, if it comes in time."""
        if not events:
            return None
        wanted = [len(events) - 1] if answer and events[-1].type != "impression" else []
        return next(iter(await self.submit_for_lists(events, wanted)), None)

    @abstractmethod
    async def submit_for_lists(
        self, events: Sequence[Event], wanted: Sequence[int]
    ) -> list[Recommendation | None]:
        """Gives the lists of the events at these places, or None for one that does not come in time.

        It may give those events an `event_id`.
        """

    @abstractmethod
    def set_aside(self, rejects: Sequence[Reject]) -> None:
        """Keeps them for the console, if it can."""

    @abstractmethod
    async def stored(self, visitor_id: str) -> Stored: ...

    @abstractmethod
    def popular(self, scenario: str) -> Sequence[RecommendedItem]:
        """Best first. They may not all be eligible."""

    @abstractmethod
    def follow(self, visitor_id: str) -> AbstractAsyncContextManager[AsyncIterator[Recommendation]]:
        """The visitor's lists from now on."""

    @abstractmethod
    async def inspect(self, read: Callable[[Engine], Result]) -> Result:
        """Calls `read` on a paused engine. It must be quick, change nothing, and copy what it keeps."""

    @abstractmethod
    async def erase(self, visitor_ids: Sequence[str], overwritten: Overwritten = "later") -> None:
        """A user is erased under `user_visitor(user_id)`."""

    @abstractmethod
    async def rule_history(self) -> list[RuleChange]:
        """Earliest first."""

    @abstractmethod
    def problems(self) -> list[str]:
        """Why events cannot be taken just now."""

    def collectors(self) -> list[Collector]:
        """Metrics beside the server's own."""
        return []

    def check_room(self, count: int) -> None:
        """Refuses to let the catalog grow to that many items, if an engine cannot hold them."""
        self.settings.engine.check_room(count, len(self.catalog))

    async def change_catalog(self, rows: Sequence[CatalogRow] = (), removed: Sequence[str] = ()) -> None:
        """Each row replaces its item's earlier one, unless the item is also removed."""
        async with self._changing_catalog:
            gone = set(removed)
            rows = [row for row in rows if row.item_id not in gone] if gone else rows
            await self._check_room_for((row.item_id for row in rows), gone)
            await self._write_catalog(rows, removed)

    async def patch_catalog(self, patches: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
        """Takes item ids, each with the columns to change. None empties a column."""
        patches = list(patches)
        async with self._changing_catalog:
            await self._check_room_for((item_id for item_id, _ in patches), set())
            await self._write_patches(patches)

    async def change_rules(self, changes: Iterable[RuleChange]) -> None:
        """All of them or, if one is wrong, none. They are dated now."""
        changes = list(changes)
        for change in changes:
            check_storable(change)
        async with self._changing_rules:
            await self.catch_up(catalog=False)
            rules, now = rulebook.changed(dict(self.rules), changes, find_strategy), datetime.now(UTC)
            refuse_overlaps((change.id for change in changes), self.rules, rules, now)
            await self._write_rules([replace(change, at=now) for change in changes])

    async def catch_up(self, *, catalog: bool = True) -> None:  # noqa: B027
        """Makes `rules`, `documents` and `catalog` show all that other servers have changed so far."""

    @abstractmethod
    async def _write_catalog(self, rows: Sequence[CatalogRow], removed: Sequence[str]) -> None:
        """It removes first, to make room."""

    async def _write_patches(self, patches: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
        await self._write_catalog(await asyncio.to_thread(self._patched, patches), ())

    async def _check_room_for(self, item_ids: Iterable[str], removed: set[str]) -> None:
        known = self.catalog.packed

        def growth() -> int:
            added = {item_id for item_id in item_ids if item_id not in known}
            return len(added) - sum(item_id in known for item_id in removed)

        self.check_room(len(known) + await asyncio.to_thread(growth))

    @abstractmethod
    async def _write_rules(self, changes: list[RuleChange]) -> None: ...

    def _patched(self, patches: Iterable[tuple[str, Mapping[str, Any]]]) -> list[CatalogRow]:
        rows: dict[str, CatalogRow] = {}
        for item_id, patch in patches:
            earlier = rows.get(item_id) or self.catalog.get(item_id) or CatalogRow(item_id)
            rows[item_id] = patched(earlier, patch)
        return list(rows.values())


def parts(whole: Sequence[Result], size: int) -> Iterator[Sequence[Result]]:
    return (whole[start : start + size] for start in range(0, len(whole), size))


def check_storable(record: Struct) -> None:
    """Refuses numbers and times that JSON allows but a snapshot cannot hold."""
    try:
        msgspec.msgpack.decode(msgspec.msgpack.encode(record), type=type(record))
    except (OverflowError, UnicodeError, msgspec.DecodeError) as error:
        raise NextclickError(f"A value is out of range: {error}. Correct it.") from None
