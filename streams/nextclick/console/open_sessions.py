"""The statistics of the sessions that SQL does not hold yet. Only those that changed are analysed again."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import astuple, replace
from sqlalchemy import select

from nextclick.analytics.definitions import believed_events
from nextclick.analytics.enrolment import Enrolments, Participation
from nextclick.analytics.experiment_sums import ExperimentSums
from nextclick.analytics.facts import Facts, ItemCounts, Traffic, analyse
from nextclick.analytics.summary import Summary
from nextclick.console.background import SingleFlight, time_sliced
from nextclick.engine.engine import Engine
from nextclick.engine.sessions.experiments import experiments_during
from nextclick.engine.sessions.followed_session import AnySession, decoded
from nextclick.engine.sessions.open_session import as_sessions
from nextclick.events.contract import Session
from nextclick.events.counting import is_action
from nextclick.events.rules import Experiment
from nextclick.events.trimmed import SessionTotals
from nextclick.hosts.backend import Backend
from nextclick.stores import tables
from nextclick.stores.database import Database, rows_with
from nextclick.stores.enrolments import count_in, fit_for_sql
from nextclick.stores.reader import SqlReader

_COPIED_AT_ONCE = 200
_KEPT_SECONDS = 600  # after the last page
_STORED_WITHIN_SECONDS = 60  # a closed session that is not in SQL by then was erased, or the agents are down


class SessionCounts(Struct, gc=False):
    """`minutes` counts actions, judged lists and hits, by that name and the minute since the epoch."""

    visitor_id: str
    event_count: int
    ended_at: datetime
    facts: Facts
    minutes: Counter[tuple[str, int]]
    participation: Participation | None


class OpenSessions:
    """Does nothing until a page asks. `hours` and `minutes` are the sums over `counted`.

    `experiments` are the whole sums, stored and open, of those that an open session counts in.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.refresh = SingleFlight(self._refresh).run
        self.refresh_experiments = SingleFlight(self._refresh_experiments).run
        self._expiry: asyncio.TimerHandle | None = None
        self._reset()

    def _reset(self) -> None:
        self.open_count = 0  # of visits
        self.experiments: dict[str, ExperimentSums] = {}
        self._in_hour: Counter[datetime] = Counter()
        self.counted: dict[str, SessionCounts] = {}
        self.closed_at: dict[str, float] = {}  # those of `counted` that are on their way to SQL
        self.hours: defaultdict[datetime, Summary] = defaultdict(Summary)
        self.minutes: Counter[tuple[str, int]] = Counter()

    async def _refresh(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        try:
            await self._update()
        finally:
            self._expiry = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._reset)

    async def _refresh_experiments(self) -> None:
        await self.refresh(to_the_end=True)
        rules = {key: rule for key, rule in self._backend.rules.items() if isinstance(rule, Experiment)}
        sessions = list(self.counted.values()) if rules else []
        self.experiments = await asyncio.to_thread(_experiments, sessions, rules, self._backend.database)

    async def _update(self) -> None:
        sessions = await self._backend.inspect(Engine.packed_sessions)
        gone, changed = set(self.counted), []
        async for start in time_sliced(range(0, len(sessions), _COPIED_AT_ONCE)):
            for session in sessions[start : start + _COPIED_AT_ONCE]:
                gone.discard(session.session_id)
                known = self.counted.get(session.session_id)
                if known is None or known.event_count != session.event_count:
                    changed.append(session)
        for start in range(0, len(changed), _COPIED_AT_ONCE):
            copies = await self._backend.inspect(partial(_copies, changed[start : start + _COPIED_AT_ONCE]))
            async for copy in time_sliced(copies):
                self._drop(copy.session_id)
                self.counted[copy.session_id] = counted = _count(copy)
                self._add(counted, 1)
            await asyncio.sleep(0)
        self.open_count = sum(part.total().sessions for part in self.hours.values())
        self.open_count -= sum(self.counted[each].facts.traffic.sessions for each in gone)
        await self._drop_closed(gone)

    async def _drop_closed(self, gone: set[str]) -> None:
        """A closed session counts here until SQL counts it, so that no figure dips in between."""
        now, database = time.monotonic(), self._backend.database
        self.closed_at = {session_id: self.closed_at.get(session_id, now) for session_id in gone}
        done = [each for each, at in self.closed_at.items() if now - at > _STORED_WITHIN_SECONDS]
        async for session_id in time_sliced(done):
            self._drop(session_id)
        if gone and database:
            async for session_id in time_sliced(await asyncio.to_thread(_stored, database, gone)):
                self._drop(session_id)

    def _drop(self, session_id: str) -> None:
        if counted := self.counted.pop(session_id, None):
            self._add(counted, -1)

    def _add(self, counted: SessionCounts, sign: int) -> None:
        facts, summary = counted.facts, self.hours[counted.facts.hour]
        for key, count in counted.minutes.items():
            self.minutes[key] += sign * count
            if not self.minutes[key]:
                del self.minutes[key]
        self._in_hour[facts.hour] += sign
        if sign > 0:
            summary.add(facts)
            return
        summary.traffic[facts.hour].add(Traffic(*(-amount for amount in astuple(facts.traffic))))
        for placement, result in facts.results.items():
            summary.results[placement].add(ItemCounts(*(-amount for amount in astuple(result))))
            if not summary.results[placement].shown:
                del summary.results[placement]
        for kind, tally in facts.tallies:
            summary.tallies[kind][tally] -= 1
            if not summary.tallies[kind][tally]:
                del summary.tallies[kind][tally]
        if not self._in_hour[facts.hour]:
            del self.hours[facts.hour], self._in_hour[facts.hour]


