"""A backlog in which a visitor's clicks lie in several partitions.

Forwarded, such a click would land behind the backlog, after its session has closed. So while the backlog
lasts, one worker has all partitions and reads them as one stream in order of time.
"""

import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from confluent_kafka import KafkaException, Message

from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.events.parse import Parsed, Parser
from nextclick.kafka.clicks import parse_clicks
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.control import ControlState, MergeRequest
from nextclick.kafka.merge import Merger, ParsedMessage
from nextclick.kafka.reader import arrivals_of
from nextclick.settings import Settings

OLD_SECONDS = 60
MANY_OLD = 100
LEASE_SECONDS = 10  # longer than the group takes to drop a dead worker
RENEW_SECONDS = 2


class MergeLease:
    """It runs out unless renewed, so the other workers come back whatever became of the one that merged."""

    def __init__(self, control: ControlState) -> None:
        self._control, self._seen = control, control.merge_request
        self._until = self._renew_at = 0.0
        self._newest: dict[int | None, float] = {}

    @property
    def is_active(self) -> bool:
        # Timed from its receipt, so that the machines' clocks need not agree.
        if self._control.merge_request is not self._seen:
            self._seen, self._until = self._control.merge_request, time.monotonic() + LEASE_SECONDS
        return time.monotonic() < self._until

    def renew(self) -> list[MergeRequest]:
        """What to tell the other workers."""
        now = time.monotonic()
        self._until = now + LEASE_SECONDS
        if now < self._renew_at:
            return []
        self._renew_at = now + RENEW_SECONDS
        return [MergeRequest(datetime.now(UTC))]

    def is_backlog(self, messages: list[Message], events: list[Event]) -> bool:
        """Late clicks among live ones are none, unless they are many and not a stranger's."""
        old_before, newest, late = time.time() - OLD_SECONDS, self._newest, 0
        for message, event, arrival in zip(messages, events, arrivals_of(messages), strict=True):
            moment = _moment(event, arrival)
            if moment >= old_before:
                newest[message.partition()] = moment
                continue
            late += not event.sender
            if moment >= newest.get(message.partition(), -math.inf) or late >= MANY_OLD:
                return True
        return False

    def begins_backlog(self, messages: list[Message], events: list[Event]) -> bool:
        """The same, at the cost of one click where the first is live."""
        moment = _moment(events[0], arrivals_of(messages[:1])[0])
        if moment < time.time() - OLD_SECONDS:
            return self.is_backlog(messages, events)
        self._newest[messages[0].partition()] = moment
        return False


def _moment(event: Event, arrival: float) -> float:
    return min(event.timestamp.timestamp(), arrival) if event.timestamp else arrival


class MergedBacklog:
    def __init__(self, settings: Settings, cluster: Cluster, starts: Offsets) -> None:
        self.ends = starts
        self._cluster = cluster
        self._merger = Merger(settings, starts, _parse_for_order)
        self._stream: Iterator[ParsedMessage] = iter(())

    def take(self, count: int) -> list[Message]:
        if not (parsed := list(islice(self._stream, count))):
            self.ends = self._cluster.stable_ends(self.ends)
            self._stream = self._merger.read_to(self.ends)
            parsed = list(islice(self._stream, count))
        return [each.message for each in parsed]

    def close(self) -> None:
        self._merger.close()


def _parse_for_order(parser: Parser, messages: list[Message]) -> Parsed:
    """A message on which the parser fails is left for the loop, whose quarantine finds it."""
    try:
        return parse_clicks(parser, messages)
    except (KafkaException, NextclickError, MemoryError):
        raise
    except Exception:
        return parse_clicks(parser, [])
