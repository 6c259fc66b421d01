"""Cuts events into sessions, on event time. Each partition keeps its own stream time."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from nextclick.catalog.store import Catalog
from nextclick.engine.effects.recorder import Draft
from nextclick.engine.effects.records import Claimed, Linked, Opened
from nextclick.engine.sessions.clock import FAR_FUTURE, Clock
from nextclick.engine.sessions.followed_session import AnySession, FollowedSession, decoded
from nextclick.engine.sessions.idle_queue import IdleQueue
from nextclick.engine.sessions.open_session import TIMEOUT, Admitted, OpenSession
from nextclick.engine.sessions.orders import CountedLines
from nextclick.engine.sessions.revenue import RevenueCheck
from nextclick.engine.sessions.trimming import MOST_STORED, trim
from nextclick.engine.sessions.users import Users
from nextclick.engine.sessions.visits import VisitCheck
from nextclick.events.contract import USER_PREFIX, Event, Profile, Reject, user_hash, visitor_hash

CLOCK_SLACK = 300.0
MOST_ERASED = 500_000  # beyond it the oldest mark goes
MOST_OPEN = 500_000  # in one partition; beyond it the longest idle closes early

_WRONG_CLOCK_SECONDS = 60.0
_OF_ORDERS = frozenset(("purchase", "refund"))
_SPREAD = 0x9E3779B97F4A7C15


# Changes of who uses a device, as bits.
JOINS = 1  # a user's visit begins
SIGNS_IN = 2  # a stranger turns out to be a user
LEAVES = 4  # the last user has gone


class SessionTracker:
    def __init__(self) -> None:
        self.open: dict[str, AnySession] = {}
        self.clocks: dict[int, Clock] = {}
        self.by_key: dict[str, AnySession] = {}
        self.erased: OrderedDict[str, float] = OrderedDict()
        self.users, self.counted_lines, self.revenue = Users(), CountedLines(), RevenueCheck()
        self.visits = VisitCheck()
        self._too_long: dict[int, OpenSession] = {}
        self.signed_out: list[str] = []  # devices whose link was dropped for lack of room
        self._queues: dict[int, IdleQueue] = {}  # by partition

    def load(
        self, sessions: Iterable[AnySession], clocks: dict[int, Clock], erased: dict[str, float]
    ) -> None:
        self.clocks, self.erased = clocks, OrderedDict(erased)
        for partition in clocks:
            self.clock(partition)
        for current in sessions:
            self.add(current)

    def clock(self, partition: int) -> Clock:
        if partition not in self._queues:
            self._queues[partition] = IdleQueue(partition, self.open)
        return self.clocks.setdefault(partition, Clock())

    def admit(
        self,
        events: Iterable[tuple[int, Event, float]],
        partition: int,
        rejects: list[Reject],
        catalog: Catalog,
        draft: Draft | None,
    ) -> Iterator[Admitted]:
        """Takes events with their positions and arrival times. It yields the earlier of the two times."""
        clock, open_sessions = self.clock(partition), self.open
        queue = self._queues[partition]
        for position, event, arrival in events:
            stamp = event.timestamp
            time = stamp.timestamp() if stamp and stamp.tzinfo else math.inf
            if time > arrival + CLOCK_SLACK or time > FAR_FUTURE:
                event, time = _dated(event, arrival)
                if time > FAR_FUTURE:
                    rejects.append(_undated(event))
                    continue
            moment = time if time < arrival else arrival
            if not event.consent:
                clock.without_consent += 1
                current = _new(-clock.without_consent - (partition << 40), event, "", partition, time, time)
            else:
                if moment > clock.time and event.type != "request":
                    clock.time = moment
                    if queue.earliest < moment - TIMEOUT:
                        yield from self._close_before(queue, moment)
                if arrival < clock.time - TIMEOUT or clock.ahead_since:
                    self._check_clock(clock, partition, arrival, draft)
                found = open_sessions.get(event.visitor_id)
                if isinstance(found, FollowedSession):
                    found = self.find(event.visitor_id)
                if found is not None and time - found.latest > TIMEOUT:
                    self.remove(found)
                    yield found, None, moment, -1
                    found = None
                key = found.key if found else visitor_hash(event.visitor_id)
                user, change = found.user if found else "", 0
                if event.user_id or found is None or event.type == "sign_out":
                    user, change = self.user_after(event, key, found)
                if self.erased and moment <= max(
                    self.erased.get(key, -math.inf), self.erased.get(user, -math.inf)
                ):
                    rejects.append(Reject("visitor was erased", "engine", ""))
                    continue
                if change & LEAVES and found is not None:
                    clock.closed_early += 1
                    self.remove(found)
                    yield found, None, moment, -1
                    found = None
                active_at = time if time > clock.time else clock.time
                if found is None:
                    if queue.count >= MOST_OPEN:
                        clock.closed_early += 1
                        yield next(self._close_before(queue, math.inf))
                    # Only an event this late can repeat the start of a session that has closed.
                    late = round(clock.time * 1e6) if active_at - time > TIMEOUT else 0
                    self.add(
                        current := _new(late + clock.closed_early, event, key, partition, time, active_at)
                    )
                    if not self.visits.believe(event.sender, moment):
                        current.details().surplus = True
                    if draft:
                        draft.note(Opened(event.sender, moment))
                else:
                    current = found
                    # Two workers that each opened it must agree on the one that closes it.
                    if partition < current.partition:
                        self.remove(current)
                        current.partition, current.active_at = partition, active_at
                        self.add(current)
                    elif active_at > current.active_at:
                        current.active_at = active_at
                if change:
                    if user != key:
                        self.link(key, user_id := user and (event.user_id or self.users.by_device[key]))
                        if draft:
                            draft.note(Linked(current.session_id, user_id))
                    current.user, current.change = user, current.change | change
                    current.user_id = self.users.by_device.get(key, event.user_id if user else None)
            if time > current.latest:
                current.latest = time
            elif current.started - TIMEOUT <= time < current.started:  # further back is a wrong clock
                current.started = time
            current.event_count += 1
            if current.event_count > MOST_STORED:
                self._too_long[id(current)] = current
            if event.type in _OF_ORDERS and event.consent:
                if draft:
                    name, count = current.session_id, current.event_count
                    draft.note(Claimed(name, event, moment, current.user, current.bot, count))
                event = self.take_order(current, event, moment, catalog)
            yield current, event, moment, position

    def link(self, key: str, user_id: str) -> None:
        self.signed_out += self.users.link(key, user_id)

    def take_order(self, current: OpenSession, event: Event, time: float, catalog: Catalog) -> Event:
        """Lines that are not believed stay uncounted, for the site's own server to send again."""
        if not event.order_id:
            return self.revenue.check(current, event, time, catalog)[0]
        keys = tuple({current.key: None, current.person: None})
        event, prints = self.counted_lines.new_part(event, keys)
        believed = True
        if event.type in _OF_ORDERS:
            event, believed = self.revenue.check(current, event, time, catalog)
        if believed:
            self.counted_lines.count(prints)
        return event

    def trim(self) -> None:
        """Shortens the sessions that have grown too long. Each of their events must be in its log."""
        while self._too_long:
            current = self._too_long.popitem()[1]
            dropped = current.unpacked_count - len(current.base.events) if current.base else 0
            if current.event_count - dropped > MOST_STORED:
                trim(current.unpack())

    def user_after(self, event: Event, key: str, found: OpenSession | None) -> tuple[str, int]:
        """Who is signed in on the device once this event is taken, and what change that is."""
        if event.visitor_id.startswith(USER_PREFIX):
            return key, 0 if found else JOINS
        if not (event.user_id or key in self.users.by_device):
            return "", 0
        earlier = self.users.user_on(key)
        user = user_hash(event.user_id) if event.user_id else earlier
        user = "" if event.type == "sign_out" else user
        if user == earlier:
            return user, JOINS if user and not found else 0
        return user, (LEAVES if earlier else SIGNS_IN) | (JOINS if user else 0)

    def _check_clock(self, clock: Clock, partition: int, arrival: float, draft: Draft | None) -> None:
        """Stream time goes back only when it proves to have come from a clock that was wrong."""
        if arrival >= clock.time - TIMEOUT:
            clock.ahead_since = 0.0
        elif not clock.ahead_since:
            clock.ahead_since = arrival
        elif arrival - clock.ahead_since >= _WRONG_CLOCK_SECONDS:
            clock.time, clock.ahead_since = arrival, 0.0
            self._set_back(partition, arrival)
            if draft:
                draft.set_back_to.append(arrival)

    def _set_back(self, partition: int, time: float) -> None:
        for current in [each for each in self.open.values() if each.partition == partition]:
            self.remove(current)
            current.latest = min(current.latest, time)
            current.active_at = min(current.active_at, max(current.latest, time - _WRONG_CLOCK_SECONDS))
            self.add(current)

    def follow_clock(self, partition: int, clock: Clock, set_back_to: list[float]) -> None:
        """Takes the clock of the partition's owner."""
        self.clock(partition)
        self.clocks[partition] = clock
        for time in set_back_to:
            self._set_back(partition, time)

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
        return self.overdue(partition)

    def overdue(self, partition: int) -> Iterator[Admitted]:
        return self._close_before(self._queues[partition], self.clocks[partition].time)

    def close_all(self) -> Iterator[Admitted]:
        for partition, clock in sorted(self.clocks.items()):
            clock.closed_early += 1
            yield from self._close_before(self._queues[partition], math.inf)

    def add(self, current: AnySession) -> None:
        self.open[current.visitor_id] = self.by_key[current.key] = current
        queue = self._queues[current.partition]
        queue.count += 1
        queue.add(current)

    def put(self, current: OpenSession) -> None:
        """In place of the visitor's session, if they have one."""
        found = self.by_key.get(current.key)
        if found and (found.session_id, found.partition) == (current.session_id, current.partition):
            self.open[current.visitor_id] = self.by_key[current.key] = current
        else:
            if found:
                self.remove(found)
            self.add(current)
        if current.event_count > MOST_STORED:
            self._too_long[id(current)] = current

    def remove(self, current: AnySession) -> None:
        self._queues[current.partition].count -= 1
        del self.by_key[current.key], self.open[current.visitor_id]

    def find(self, visitor_id: str) -> OpenSession | None:
        """The visitor's open session, which from now on is kept decoded."""
        found = self.open.get(visitor_id)
        if isinstance(found, FollowedSession):
            self.put(found := found.decoded())
        return found

    def count(self, partition: int) -> int:
        return self._queues[partition].count if partition in self._queues else 0

    def _close_before(self, queue: IdleQueue, time: float) -> Iterator[Admitted]:
        while (current := queue.next_idle(time - TIMEOUT)) is not None:
            self.remove(current)
            yield decoded(current), None, current.latest, -1


