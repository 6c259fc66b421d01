"""Partitions read as one stream, in order of event time."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from operator import attrgetter

import msgspec
from confluent_kafka import Message

from nextclick.events.contract import Event, Reject
from nextclick.events.parse import Parsed, Parser
from nextclick.kafka.clicks import parse_clicks
from nextclick.kafka.cluster import Offsets, Place
from nextclick.kafka.reader import Reader, arrivals_of, origin_of
from nextclick.settings import Settings

CLOCK_SLACK = timedelta(minutes=5)
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_Parse = Callable[[list[Message]], Parsed]


class ParsedMessage(msgspec.Struct, gc=False):
    """The events of one message, each with a timestamp. `time` is its sort key."""

    time: datetime
    place: Place
    message: Message
    events: list[Event]
    rejects: list[Reject]


class Merger:
    """Has a consumer for each partition, so that none is read further ahead than its buffer."""

    def __init__(
        self,
        settings: Settings,
        starts: Offsets,
        parse: Callable[[Parser, list[Message]], Parsed] = parse_clicks,
    ) -> None:
        self._parser = partial(parse, Parser(settings.input))
        self._readers = {place: _PartitionReader(settings, place, start) for place, start in starts.items()}

    def read_to(self, ends: Mapping[Place, int]) -> Iterator[ParsedMessage]:
        """Everything before `ends`. Another call goes on from there."""
        streams = [self._readers[place].read_to(end, self._parser) for place, end in ends.items()]
        return heapq.merge(*streams, key=attrgetter("time"))

    def close(self) -> None:
        for each in self._readers.values():
            each.reader.close()


class _PartitionReader:
    def __init__(self, settings: Settings, place: Place, start: int) -> None:
        self.reader = Reader(
            settings,
            {place: start},
            batch_size=1000,
            queued_max_messages_kbytes=4096,
            queued_min_messages=10_000,
        )
        self._place = place
        self._beyond: list[Message] = []
        self._time = _EARLIEST

    def read_to(self, end: int, parser: _Parse) -> Iterator[ParsedMessage]:
        earlier, self._beyond = self._beyond, []
        yield from self._parse(earlier, end, parser)
        for messages in self.reader.read_to({self._place: end}):
            yield from self._parse(messages, end, parser)

    def _parse(self, messages: list[Message], end: int, parser: _Parse) -> Iterator[ParsedMessage]:
        if messages and (messages[-1].offset() or 0) >= end:
            self._beyond += [message for message in messages if (message.offset() or 0) >= end]
            messages = [message for message in messages if (message.offset() or 0) < end]
        events, indexes, rejects = parser(messages)
        events_of: list[list[Event]] = [[] for _ in messages]
        for index, event in zip(indexes, events, strict=True):
            events_of[index].append(event)
        rejects_of = {origin: list(group) for origin, group in groupby(rejects, lambda each: each.origin)}
        arrivals, place = msgspec.convert(arrivals_of(messages), list[datetime], strict=False), self._place
        for message, found, arrival in zip(messages, events_of, arrivals, strict=True):
            for event in found:
                if event.timestamp is None:
                    event.timestamp = self._time = arrival
                elif event.timestamp > arrival and event.timestamp - arrival > CLOCK_SLACK:
                    # It is ordered with the previous event, or a wrong clock would stall its partition.
                    event.timestamp = arrival
                else:
                    self._time = event.timestamp
            yield ParsedMessage(
                self._time, place, message, found, rejects_of.get(origin_of(message), []) if rejects else []
            )
