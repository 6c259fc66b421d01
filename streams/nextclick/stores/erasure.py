"""Deletes what SQL holds of visitors and users. Totals that name nobody stay."""

from collections.abc import Mapping
from datetime import datetime

import msgspec
from sqlalchemy import Connection, Table, bindparam, delete, select

from nextclick.analytics.facts import TYPED, analyse
from nextclick.events.contract import Session
from nextclick.stores import tables
from nextclick.stores.database import Row, chunks, insert, rows_with
from nextclick.stores.retention import delete_sessions, sessions_of
from nextclick.stores.rollups import keyword_rows, tally_rows_of


def erase(connection: Connection, given: Mapping[str, datetime], now: datetime) -> None:
    """By the hash of a visitor or a user: the time up to which they are erased."""
    before = erased_at(connection, set(given))
    marks = {key: at for key, at in given.items() if key not in before or before[key] < at}
    if not marks:
        return
    rows = [{"visitor_hash": key, "erased_at": at} for key, at in marks.items()]
    insert(connection, tables.erasures, rows, "replace")
    for session_ids in chunks(_erased_sessions(connection, marks)):
        _take_back_words(connection, session_ids, now)
        delete_sessions(connection, session_ids)
    visitors = tables.experiment_visitors
    for keys in chunks(marks):
        connection.execute(delete(visitors).where(visitors.c.visitor_hash.in_(keys)))
        connection.execute(delete(visitors).where(visitors.c.user_hash.in_(keys)))
    rejects = tables.rejects.c
    mentions = connection.execute(select(rejects.number, rejects.mentions))
    numbers = [number for number, hashes in mentions if not marks.keys().isdisjoint(hashes.split())]
    connection.execute(delete(tables.rejects).where(rejects.number.in_(numbers)))


def erased_at(connection: Connection, keys: set[str]) -> dict[str, datetime]:
    rows = rows_with(connection, select(tables.erasures), tables.erasures.c.visitor_hash, keys)
    return {row.visitor_hash: row.erased_at for row in rows}


def _erased_sessions(connection: Connection, marks: Mapping[str, datetime]) -> set[str]:
    times = tables.sessions.c.started_at, tables.sessions.c.stored_at
    found = sessions_of(connection, marks, marks, *times)
    # By `stored_at` too, for a device whose clock runs ahead.
    return {session_id for key, session_id, started, stored in found if min(started, stored) <= marks[key]}


def _take_back_words(connection: Connection, session_ids: list[str], now: datetime) -> None:
    """What these sessions typed no longer counts, and so goes unless someone else typed it too."""
    columns = tables.sessions.c
    stored = select(columns.visitor_hash, columns.document).where(columns.session_id.in_(session_ids))
    visits = [
        (visitor, analyse(msgspec.json.decode(document, type=Session)))
        for visitor, document in connection.execute(stored)
    ]
    for _, facts in visits:
        facts.tallies = [tally for tally in facts.tallies if tally[0] in TYPED]
    _subtract(connection, tables.tallies, tally_rows_of(visits, now))
    _subtract(connection, tables.item_keywords, keyword_rows(visits, now))


def _subtract(connection: Connection, table: Table, rows: list[Row]) -> None:
    if not rows:
        return
    insert(connection, table, [row | {"count": -row["count"]} for row in rows], "subtract")
    # A keyword's count may include sessions that have since expired, but then it names its only visitor.
    spent = table.c["count"] <= 0
    if "only_visitor" in table.c:
        spent |= table.c.only_visitor != ""
    same = [column == bindparam(f"the_{column.name}", type_=column.type) for column in table.primary_key]
    keys = [{f"the_{column.name}": row[column.name] for column in table.primary_key} for row in rows]
    connection.execute(delete(table).where(*same, spent), keys)
