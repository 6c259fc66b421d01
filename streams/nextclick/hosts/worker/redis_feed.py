"""Keeping Redis current: each batch's lists as they are made, and whatever it has missed."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from nextclick.changes import Erasure
from nextclick.engine.engine import Engine
from nextclick.events.contract import EXCLUDING, Event, Profile, Recommendation, Session, visitor_hash
from nextclick.events.rules import LONGEST_LIST
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.config_reader import UNREADABLE, read_erasures
from nextclick.kafka.reader import Reader
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings
from nextclick.stores.redis_layout import erased_mark, profile_line
from nextclick.stores.redis_writer import RedisWriter, Write, packed

log = logging.getLogger(__name__)

COMMIT_WAITS_SECONDS = 0.05
# Redis knows when a worker last reached it; the lists may bear the time of another machine.
CLOCK_SLACK_MS = 30_000

ERASURES_AT_ONCE = 2000
MAX_WAITING_ERASURES = 1_000_000

_encoder = msgspec.json.Encoder()
_decode_answer = msgspec.json.Decoder(Recommendation).decode


class Answered(NamedTuple):
    """For each list: its event, visitor and JSON, their profile, and the gateway that waits for it or ""."""

    events: list[Event]
    visitors: list[str]
    answers: list[bytes]
    profiles: list[Profile | None]
    gateways: list[str]

    def part(self, start: int, stop: int) -> "Answered":
        return Answered._make(each[start:stop] for each in self)


class RedisFeed:
    def __init__(self, settings: Settings, cluster: Cluster, engine: Engine, writer: RedisWriter) -> None:
        self._settings = settings
        self._topics = Topics(settings.prefix)
        self._cluster = cluster
        self._engine = engine
        self._writer = writer
        self._stream = cluster.topic_id(self._topics.clicks)
        self._offsets: dict[int, int] = {}
        self._unsent: list[Write] = []
        self._refill: _Refill | None = None
        self._ticket = 0
        self._to_erase: deque[Erasure] = deque(maxlen=MAX_WAITING_ERASURES)
        self._erasing: _Erasing | None = None

    def start(self, offsets: Mapping[int, int]) -> None:
        self.close()
        self._offsets = dict(offsets)

    def add(self, partition: int, next_offset: int, events: list[Event], answered: Answered) -> None:
        write = self._write(partition, self._offsets[partition], next_offset)
        self._offsets[partition] = next_offset
        excluding = {event.visitor_id for event in events if event.type in EXCLUDING or event.user_id}
        asking, visitors, answers, profiles, gateways = answered
        options = [event.options for event in asking]
        lines = map(profile_line, profiles, options) if any(options) else profiles
        self._fill(write, visitors, answers, dict(zip(visitors, lines, strict=True)), excluding)
        write.gateways = gateways if any(gateways) else []
        write.hashes |= {
            event.visitor_id: visitor_hash(event.visitor_id) for event in events if event.user_id
        }
        self._unsent.append(write)

    def send(self) -> None:
        """All that was added, in one call. It must follow `add` before any other method does."""
        if self._unsent:
            self._writer.submit(self._unsent)
            self._unsent = []

    def erase(self, erasures: list[Erasure]) -> None:
        """Call it regularly: it sends some at a time, and sends again what Redis may have missed."""
        writer, sent = self._writer, self._erasing
        self._to_erase += erasures
        if sent and not writer.settled(sent.ticket):
            return
        again = sent.marks if sent and sent.losses != writer.losses else {}
        count = min(len(self._to_erase), ERASURES_AT_ONCE - len(again))
        marks = again | {
            each.visitor_hash: erased_mark(each.at)
            for each in [self._to_erase.popleft() for _ in range(count)]
        }
        self._erasing, losses = None, writer.losses
        if marks:
            writer.submit([Write("", 0, 0, 0, live=False, erased=marks)])
            self._erasing = _Erasing(marks, writer.ticket, losses)

    def waiter(self) -> Callable[[], object]:
        """Waits briefly for what was sent so far."""
        return partial(self._writer.settled, self._writer.ticket, COMMIT_WAITS_SECONDS)

    def refresh(self, *, popular: bool) -> None:
        """Sends empty writes, whose replies show when Redis has come back or has lost its keys."""
        writes = [self._write(partition, offset, offset) for partition, offset in self._offsets.items()]
        if writes and popular:
            writes[0].popular = packed(_encoder.encode(self._engine.popular(LONGEST_LIST)))
        if writes:
            self._writer.submit(writes)

    def refill(self, commit: Callable[[], None]) -> bool:
        """Writes the next part of what Redis has missed, and tells whether more is left."""
        writer = self._writer
        if self._refill and self._refill.losses != writer.losses:
            self.close()
        if not (self._refill or writer.missed) or not writer.up or not writer.settled(self._ticket):
            return self._refill is not None
        if self._refill is None:
            self._begin_refill(commit)
        elif self._refill.reader.reached(self._refill.ends):
            whole = [self._write(each, 0, self._offsets[each]) for each in self._refill.offsets]
            writer.submit(whole, unless_losses_exceed=self._refill.losses)
            self._ticket = writer.ticket
            log.info("Redis has caught up", extra={"partitions": list(self._refill.offsets)})
            self.close()
        elif messages := self._refill.reader.read():
            writer.submit([self._old_write(self._refill, each, messages) for each in self._refill.offsets])
            self._ticket = writer.ticket
        return self._refill is not None

    def close(self) -> None:
        if self._refill:
            self._refill.reader.close()
        self._refill = None

    def _begin_refill(self, commit: Callable[[], None]) -> None:
        losses, missed = self._writer.losses, dict(self._writer.missed)
        since = {each: missed[origin] for each in self._offsets if (origin := self._origin(each)) in missed}
        if not since:
            return
        commit()
        oldest_ms = int(time.time() - self._settings.worker.redis_minutes * 60) * 1000
        places = [(self._topics.recommendations, partition) for partition in since]
        since_ms = max(min(since.values()) - CLOCK_SLACK_MS, oldest_ms)
        starts = self._cluster.offsets_at(places, since_ms)
        erased = read_erasures(self._settings, self._cluster, since_ms - CLOCK_SLACK_MS)
        reader = Reader(self._settings, starts, batch_size=1000)
        offsets = {partition: self._offsets[partition] for partition in since}
        self._refill = _Refill(reader, self._cluster.ends(places), offsets, erased, losses)

    def _old_write(self, refill: "_Refill", partition: int, messages: list[Message]) -> Write:
        """Dated at the gap's end, so it replaces what came before the gap and nothing that came after."""
        values = {each.key(): each.value() or b"" for each in messages if each.partition() == partition}
        latest = dict(filter(None, map(refill.answer_to_keep, values.values())))
        sessions = {visitor: self._engine.session(visitor) for visitor in latest}
        profiles = {visitor: session and _last_profile_line(session) for visitor, session in sessions.items()}
        write = self._write(partition, 0, refill.offsets[partition])
        write.live = False
        self._fill(write, list(latest), list(latest.values()), profiles, latest)
        for visitor, session in sessions.items():
            if session and any(event.user_id for event in session.events):
                write.hashes[visitor] = visitor_hash(visitor)
        return write

    def _fill(
        self,
        write: Write,
        visitors: list[str],
        answers: list[bytes],
        profiles: Mapping[str, object],
        excluding: Iterable[str],
    ) -> None:
        write.answered, write.answers = visitors, packed(b"\n".join([*answers, b""]))
        write.profiled, write.profiles = list(profiles), packed(_encoder.encode_lines(profiles.values()))
        for visitor in excluding:
            if item_ids := self._engine.excluded(visitor):
                write.excluded[visitor] = packed(_encoder.encode(item_ids))
                write.hashes[visitor] = visitor_hash(visitor)

    def _write(self, partition: int, first_offset: int, next_offset: int) -> Write:
        return Write(self._origin(partition), first_offset, next_offset, int(time.time() * 1000))

    def _origin(self, partition: int) -> str:
        return f"{self._stream}:{partition}"


def _last_profile_line(session: Session) -> object:
    options = (event.options for event in reversed(session.events) if event.type != "impression")
    return profile_line(session.profile, next(options, None))


class _Refill(msgspec.Struct):
    reader: Reader
    ends: Offsets
    offsets: dict[int, int]
    erased: dict[str, datetime]
    losses: int

    def answer_to_keep(self, value: bytes) -> tuple[str, bytes] | None:
        """The visitor and their list, unless they were erased since or the record is none of ours."""
        try:
            answer = _decode_answer(value)
            at = self.erased.get(visitor_hash(answer.visitor_id)) if self.erased else None
            is_current = at is None or answer.timestamp > at
        except (*UNREADABLE, TypeError):
            return None
        return (answer.visitor_id, _encoder.encode(answer)) if is_current else None


class _Erasing(msgspec.Struct):
    marks: dict[str, str]
    ticket: int
    losses: int
