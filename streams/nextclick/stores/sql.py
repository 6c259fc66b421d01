"""Writes sessions, their totals and rejects to SQL. Each call is one transaction, and safe to repeat."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

import msgspec
from sqlalchemy import Connection, delete, select

from nextclick.analytics.facts import analyse
from nextclick.analytics.outcomes import ListOutcome
from nextclick.events.contract import Session, visitor_hash
from nextclick.stores import tables
from nextclick.stores.database import Database, Row, insert
from nextclick.stores.rejects import LoggedReject, add_rejects
from nextclick.stores.retention import delete_sessions, prune
from nextclick.stores.rollups import add_facts
from nextclick.stores.tables import key_text

IDS_PER_QUERY = 5000


class SqlStore:
    """Expects the tables that `Database.migrate` makes."""

    def __init__(self, database: Database, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._database = database
        self._clock = clock

    def add_sessions(self, sessions: Sequence[Session]) -> int:
        """Stores and counts those that are neither stored already nor erased. Returns how many they were."""
        now = self._clock()
        by_id = {key_text(session.session_id): session for session in reversed(sessions)}
        rows = [_session_row(session_id, session, now) for session_id, session in by_id.items()]
        # The lock keeps an erasure from passing between our look at the erasures and our commit.
        with self._database.writing("sessions", shared=True) as connection:
            columns = [tables.sessions.c.session_id, tables.sessions.c.visitor_hash]
            new = insert(connection, tables.sessions, _not_erased(connection, rows), returning=columns)
            visits, lists = [], []
            for session_id, visitor in new:
                facts = analyse(by_id[session_id])
                visits.append((visitor, facts))
                lists += [_list_row(session_id, *placed) for placed in enumerate(facts.lists)]
            insert(connection, tables.lists, lists)
            add_facts(connection, visits, now)
        return len(new)

    def add_rejects(self, rejects: Sequence[LoggedReject]) -> int:
        """Returns how many were new."""
        with self._database.writing("rejects") as connection:
            return add_rejects(connection, rejects, self._clock())

    def erase(self, visitor: str, at: datetime) -> None:
        """Takes a visitor's hash. Deletes what is stored of them up to `at`, and refuses it from now on."""
        sessions, visitors, rejects = tables.sessions.c, tables.experiment_visitors.c, tables.rejects.c
        earlier = select(tables.erasures.c.erased_at).where(tables.erasures.c.visitor_hash == visitor)
        with self._database.writing("sessions", "rejects") as connection:
            last = connection.scalar(earlier)
            if last and last >= at:
                return
            insert(connection, tables.erasures, [{"visitor_hash": visitor, "erased_at": at}], "replace")
            # By `stored_at` too, for a device whose clock runs ahead.
            before = (sessions.started_at <= at) | (sessions.stored_at <= at)
            delete_sessions(connection, (sessions.visitor_hash == visitor) & before)
            connection.execute(delete(tables.experiment_visitors).where(visitors.visitor_hash == visitor))
            connection.execute(
                delete(tables.rejects).where(rejects.mentions.contains(visitor, autoescape=True))
            )

    def prune(self, retention_days: int, topic_retention_days: int = 0) -> None:
        """Deletes old and surplus rows, in short transactions. Call it every few minutes."""
        prune(self._database, self._clock(), timedelta(retention_days), timedelta(topic_retention_days + 2))


def _not_erased(connection: Connection, rows: list[Row]) -> list[Row]:
    erased: dict[str, datetime] = {}
    for start in range(0, len(rows), IDS_PER_QUERY):
        visitors = {row["visitor_hash"] for row in rows[start : start + IDS_PER_QUERY]}
        found = select(tables.erasures).where(tables.erasures.c.visitor_hash.in_(visitors))
        erased.update((visitor, at) for visitor, at in connection.execute(found))
    return [row for row in rows if not (at := erased.get(row["visitor_hash"])) or row["started_at"] > at]


def _session_row(session_id: str, session: Session, now: datetime) -> Row:
    return {
        "session_id": session_id,
        "visitor_hash": visitor_hash(session.visitor_id),
        "started_at": session.started_at.astimezone(UTC),
        "ended_at": session.ended_at.astimezone(UTC),
        "event_count": session.event_count,
        "bot": session.bot,
        "document": msgspec.json.encode(session).decode(),
        "stored_at": now,
    }


def _list_row(session_id: str, place: int, outcome: ListOutcome) -> Row:
    shown, clicks = outcome.shown, outcome.clicks
    return {
        "session_id": session_id,
        "place": place,
        "recommendation_id": key_text(shown.recommendation_id),
        "shown_at": outcome.at.astimezone(UTC),
        "scenario": key_text(shown.scenario),
        "experiment": key_text(shown.experiment) if shown.experiment else "",
        "variant": key_text(shown.variant) if shown.variant else "",
        "item_ids": _fit(outcome.item_ids),
        "sources": _fit(shown.sources),
        "seen": outcome.seen,
        "clicked": _fit(list(clicks)) if clicks else (),
        "bought": _fit([item for item, click in clicks.items() if click.bought]) if clicks else (),
        "revenue": sum(click.revenue for click in clicks.values()) if clicks else 0.0,
    }


def _fit(texts: Sequence[str]) -> Sequence[str]:
    return texts if "".join(texts).isprintable() else list(map(key_text, texts))
