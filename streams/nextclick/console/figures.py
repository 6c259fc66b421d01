"""Live figures: closed sessions from SQL, and open ones from the engine."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace
from sqlalchemy import select

from nextclick.analytics.facts import Activity, Kind
from nextclick.analytics.summary import Summary, VariantSums
from nextclick.console.background import time_sliced
from nextclick.console.open_sessions import OpenSessions, SessionCounts, rows_with
from nextclick.errors import NextclickError
from nextclick.events.contract import visitor_hash
from nextclick.hosts.backend import Backend
from nextclick.stores import tables
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from nextclick.stores.tables import key_text

T = TypeVar("T")
Totals = dict[tuple[str, str, str], Activity]  # by visitor's hash, experiment and variant


class Figures:
    """For one page. A part that cannot be read is left out, and `warnings` says so."""

    def __init__(self, backend: Backend, open_sessions: OpenSessions) -> None:
        self._backend, self.open = backend, open_sessions
        self.warnings: list[str] = []

    async def refresh(self) -> None:
        try:
            if not await self.open.refresh():
                self.warn("Open sessions are still being counted. The figures will fill in by themselves.")
        except NextclickError as error:
            self.warn(f"Open sessions are not up to date. {error}")

    async def read(self, query: Callable[[SqlReader], T], otherwise: T) -> T:
        if self._backend.reader is None:
            self.warn("Only open sessions count here. Set NEXTCLICK_DATABASE, and run nextclick agents.")
            return otherwise
        try:
            return await asyncio.to_thread(query, self._backend.reader)
        except NextclickError as error:
            self.warn(f"Closed sessions are missing. {error}")
            return otherwise

    async def summary(
        self, since: datetime, *, results: bool = False, kinds: Collection[Kind] = ()
    ) -> Summary:
        await self.refresh()
        summary = await self.read(lambda sql: sql.summary(since, results=results, kinds=kinds), Summary())
        async for hour in time_sliced(list(self.open.hours)):
            if hour >= since and (part := self.open.hours.get(hour)):
                summary.traffic[hour].add(part.traffic[hour])
                for placement, result in part.results.items() if results else ():
                    summary.results[placement].add(result)
                for kind in kinds:
                    summary.tallies[kind].update(part.tallies[kind])
        return summary

    async def experiments(self) -> dict[str, dict[str, VariantSums]]:
        await self.refresh()
        taking_part = [each for each in self.open.counted.values() if each.facts.activity]
        database = self._backend.database

        def with_stored(reader: SqlReader) -> dict[str, dict[str, VariantSums]]:
            return _add_open_sessions(reader.experiments(), taking_part, database)

        return await self.read(with_stored, None) or await asyncio.to_thread(
            _add_open_sessions, {}, taking_part, None
        )

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _add_open_sessions(
    experiments: dict[str, dict[str, VariantSums]], sessions: list[SessionCounts], database: Database | None
) -> dict[str, dict[str, VariantSums]]:
    """The unit is the visitor, so an open session adds to what the visitor's closed ones hold."""
    added: Totals = defaultdict(Activity)
    for session in sessions:
        visitor = visitor_hash(session.visitor_id)
        for (experiment, variant), activity in session.facts.activity.items():
            added[visitor, key_text(experiment), key_text(variant)].add(activity)
    earlier = _stored_totals(database, list({key[0] for key in added})) if database else {}
    for key, activity in added.items():
        before, after = earlier.get(key), replace(activity)
        if before:
            after.add(before)
        experiments.setdefault(key[1], {}).setdefault(key[2], VariantSums()).count(before, after)
    return experiments


def _stored_totals(database: Database, visitors: list[str]) -> Totals:
    columns = tables.experiment_visitors.c
    query = select(
        *(columns[name] for name in ("visitor_hash", "experiment", "variant", *Activity.__struct_fields__))
    )
    return {tuple(row[:3]): Activity(*row[3:]) for row in rows_with(database, query, visitors)}