def _dated(event: Event, arrival: float) -> tuple[Event, float]:
    """A time without a zone is in UTC. The arrival replaces one that is missing or well ahead of it."""
    stamp = event.timestamp and event.timestamp.replace(tzinfo=event.timestamp.tzinfo or UTC)
    time = stamp.timestamp() if stamp else math.inf
    if time > arrival + CLOCK_SLACK:
        time, stamp = arrival, datetime.fromtimestamp(arrival, UTC)
    return replace(event, timestamp=stamp), time


def _undated(event: Event) -> Reject:
    reason = "timestamp is in the future" if event.timestamp else "timestamp is missing"
    detail = "Give the event a true timestamp, or pass `arrivals`."
    return Reject(reason, "engine", msgspec.json.encode(event).decode(), detail)


def _new(salt: int, event: Event, key: str, partition: int, time: float, active_at: float) -> OpenSession:
    """The id follows from the visitor and the start. `salt` tells apart sessions that could share both."""
    visitor_id = event.visitor_id
    session_id = xxh3_128_hexdigest(visitor_id.encode(), round(time * 1e6) ^ salt * _SPREAD)[:20]
    return OpenSession(session_id, visitor_id, key, partition, time, time, active_at, Profile({}))


def preview_session(event: Event) -> OpenSession:
    """A session for a preview, of which nothing is kept."""
    time = event.timestamp.timestamp() if event.timestamp else 0.0
    return _new(0, event, "", 0, time, time)
