"""Cuts events into sessions, on event time. Each partition keeps its own stream time."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from heapq import heappop, heappush, heapreplace

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from nextclick.engine.sessions.orders import CountedLines
from nextclick.engine.sessions.revenue import RevenueCheck
from nextclick.engine.sessions.searches import Searches
from nextclick.engine.sessions.trimming import MOST_STORED, trim
from nextclick.engine.sessions.users import Users
from nextclick.events.contract import (
    USER_PREFIX,
    CatalogRow,
    Event,
    Profile,
    Reject,
    Session,
    user_hash,
    visitor_hash,
)

TIMEOUT = 1800.0000005  # exactly 30:00 continues a session, whatever the rounding of epoch seconds
CLOCK_SLACK = 300.0
MOST_ERASED = 500_000  # beyond it the oldest mark goes
MOST_OPEN = 500_000  # in one partition; beyond it the longest idle closes early

_FAR_FUTURE = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_WRONG_CLOCK_SECONDS = 60.0
_OF_ORDERS = frozenset(("purchase", "refund"))
_SPREAD = 0x9E3779B97F4A7C15
_encode = msgspec.msgpack.Encoder(order="deterministic").encode


# Changes of who uses a device, as bits.
JOINS = 1  # a user's visit begins
SIGNS_IN = 2  # a stranger turns out to be a user
LEAVES = 4  # the last user has gone


class OpenSession(Struct, array_like=True, gc=False):
    """An open session, and what the engine needs to continue it."""

    session: Session
    key: str  # the visitor's hash; empty for an event without consent, of which nothing is kept
    partition: int
    started: float
    latest: float
    deadline: float = 0.0
    slot: int = 0  # of the visitor's state in the models; 0 until the first step
    moves: int = 0
    last_item: str | None = None
    last_referrer: str | None = None
    searches: Searches | None = None
    user: str = ""  # the hash of the user who is signed in on the device
    change: int = 0  # of who uses the device, until the engine has followed it
    results: tuple[str, ...] | None = None  # the page of results that its next click may be on

    @property
    def person(self) -> str:
        """Whose history, purchases and dismissals apply."""
        return self.user or self.key


class Clock(Struct, array_like=True):
    time: float = -math.inf
    closed_early: int = 0
    without_consent: int = 0
    ahead_since: float = 0.0  # the arrival since which all arrivals have been long before `time`


# A session, its event, the time, and the event's position in the input. With no event, the session closes.
Admitted = tuple[OpenSession, Event | None, float, int]


class SessionTracker:
    def __init__(self) -> None:
        self.open: dict[str, OpenSession] = {}
        self.clocks: dict[int, Clock] = {}
        self.by_key: dict[str, OpenSession] = {}
        self.erased: OrderedDict[str, float] = OrderedDict()
        self.users, self.counted_lines, self.revenue = Users(), CountedLines(), RevenueCheck()
        self._too_long: dict[int, Session] = {}
        self.signed_out: list[str] = []  # devices whose link was dropped for lack of room
        # By partition. An entry is left alone when its session goes on or goes away, and put right when due.
        self._deadlines: dict[int, list[tuple[float, str, str]]] = {}
        self._counts: dict[int, int] = {}

    def load(
        self, sessions: Iterable[OpenSession], clocks: dict[int, Clock], erased: dict[str, float]
    ) -> None:
        self.clocks, self.erased = clocks, OrderedDict(erased)
        for partition in clocks:
            self.clock(partition)
        for current in sessions:
            self.add(current)

    def clock(self, partition: int) -> Clock:
        if partition not in self._deadlines:
            self._deadlines[partition], self._counts[partition] = [], 0
        return self.clocks.setdefault(partition, Clock())

    def admit(
        self,
        events: Iterable[tuple[int, Event, float]],
        partition: int,
        rejects: list[Reject],
        catalog: Mapping[str, CatalogRow],
    ) -> Iterator[Admitted]:
        """Takes events with their positions and arrival times. It yields the earlier of the two times."""
        clock, open_sessions = self.clock(partition), self.open
        deadlines = self._deadlines[partition]
        for position, event, arrival in events:
            stamp = event.timestamp
            if stamp is not None and stamp.tzinfo is None:
                stamp = stamp.replace(tzinfo=UTC)
                event = replace(event, timestamp=stamp)
            time = math.inf if stamp is None else stamp.timestamp()
            if time > arrival + CLOCK_SLACK:
                time, stamp = arrival, datetime.fromtimestamp(arrival, UTC)
                event = replace(event, timestamp=stamp)
            if stamp is None or time > _FAR_FUTURE:
                reason = "timestamp is missing" if stamp is None else "timestamp is in the future"
                detail = "Give the event a true timestamp, or pass `arrivals`."
                rejects.append(Reject(reason, "engine", msgspec.json.encode(event).decode(), detail))
                continue
            moment = time if time < arrival else arrival
            if not event.consent:
                clock.without_consent += 1
                current = _new(-clock.without_consent - (partition << 40), event, stamp, "", partition, time)
            else:
                if moment > clock.time and event.type != "request":
                    clock.time = moment
                    if deadlines and deadlines[0][0] < moment:
                        yield from self._close_before(partition, moment)
                if arrival < clock.time - TIMEOUT or clock.ahead_since:
                    self._check_clock(clock, partition, arrival)
                found = open_sessions.get(event.visitor_id)
                if found is not None and time - found.latest > TIMEOUT:
                    yield self.remove(found), None, moment, -1
                    found = None
                key = found.key if found else visitor_hash(event.visitor_id)
                user, change = found.user if found else "", 0
                if event.user_id or found is None or event.type == "sign_out":
                    user, change = self.user_after(event, key, found)
                if self.erased and moment <= max(self.erased.get(each, -math.inf) for each in (key, user)):
                    rejects.append(Reject("visitor was erased", "engine", ""))
                    continue
                if change and user != key:
                    self.signed_out += self.users.link(
                        key, user and (event.user_id or self.users.by_device[key])
                    )
                if change & LEAVES and found is not None:
                    clock.closed_early += 1
                    yield self.remove(found), None, moment, -1
                    found = None
                deadline = (time if time > clock.time else clock.time) + TIMEOUT
                if found is None:
                    if self._counts[partition] >= MOST_OPEN:
                        clock.closed_early += 1
                        yield next(self._close_before(partition, math.inf))
                    # Only an event this late can repeat the start of a session that has closed.
                    late = round(clock.time * 1e6) if deadline - time > 2 * TIMEOUT else 0
                    current = _new(late + clock.closed_early, event, stamp, key, partition, time)
                    current.deadline = deadline
                    self.add(current)
                else:
                    current = found
                    if current.partition != partition:
                        self.remove(current)
                        current.partition, current.deadline = partition, deadline
                        self.add(current)
                    elif deadline > current.deadline:
                        current.deadline = deadline
                if change:
                    current.user, current.change = user, current.change | change
                    current.session.user_id = self.users.by_device.get(key, event.user_id if user else None)
                if event.order_id and event.type in _OF_ORDERS:
                    event = self.counted_lines.new_part(
                        event, (key, user) if user not in ("", key) else (key,)
                    )
            session = current.session
            if time > current.latest:
                current.latest, session.ended_at = time, stamp
            elif current.started - TIMEOUT <= time < current.started:  # further back is a wrong clock
                current.started, session.started_at = time, stamp
            session.event_count += 1
            if event.event_id is None:
                occurrence = f"{session.session_id}{session.event_count}".encode()
                event = replace(event, event_id=xxh3_128_hexdigest(occurrence + _encode(event)))
            session.events.append(event)
            if len(session.events) > MOST_STORED:
                self._too_long[id(session)] = session
            if event.type in _OF_ORDERS and event.consent:
                self.revenue.check(session, moment, catalog)
            yield current, event, moment, position

    def trim(self) -> None:
        """Shortens the sessions that have grown too long. Each of their events must have its list."""
        while self._too_long:
            trim(self._too_long.popitem()[1])

    def user_after(self, event: Event, key: str, found: OpenSession | None) -> tuple[str, int]:
        """Who is signed in on the device once this event is taken, and what change that is."""
        if event.visitor_id.startswith(USER_PREFIX):
            return key, 0 if found else JOINS
        earlier = self.users.user_on(key)
        user = user_hash(event.user_id) if event.user_id else earlier
        user = "" if event.type == "sign_out" else user
        if user == earlier:
            return user, JOINS if user and not found else 0
        return user, (LEAVES if earlier else SIGNS_IN) | (JOINS if user else 0)

    def _check_clock(self, clock: Clock, partition: int, arrival: float) -> None:
        """Stream time goes back only when it proves to have come from a clock that was wrong."""
        if arrival >= clock.time - TIMEOUT:
            clock.ahead_since = 0.0
        elif not clock.ahead_since:
            clock.ahead_since = arrival
        elif arrival - clock.ahead_since >= _WRONG_CLOCK_SECONDS:
            clock.time, clock.ahead_since = arrival, 0.0
            for current in [each for each in self.open.values() if each.partition == partition]:
                self.remove(current)
                current.latest = min(current.latest, arrival)
                current.deadline = min(
                    current.deadline, max(current.latest, arrival - _WRONG_CLOCK_SECONDS) + TIMEOUT
                )
                self.add(current)

    def mark_erased(self, key: str, time: float) -> bool:
        """Whether that is news."""
        if self.erased.get(key, -math.inf) >= time:
            return False
        self.erased[key] = time
        if len(self.erased) > MOST_ERASED:
            self.erased.popitem(last=False)
        return True

    def tick(self, partition: int, idle_seconds: float) -> Iterator[Admitted]:
        clock = self.clock(partition)
        if clock.time == -math.inf:  # nothing but requests has come yet
            latest = (current.latest for current in self.open.values() if current.partition == partition)
            clock.time = max(latest, default=-math.inf)
        clock.time += idle_seconds
        return self._close_before(partition, clock.time)

    def close_all(self) -> Iterator[Admitted]:
        for partition, clock in sorted(self.clocks.items()):
            clock.closed_early += 1
            yield from self._close_before(partition, math.inf)

    def add(self, current: OpenSession) -> None:
        session = current.session
        self.open[session.visitor_id] = self.by_key[current.key] = current
        self._counts[current.partition] += 1
        heappush(
            self._deadlines[current.partition], (current.deadline, session.session_id, session.visitor_id)
        )

    def remove(self, current: OpenSession) -> OpenSession:
        self._counts[current.partition] -= 1
        del self.by_key[current.key]
        return self.open.pop(current.session.visitor_id)

    def _close_before(self, partition: int, time: float) -> Iterator[Admitted]:
        deadlines = self._deadlines[partition]
        while deadlines and deadlines[0][0] < time:
            deadline, session_id, visitor_id = deadlines[0]
            current = self.open.get(visitor_id)
            if current is None or current.session.session_id != session_id or current.partition != partition:
                heappop(deadlines)
            elif current.deadline > deadline:
                heapreplace(deadlines, (current.deadline, session_id, visitor_id))
            else:
                heappop(deadlines)
                yield self.remove(current), None, current.latest, -1


def _new(salt: int, event: Event, stamp: datetime, key: str, partition: int, time: float) -> OpenSession:
    """The id follows from the visitor and the start. `salt` tells apart sessions that could share both."""
    visitor_id = event.visitor_id
    session_id = xxh3_128_hexdigest(visitor_id.encode(), round(time * 1e6) ^ salt * _SPREAD)[:20]
    return OpenSession(
        Session(session_id, visitor_id, stamp, stamp, 0, [], Profile({}), []), key, partition, time, time
    )


def preview_session(event: Event) -> OpenSession:
    """A session for a preview, of which nothing is kept."""
    stamp = event.timestamp or datetime.fromtimestamp(0, UTC)
    return _new(0, event, stamp, "", 0, stamp.timestamp())
