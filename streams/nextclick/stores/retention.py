"""Keeps every table from growing without end.

Age counts from when a row was last written, not from its events, so a log from years ago can be studied too.
"""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Connection, Select, Table, delete, func, select, tuple_

from nextclick.stores import tables
from nextclick.stores.database import Database, chunks, rows_with

ROWS_PER_TRANSACTION = 5000
KEYWORDS = 100_000
# Keys of each kind for each day. While a day still grows, rare keys need room to prove common.
TALLIES_OF_A_GROWING_DAY = 10_000
TALLIES_OF_A_PAST_DAY = 300


def prune(database: Database, now: datetime, period: timedelta, topic_period: timedelta) -> None:
    oldest = now - period
    rollups = (tables.traffic, tables.results, tables.daily_results, tables.tallies, tables.item_keywords)
    steps: list[Callable[[Connection], int]] = [partial(_delete_old_sessions, oldest=oldest)]
    for table in (*rollups, tables.experiment_visitors, tables.experiments):
        steps.append(partial(_delete_some, keys=_keys(table).where(table.c.stored_at < oldest), table=table))
    for table in (tables.experiment_days, tables.experiment_revenue):  # they add up only as a whole
        whole = tuple_(table.c.experiment, table.c.variant).in_(_keys(tables.experiments))
        steps.append(partial(_delete_some, keys=_keys(table).where(~whole), table=table))
    for table, expired in (
        (tables.rejects, tables.rejects.c.rejected_at < oldest),
        # An erasure must outlast every session of its visitor that the topic may still deliver.
        (tables.erasures, tables.erasures.c.erased_at < oldest - topic_period),
    ):
        steps.append(partial(_delete_some, keys=_keys(table).where(expired), table=table))
    steps.append(
        partial(_delete_some, keys=_rarest(tables.item_keywords, KEYWORDS), table=tables.item_keywords)
    )
    for keys in _surplus_tallies(database, now):
        steps.append(partial(_delete_some, keys=keys, table=tables.tallies))

    for step in steps:
        deleted = ROWS_PER_TRANSACTION
        while deleted == ROWS_PER_TRANSACTION:
            with database.writing("sessions", "rejects") as connection:
                deleted = step(connection)


def delete_sessions(connection: Connection, session_ids: list[str]) -> None:
    for some in chunks(session_ids):
        for table in (tables.lists, tables.session_users, tables.sessions):
            connection.execute(delete(table).where(table.c.session_id.in_(some)))


def _delete_old_sessions(connection: Connection, oldest: datetime) -> int:
    columns = tables.sessions.c
    old = select(columns.session_id).where(columns.stored_at < oldest).limit(ROWS_PER_TRANSACTION)
    delete_sessions(connection, session_ids := list(connection.scalars(old)))
    return len(session_ids)


def _surplus_tallies(database: Database, now: datetime) -> list[Select[Any]]:
    columns = tables.tallies.c
    days = (
        select(columns.kind, columns.day, func.count(), func.max(columns.stored_at))
        .group_by(columns.kind, columns.day)
        .having(func.count() > TALLIES_OF_A_PAST_DAY)
    )
    surplus = []
    with database.reading() as connection:
        for kind, day, rows, written in connection.execute(days):
            growing = written > now - timedelta(hours=6)
            keep = TALLIES_OF_A_GROWING_DAY if growing else TALLIES_OF_A_PAST_DAY
            if rows > keep:
                surplus.append(_rarest(tables.tallies, keep).where(columns.kind == kind, columns.day == day))
    return surplus


def _keys(table: Table) -> Select[Any]:
    return select(*table.primary_key).correlate(None)


def _rarest(table: Table, keep: int) -> Select[Any]:
    return _keys(table).order_by(table.c["count"].desc(), table.c.stored_at.desc()).offset(keep)


def _delete_some(connection: Connection, table: Table, keys: Select[Any]) -> int:
    chosen = tuple_(*table.primary_key).in_(keys.limit(ROWS_PER_TRANSACTION))
    return connection.execute(delete(table).where(chosen)).rowcount


def sessions_of(
    connection: Connection, visitors: Iterable[str], users: Iterable[str], *columns: Any
) -> list[Any]:
    """The hash, session id and `columns` of these visitors' sessions, and of those these users were in."""
    own, linked = tables.sessions.c, tables.session_users.c
    signed_in = select(linked.user_hash, own.session_id, *columns).join_from(
        tables.session_users, tables.sessions, linked.session_id == own.session_id
    )
    found = rows_with(
        connection, select(own.visitor_hash, own.session_id, *columns), own.visitor_hash, visitors
    )
    return found + rows_with(connection, signed_in, linked.user_hash, users)
