"""Who is in which variant, and what they have done since they first saw it.

A person is a device, or the user who signs in on it. They stay in the variant that they saw first, and all
that they do from then to the experiment's end counts there, with or without a list.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from msgspec import Struct, field
from msgspec.structs import replace

from nextclick.analytics.experiment_sums import Activity, ExperimentSums
from nextclick.events.contract import USER_PREFIX, Session, user_visitor, visitor_hash
from nextclick.events.trimmed import Exposure, SessionTotals, TimedCounts


class Participation(Struct, gc=False):
    """What experiments need of one session. `device` and `user` are hashes, and `user` may be "".

    `ends` has the experiments that ran during the session, and `clicks` is by experiment.
    """

    session_id: str
    device: str
    user: str
    started_at: datetime
    ends: Mapping[str, datetime | None]
    exposures: list[Exposure]
    progress: list[TimedCounts]
    clicks: dict[str, int]

    @classmethod
    def of(cls, session: Session, totals: SessionTotals) -> "Participation":
        clicks: dict[str, int] = {}
        exposures, lists = ([], []) if session.surplus else (totals.exposures, totals.listed)
        for listed in lists:
            if listed.clicked and (experiment := listed.placement[3]):
                clicks[experiment] = clicks.get(experiment, 0) + listed.clicked
        ends = {each.experiment: None for each in exposures} | (session.experiments or {})
        users = users_of(session)
        who = visitor_hash(session.visitor_id), users[-1] if users else ""
        return cls(session.session_id, *who, session.started_at, ends, exposures, totals.progress, clicks)

    def first_exposure(self, experiment: str) -> Exposure | None:
        end = self.end(experiment)
        seen = (e for e in self.exposures if e.experiment == experiment and e.number and e.time < end)
        return min(seen, key=lambda each: each.number, default=None)

    def end(self, experiment: str) -> float:
        ends_at = self.ends[experiment]
        return ends_at.timestamp() if ends_at else math.inf


def users_of(session: Session) -> list[str]:
    """The hashes of all who were signed in during the session, the latest last."""
    trimmed = session.trimmed.totals.users if session.trimmed else ()
    named = (*trimmed, *(event.user_id for event in session.events), session.user_id)
    ids = [user_visitor(user) for user in named if user]
    own = [session.visitor_id] if session.visitor_id.startswith(USER_PREFIX) else []
    return list(map(visitor_hash, reversed(dict.fromkeys(reversed(own + ids)))))


class Enrolment(Struct, gc=False):
    """One person in one experiment. Until `exposed_at` they are only assigned."""

    visitor_hash: str
    experiment: str
    variant: str
    user_hash: str = ""
    exposed_at: datetime | None = None
    sessions: int = 0
    activity: Activity = field(default_factory=Activity)


class Enrolments:
    """Takes the stored enrolments of some people, and their sessions. `sums` are what those sessions change.

    `changed` pairs each enrolment that must be stored with the variant that it was stored under, if any.
    """

    def __init__(self, stored: Iterable[Enrolment]) -> None:
        self.sums: defaultdict[str, ExperimentSums] = defaultdict(ExperimentSums)
        self.changed: dict[int, tuple[Enrolment, str | None]] = {}
        self._known: defaultdict[tuple[str, str], list[Enrolment]] = defaultdict(list)
        self._counted_from: dict[int, float] = {}  # of those whose first exposure has moved back
        for each in stored:
            self._index(each)

    def add(self, sessions: list[Participation]) -> None:
        sessions = sorted(sessions, key=lambda each: (each.started_at, each.session_id))
        for session in sessions:
            for experiment in session.ends:
                self._enrol(session, experiment)
        for session in sessions:
            for experiment in session.ends:
                if enrolment := self._find(session, experiment):
                    self._count(enrolment, session)

    def newly_exposed(self) -> list[Enrolment]:
        """Sessions close out of order, so some of theirs may have been added too early: see `add_again`."""
        return [self.changed[key][0] for key in self._counted_from]

    def add_again(self, session: Participation) -> None:
        """Counts what an earlier call had no exposure for."""
        for experiment in session.ends:
            enrolment = self._find(session, experiment)
            if enrolment and enrolment.exposed_at and id(enrolment) in self._counted_from:
                since = enrolment.exposed_at.timestamp()
                until = min(self._counted_from[id(enrolment)], session.end(experiment))
                steps = [step for step in session.progress if since <= step.time < until]
                self._change(enrolment, session, Activity.of(steps))

    def _enrol(self, session: Participation, experiment: str) -> None:
        enrolment, first = self._find(session, experiment), session.first_exposure(experiment)
        given = first or next((each for each in session.exposures if each.experiment == experiment), None)
        if enrolment is None:
            if given is None:
                return
            taken = (session.device, experiment) in self._known  # by another user of the device
            enrolment = Enrolment(session.user if taken else session.device, experiment, given.variant)
            self.changed[id(enrolment)] = (enrolment, None)
            self.sums[experiment].assign(enrolment.variant, session.started_at, 1)
        self.changed.setdefault(id(enrolment), (enrolment, enrolment.variant))
        enrolment.user_hash = enrolment.user_hash or session.user
        self._index(enrolment)
        if first is None:
            return
        at, before = datetime.fromtimestamp(first.time, UTC), enrolment.exposed_at
        if before is None and first.variant != enrolment.variant:
            self.sums[experiment].assign(enrolment.variant, at, -1)
            self.sums[experiment].assign(first.variant, at, 1)
            enrolment.variant = first.variant
        if before is None:
            self.sums[experiment].expose(enrolment.variant, at)
        if before is None or at < before:
            self._counted_from.setdefault(id(enrolment), before.timestamp() if before else math.inf)
            enrolment.exposed_at = at

    def _count(self, enrolment: Enrolment, session: Participation) -> None:
        self.changed.setdefault(id(enrolment), (enrolment, enrolment.variant))
        enrolment.sessions += 1
        if enrolment.exposed_at is None:
            return
        experiment, since = enrolment.experiment, enrolment.exposed_at.timestamp()
        first, until = session.first_exposure(experiment), session.end(experiment)
        if first and first.time == since:  # within one session the order of events is surer than their times
            steps = [step for step in session.progress if step.number >= first.number and step.time < until]
        else:
            steps = [step for step in session.progress if since <= step.time < until]
        added = Activity.of(steps)
        seen = [each for each in session.exposures if each.experiment == experiment and each.time < until]
        added.impressions, added.clicks = (
            sum(each.impressions for each in seen),
            session.clicks.get(experiment, 0),
        )
        added.crossed = sum(each.impressions for each in seen if each.variant != enrolment.variant)
        self._change(enrolment, session, added)

    def _change(self, enrolment: Enrolment, session: Participation, added: Activity) -> None:
        before, at = (
            replace(enrolment.activity),
            max(session.started_at, enrolment.exposed_at or session.started_at),
        )
        enrolment.activity.add(added)
        self.sums[enrolment.experiment].change(enrolment.variant, at, before, enrolment.activity)

    def _find(self, session: Participation, experiment: str) -> Enrolment | None:
        """The first to be exposed, of the device's and the user's. Another user's is not this one's."""
        found = self._known.get((session.device, experiment), [])
        if session.user:
            found = [each for each in found if each.user_hash in ("", session.user)]
            found += self._known.get((session.user, experiment), [])
        return min(found, key=_first_exposed, default=None)

    def _index(self, enrolment: Enrolment) -> None:
        for key in filter(None, (enrolment.visitor_hash, enrolment.user_hash)):
            known = self._known[key, enrolment.experiment]
            if not any(each is enrolment for each in known):
                known.append(enrolment)


def _first_exposed(enrolment: Enrolment) -> tuple[float, str, str]:
    at = enrolment.exposed_at.timestamp() if enrolment.exposed_at else math.inf
    return at, enrolment.visitor_hash, enrolment.variant
