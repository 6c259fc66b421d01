"""Reading chosen partitions outside any consumer group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import filterfalse
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from nextclick.errors import NextclickError
from nextclick.kafka.clients import REQUEST_SECONDS, make_consumer
from nextclick.kafka.cluster import Offsets, Place, topic_partitions
from nextclick.kafka.refusals import raise_if_refused
from nextclick.settings import Settings


class Gap(NextclickError):
    """Records that should have been read are gone. Only the operator may choose to go on without them."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}. To go on without them, start one worker with --skip-gaps.")
        self.what = what


def offset_gap(place: Place, wanted: int, start: int, end: int) -> str | None:
    name = f"{place[0]} partition {place[1]}"
    if wanted < start:
        return f"Retention has deleted offsets {wanted} to {start - 1} of {name} before they were read"
    if wanted > end:
        return f"Kafka has lost offsets {end} to {wanted - 1} of {name}, which were already read"
    return None


def fetch(consumer: Consumer, batch_size: int, timeout: float) -> list[Message]:
    """Returns as soon as there is anything, where `consume` alone would wait for `batch_size`."""
    messages = consumer.consume(batch_size, 0)
    if not messages and timeout and (first := consumer.poll(timeout)) is not None:
        messages = [first, *consumer.consume(batch_size - 1, 0)]
    return messages


def raise_unless_transient(error: KafkaError, place: Place) -> None:
    """librdkafka gets over other errors by itself."""
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        # The next start compares offsets, and names the gap.
        raise KafkaException(KafkaError(error.code(), f"An offset of {place[0]} is gone"))
    raise_if_refused(error, "our consumer")
    if error.fatal() or error.code() in (KafkaError._UNKNOWN_PARTITION, KafkaError._MAX_POLL_EXCEEDED):
        raise KafkaException(error)


def place_of(message: Message) -> Place:
    return message.topic() or "", message.partition() or 0


def origin_of(message: Message) -> str:
    return f"{message.topic()} partition {message.partition()} offset {message.offset()}"


def arrivals_of(messages: list[Message]) -> list[float]:
    """Each record's time in seconds. One with none, or with a future one, arrives now."""
    arrivals, now = [message.timestamp()[1] / 1000 for message in messages], time.time()
    if arrivals and (min(arrivals) < 0 or max(arrivals) > now):
        return [arrival if 0 <= arrival <= now else now for arrival in arrivals]
    return arrivals


class Reader:
    """Committed records. `positions` moves past transaction markers and aborted records too."""

    def __init__(self, settings: Settings, starts: Offsets, batch_size: int = 2000, **defaults: Any) -> None:
        self.positions: Offsets = {}
        self._batch_size = batch_size
        fixed = {"enable.partition.eof": True}
        self._consumer = make_consumer(settings, f"{settings.prefix}.readers", fixed, **defaults)
        self.add(starts)

    def add(self, starts: Mapping[Place, int]) -> None:
        self.positions.update(starts)
        self._consumer.incremental_assign(topic_partitions(starts))

    def read(self, timeout: float = 0, batch_size: int | None = None) -> list[Message]:
        messages = fetch(self._consumer, batch_size or self._batch_size, timeout)
        records = list(filterfalse(Message.error, messages))
        places = zip(map(Message.topic, records), map(Message.partition, records), strict=True)
        for last in dict(zip(places, records, strict=True)).values():
            self.positions[place_of(last)] = (last.offset() or 0) + 1
        for message in messages if len(records) < len(messages) else ():
            if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                place = place_of(message)
                self.positions[place] = max(self.positions[place], message.offset() or 0)
            elif error:
                raise_unless_transient(error, place_of(message))
        return records

    def reached(self, ends: Mapping[Place, int]) -> bool:
        return all(self.positions[place] >= end for place, end in ends.items())

    def read_to(self, ends: Mapping[Place, int]) -> Iterator[list[Message]]:
        """May read further. Raises `KafkaException` if it stops getting nearer."""
        seen, moved_at = None, time.monotonic()
        while not self.reached(ends):
            yield self.read(0.1)
            if (now := [min(self.positions[place], end) for place, end in ends.items()]) != seen:
                seen, moved_at = now, time.monotonic()
            elif time.monotonic() - moved_at > REQUEST_SECONDS * 4:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "Reading makes no progress"))

    def close(self) -> None:
        self._consumer.close()


def read_range(settings: Settings, starts: Offsets, ends: Offsets) -> list[Message]:
    with closing(Reader(settings, starts)) as reader:
        messages = (message for batch in reader.read_to(ends) for message in batch)
        return [message for message in messages if (message.offset() or 0) < ends[place_of(message)]]
