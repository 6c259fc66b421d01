"""Our own agents, which fill the SQL store."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from nextclick.agents.app import Agents, Record
from nextclick.changes import Erasure
from nextclick.errors import NextclickError
from nextclick.events.contract import Reject, Session
from nextclick.settings import Settings
from nextclick.stores.database import Database, DatabaseUnavailable
from nextclick.stores.rejects import LoggedReject
from nextclick.stores.sql import SqlStore

T = TypeVar("T")
log = logging.getLogger(__name__)

PRUNE_SECONDS = 300


def store_agents(settings: Settings) -> Agents:
    agents = Agents("agents", settings)
    if not settings.database:
        raise NextclickError(
            "No database is set. Set NEXTCLICK_DATABASE to a PostgreSQL URL, or run `nextclick stack up`."
        )
    database = Database(settings.database)
    database.migrate()
    store = SqlStore(database)

    def write(agent: str, records: list[Record[T]], add: Callable[[list[Record[T]]], object]) -> None:
        """Raises if the database is down. On any other error, bisects to the bad record and skips it."""
        try:
            add(records)
        except DatabaseUnavailable:
            raise
        except Exception as error:
            if len(records) == 1:
                agents.skip(agent, records[0].partition, records[0].offset, error)
            else:
                write(agent, records[: len(records) // 2], add)
                write(agent, records[len(records) // 2 :], add)

    @agents.on(agents.topics.sessions, Session)
    def sessions(records: list[Record[Session]]) -> None:
        write("sessions", records, lambda some: store.add_sessions([record.value for record in some]))

    @agents.on(agents.topics.rejects, Reject)
    def rejects(records: list[Record[Reject]]) -> None:
        write("rejects", records, lambda some: store.add_rejects(list(map(_logged, some))))

    @agents.on(agents.topics.erasures, Erasure)
    def erasures(records: list[Record[Erasure]]) -> None:
        write("erasures", records, lambda some: store.erase_many(_latest(some)))

    async def prune() -> None:
        while True:
            try:
                await asyncio.to_thread(
                    store.prune, settings.store.retention_days, settings.worker.retention_days
                )
            except DatabaseUnavailable as error:
                log.warning(f"Pruning failed and will be tried again: {error}")
            await asyncio.sleep(PRUNE_SECONDS)

    agents.faust.task(prune)
    return agents


def _latest(records: list[Record[Erasure]]) -> dict[str, datetime]:
    erasures = sorted((record.value for record in records), key=lambda erasure: erasure.at)
    return {erasure.visitor_hash: erasure.at for erasure in erasures}


def _logged(record: Record[Reject]) -> LoggedReject:
    return LoggedReject(record.value, record.at, record.partition, record.offset)