_shared: WeakValueDictionary[Backend, OpenSessions] = WeakValueDictionary()


def open_sessions_of(backend: Backend) -> OpenSessions:
    """The console and the HTTP API share one, so that no session is analysed twice."""
    return _shared.get(backend) or _shared.setdefault(backend, OpenSessions(backend))


def _copies(sessions: Sequence[AnySession], _engine: Engine) -> list[Session]:
    return as_sessions(list(map(decoded, sessions)))


def _count(session: Session) -> SessionCounts:
    facts, keys = analyse(session), []
    if not (session.bot or session.surplus):
        acts = filter(is_action, believed_events(session))
        keys += [("actions", minute_of(event.timestamp)) for event in acts if event.timestamp]
        keys += [("judged", minute_of(each.at)) for each in facts.lists if each.hit is not None]
        keys += [("hits", minute_of(each.at)) for each in facts.lists if each.hit]
    taking_part = None if session.bot else Participation.of(session, facts.totals)
    facts.lists, facts.keywords, facts.totals = [], [], SessionTotals()
    return SessionCounts(
        session.visitor_id, session.event_count, session.ended_at, facts, Counter(keys), taking_part
    )


def minute_of(moment: datetime) -> int:
    return int(moment.timestamp() // 60)


def _stored(database: Database, session_ids: set[str]) -> list[str]:
    column = tables.sessions.c.session_id
    with database.reading() as connection:
        return [row.session_id for row in rows_with(connection, select(column), column, session_ids)]


def _experiments(
    sessions: list[SessionCounts], rules: dict[str, Experiment], database: Database | None
) -> dict[str, ExperimentSums]:
    """The unit is the person, so an open session adds to what their closed ones hold."""
    taking_part = [
        replace(part, ends=ends)
        for each in sessions
        if (part := each.participation)
        and (ends := experiments_during(part.started_at.timestamp(), each.ended_at.timestamp(), rules))
    ]
    if database is None:
        enrolments = Enrolments(())
        enrolments.add(list(map(fit_for_sql, taking_part)))
        return dict(enrolments.sums)
    with database.reading() as connection:
        sums = dict(count_in(connection, taking_part).sums)
    for experiment, part_sums in sums.items():
        part_sums.add(SqlReader(database).experiment_sums(experiment, part_sums))
    return sums
