"""Writes sessions, their totals and rejects to SQL. Each call is one transaction, and safe to repeat."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from nextclick.analytics.definitions import counts
from nextclick.analytics.enrolment import Participation, users_of
from nextclick.analytics.facts import analyse
from nextclick.analytics.outcomes import ListOutcome
from nextclick.events.contract import Session, visitor_hash
from nextclick.stores import enrolments, erasure, tables
from nextclick.stores.database import Database, Row, insert, insert_new, lock
from nextclick.stores.rejects import LoggedReject, add_rejects
from nextclick.stores.retention import prune
from nextclick.stores.rollups import rollup_rows
from nextclick.stores.tables import key_text


class SqlStore:
    """Expects the tables that `Database.migrate` makes."""

    def __init__(self, database: Database, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._database = database
        self._clock = clock

    def add_sessions(self, sessions: Sequence[Session]) -> int:
        """Stores and counts those that are neither stored already nor erased. Returns how many they were."""
        now = self._clock()
        by_id = {key_text(session.session_id): session for session in reversed(sessions)}
        rows = {session_id: _session_row(session_id, session, now) for session_id, session in by_id.items()}
        users = {session_id: users_of(session) for session_id, session in by_id.items()}
        # The lock keeps an erasure from passing between our look at the erasures and our commit.
        with self._database.writing("sessions", shared=True) as connection:
            people = {
                session_id: [row["visitor_hash"], *users[session_id]] for session_id, row in rows.items()
            }
            erased = erasure.erased_at(connection, {key for keys in people.values() for key in keys})
            kept = [
                row
                for session_id, row in rows.items()
                if not any(row["started_at"] <= erased[key] for key in people[session_id] if key in erased)
            ]
            new = {key: analyse(by_id[key]) for key in sorted(insert_new(connection, tables.sessions, kept))}
            signed_in = [{"session_id": key, "user_hash": user} for key in new for user in users[key]]
            insert(connection, tables.session_users, signed_in)
            lists = [
                _list_row(key, *placed) for key, facts in new.items() for placed in enumerate(facts.lists)
            ]
            insert(connection, tables.lists, lists)
            # From here to the commit other agents may wait for us, so the rows come first.
            additions = rollup_rows([(people[key][0], facts) for key, facts in new.items()], now)
            taking_part = [
                Participation.of(session, facts.totals)
                for key, facts in new.items()
                if counts(session := by_id[key]) and (session.experiments or facts.totals.exposures)
            ]
            if taking_part:
                lock(connection, "experiments")  # a user's devices may come to different agents
                enrolments.save(connection, enrolments.count_in(connection, taking_part), now)
            for name, rollup in additions.items():
                insert(connection, tables.metadata.tables[name], rollup, "add")
        return len(new)

    def add_rejects(self, rejects: Sequence[LoggedReject]) -> int:
        """Returns how many were new."""
        with self._database.writing("rejects") as connection:
            return add_rejects(connection, rejects, self._clock())

    def erase(self, visitor: str, at: datetime) -> None:
        """Takes a visitor's or user's hash. Deletes their rows up to `at`, and refuses any that follow."""
        self.erase_many({visitor: at})

    def erase_many(self, erasures: Mapping[str, datetime]) -> None:
        with self._database.writing("sessions", "rejects") as connection:
            erasure.erase(connection, erasures, self._clock())

    def prune(self, retention_days: int, topic_retention_days: int = 0) -> None:
        """Deletes old and surplus rows, in short transactions. Call it every few minutes."""
        prune(self._database, self._clock(), timedelta(retention_days), timedelta(topic_retention_days + 2))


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
        "earlier": False,
    }


def _fit(texts: Sequence[str]) -> Sequence[str]:
    return texts if "".join(texts).isprintable() else list(map(key_text, texts))
