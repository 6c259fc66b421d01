"""What the API, the console and the demo ask of the recommender, wherever it runs."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nextclick.catalog.rows import flatten, parse_row
from nextclick.catalog.store import Catalog
from nextclick.engine.engine import Engine
from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Event, Profile, Recommendation, RecommendedItem, Reject
from nextclick.events.names import Names
from nextclick.events.rules import ListOptions, Rule, RuleChange
from nextclick.rules import rulebook
from nextclick.settings import Settings
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader

Result = TypeVar("Result")

_column_name = Names(CatalogRow.__struct_fields__)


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
        self._changing = asyncio.Lock()

    @property
    @abstractmethod
    def catalog(self) -> Catalog:
        """A mapping from item id to row."""

    @property
    @abstractmethod
    def rules(self) -> Mapping[str, Rule]: ...

    @abstractmethod
    async def submit(self, events: Sequence[Event], *, answer: bool = False) -> Recommendation | None:
        """Takes the events as they are. With `answer`, gives the last one's list, if it comes in time."""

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
    async def erase(self, visitor_id: str) -> None: ...

    @abstractmethod
    async def rule_history(self) -> list[RuleChange]:
        """Earliest first."""

    @abstractmethod
    def problems(self) -> list[str]:
        """Why events cannot be taken just now."""

    async def change_catalog(self, rows: Sequence[CatalogRow] = (), removed: Sequence[str] = ()) -> None:
        """Each row replaces its item's earlier one."""
        async with self._changing:
            await self._write_catalog(rows, removed)

    async def patch_catalog(self, patches: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
        """Takes item ids, each with the columns to change. None empties a column."""
        async with self._changing:
            await self.catch_up()
            await self._write_catalog(await asyncio.to_thread(self._patched, patches), ())

    async def change_rules(self, changes: Iterable[RuleChange]) -> None:
        """All of them or, if one is wrong, none. They are dated now."""
        changes = list(changes)
        for change in changes:
            check_storable(change)
        async with self._changing:
            await self.catch_up()
            rulebook.changed(dict(self.rules), changes, find_strategy)
            now = datetime.now(UTC)
            await self._write_rules([replace(change, at=now) for change in changes])

    async def catch_up(self) -> None:  # noqa: B027
        """Makes `catalog` and `rules` show all that other servers have changed so far."""

    @abstractmethod
    async def _write_catalog(self, rows: Sequence[CatalogRow], removed: Sequence[str]) -> None: ...

    @abstractmethod
    async def _write_rules(self, changes: list[RuleChange]) -> None: ...

    def _patched(self, patches: Iterable[tuple[str, Mapping[str, Any]]]) -> list[CatalogRow]:
        rows: dict[str, CatalogRow] = {}
        for item_id, patch in patches:
            columns = flatten(rows.get(item_id) or self.catalog.get(item_id) or CatalogRow(item_id))
            for key, value in patch.items():
                name = _column_name(key)
                columns[name if name in CatalogRow.__struct_fields__ else key] = value
            rows[item_id] = parse_row(columns)
        return list(rows.values())


def check_storable(record: Struct) -> None:
    """Refuses numbers and times that JSON allows but a snapshot cannot hold."""
    try:
        msgspec.msgpack.decode(msgspec.msgpack.encode(record), type=type(record))
    except (OverflowError, UnicodeError, msgspec.DecodeError) as error:
        raise NextclickError(f"A value is out of range: {error}. Correct it.") from None
