"""Keeping Redis current: each batch's lists as they are made, and whatever it has missed."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial

import msgspec
from confluent_kafka import Message

from nextclick.engine.engine import Engine
from nextclick.events.contract import EXCLUDING, Event, Profile, Recommendation, visitor_hash
from nextclick.events.rules import LONGEST_LIST
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.config_reader import read_erasures
from nextclick.kafka.reader import Reader
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings
from nextclick.stores.redis_writer import RedisWriter, Write, packed

log = logging.getLogger(__name__)

COMMIT_WAITS_SECONDS = 0.05
# Redis knows when a worker last reached it; the lists may bear the time of another machine.
CLOCK_SLACK_MS = 30_000

_encoder = msgspec.json.Encoder()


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

    def start(self, offsets: Mapping[int, int]) -> None:
        self.close()
        self._offsets = dict(offsets)

    def add(
        self,
        partition: int,
        next_offset: int,
        events: list[Event],
        visitors: list[str],
        answers: list[bytes],
        profiles: Iterable[Profile | None],
    ) -> None:
        write = self._write(partition, self._offsets[partition], next_offset)
        self._offsets[partition] = next_offset
        excluding = {event.visitor_id for event in events if event.type in EXCLUDING}
        self._fill(write, visitors, answers, dict(zip(visitors, profiles, strict=True)), excluding)
        self._unsent.append(write)

    def send(self) -> None:
        """All that was added, in one call. It must follow `add` before any other method does."""
        if self._unsent:
            self._writer.submit(self._unsent)
            self._unsent = []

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
        starts = self._cluster.offsets_at(places, max(min(since.values()) - CLOCK_SLACK_MS, oldest_ms))
        erased = read_erasures(self._settings, self._cluster)
        reader = Reader(self._settings, starts, batch_size=1000)
        offsets = {partition: self._offsets[partition] for partition in since}
        self._refill = _Refill(reader, self._cluster.ends(places), offsets, erased, losses)

    def _old_write(self, refill: "_Refill", partition: int, messages: list[Message]) -> Write:
        """Dated at the gap's end, so it replaces what came before the gap and nothing that came after."""
        latest = {
            (message.key() or b"").decode(): message.value() or b""
            for message in messages
            if message.partition() == partition
        }
        latest = {visitor: answer for visitor, answer in latest.items() if refill.may_keep(visitor, answer)}
        sessions = zip(latest, map(self._engine.session, latest), strict=True)
        profiles = {visitor: session.profile if session else None for visitor, session in sessions}
        write = self._write(partition, 0, refill.offsets[partition])
        write.live = False
        self._fill(write, list(latest), list(latest.values()), profiles, latest)
        return write

    def _fill(
        self,
        write: Write,
        visitors: list[str],
        answers: list[bytes],
        profiles: dict[str, Profile | None],
        excluding: Iterable[str],
    ) -> None:
        write.answered, write.answers = visitors, packed(b"\n".join([*answers, b""]))
        write.profiled, write.profiles = list(profiles), packed(_encoder.encode_lines(profiles.values()))
        for visitor in excluding:
            if item_ids := self._engine.excluded(visitor):
                write.excluded[visitor] = packed(_encoder.encode(item_ids))

    def _write(self, partition: int, first_offset: int, next_offset: int) -> Write:
        return Write(self._origin(partition), first_offset, next_offset, int(time.time() * 1000))

    def _origin(self, partition: int) -> str:
        return f"{self._stream}:{partition}"


class _Refill(msgspec.Struct):
    reader: Reader
    ends: Offsets
    offsets: dict[int, int]
    erased: dict[str, datetime]
    losses: int

    def may_keep(self, visitor_id: str, answer: bytes) -> bool:
        at = self.erased.get(visitor_hash(visitor_id)) if self.erased else None
        return at is None or msgspec.json.decode(answer, type=Recommendation).timestamp > at
