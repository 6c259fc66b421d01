"""Live figures: closed sessions from SQL, and open ones from the engine."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import datetime
from typing import TypeVar

from nextclick.analytics.experiment_sums import ExperimentSums
from nextclick.analytics.experiments import ExperimentResults
from nextclick.analytics.facts import Kind
from nextclick.analytics.summary import Summary
from nextclick.console.background import in_page_thread, time_sliced
from nextclick.console.open_sessions import OpenSessions
from nextclick.errors import NextclickError
from nextclick.events.rules import Experiment
from nextclick.hosts.backend import Backend, Unavailable
from nextclick.stores.database import DatabaseUnavailable
from nextclick.stores.reader import SqlReader
from nextclick.stores.tables import key_text

T = TypeVar("T")

_NO_DATABASE = "Only open sessions count here. Set NEXTCLICK_DATABASE, and run nextclick agents."


class Figures:
    """For one page. A part that cannot be read is left out, and `warnings` says so."""

    def __init__(self, backend: Backend, open_sessions: OpenSessions) -> None:
        self._backend, self.open = backend, open_sessions
        self.warnings: list[str] = []

    async def refresh(self) -> None:
        await self._wait_for(self.open.refresh())

    async def _wait_for(self, counted: Awaitable[bool]) -> None:
        try:
            if not await counted:
                self.warn("Open sessions are still being counted. The figures will fill in by themselves.")
        except NextclickError as error:
            self.warn(f"Open sessions are not up to date. {error}")

    async def read(self, query: Callable[[SqlReader], T], otherwise: T) -> T:
        if (reader := self._backend.reader) is None:
            self.warn(_NO_DATABASE)
            return otherwise
        try:
            return await in_page_thread(lambda: query(reader))
        except NextclickError as error:
            self.warn(f"Closed sessions are missing. {error}")
            return otherwise

    async def summary(
        self,
        since: datetime,
        *,
        traffic: bool = True,
        results: bool = False,
        kinds: Collection[Kind] = (),
        top: int = 100,
    ) -> Summary:
        await self.refresh()
        summary = await self.read(
            lambda sql: sql.summary(since, traffic=traffic, results=results, kinds=kinds, top=top), Summary()
        )
        async for hour in time_sliced(list(self.open.hours)):
            if hour >= since and (part := self.open.hours.get(hour)):
                if traffic:
                    summary.traffic[hour].add(part.traffic[hour])
                for placement, result in part.results.items() if results else ():
                    summary.results[placement].add(result)
                for kind in kinds:
                    summary.tallies[kind].update(part.tallies[kind])
        return summary

    async def experiments(self) -> set[str]:
        """The ids, as SQL holds them, of those that have a visitor. It raises if a part is missing."""
        reader = self._backend.reader
        try:
            await self.open.refresh_experiments(to_the_end=True)
            return {*self.open.experiments, *(await asyncio.to_thread(reader.experiments) if reader else ())}
        except DatabaseUnavailable as error:
            raise Unavailable(str(error)) from None

    async def results(self, rules: Mapping[str, Experiment]) -> list[ExperimentResults]:
        await self._wait_for(self.open.refresh_experiments())
        sums = self.open.experiments
        closed = {key_text(key) for key in rules} - sums.keys()
        sums = sums | await self.read(lambda sql: {key: sql.experiment_sums(key) for key in closed}, sums)
        return await in_page_thread(
            lambda: [
                ExperimentResults(key, rule, sums.get(key_text(key), ExperimentSums()))
                for key, rule in rules.items()
            ]
        )

    async def whole_results(self, key: str, rule: Experiment) -> ExperimentResults:
        """For a file or a program, which would show no warning: it waits, and raises if a part is missing."""
        reader = self._backend.reader
        if reader is None:
            raise Unavailable(_NO_DATABASE)
        try:
            await self.open.refresh_experiments(to_the_end=True)
            sums = self.open.experiments.get(key_text(key)) or await asyncio.to_thread(
                reader.experiment_sums, key
            )
        except DatabaseUnavailable as error:
            raise Unavailable(str(error)) from None
        return await asyncio.to_thread(ExperimentResults, key, rule, sums)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
