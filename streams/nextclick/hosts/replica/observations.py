"""The log that every worker learns from: numbered batches, under the partition of their clicks."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from confluent_kafka import Message

from nextclick.engine.effects.records import Effects
from nextclick.events.contract import Event, ShownList
from nextclick.kafka.clients import MAX_RECORD_BYTES
from nextclick.kafka.reader import origin_of

log = logging.getLogger(__name__)

FORMAT = 2
_KEY = re.compile(rb"(\d{1,9}) (\d{1,18}) (\d{1,9})/(\d{1,9})")


class Observation(msgspec.Struct, omit_defaults=True):
    """What a partition's owner did in one transaction."""

    next_offset: int
    effects: Effects | None = None
    # Format 1 had what the engine was given, which is events and then maybe a tick, and its lists.
    events: list[Event] = []
    arrivals: list[float] = []
    idle_seconds: float = 0
    lists: list[ShownList] = []

    def __post_init__(self) -> None:
        if len(self.events) != len(self.arrivals) or not math.isfinite(sum(self.arrivals, self.idle_seconds)):
            raise ValueError("its times are wrong")


_decode = msgspec.msgpack.Decoder(Observation).decode


def to_records(number: int, observation: Observation) -> Iterator[tuple[str, bytes]]:
    """Keys and values. A large batch is cut into parts, which one transaction keeps together."""
    data = msgspec.msgpack.encode(observation)
    starts = range(0, len(data), MAX_RECORD_BYTES)
    for part, start in enumerate(starts, 1):
        yield f"{FORMAT} {number} {part}/{len(starts)}", data[start : start + MAX_RECORD_BYTES]


@dataclass
class ObservationBatch:
    """Decoded only on demand, since the worker that wrote it skips it."""

    partition: int
    number: int
    version: int
    part_count: int
    parts: list[Message] = field(default_factory=list)

    @property
    def offset(self) -> int:
        return self.parts[0].offset() or 0

    def expects(self, number: int, part: int, parts: int) -> bool:
        return (number, part, parts) == (self.number, len(self.parts) + 1, self.part_count)

    def decode(self) -> Observation:
        """Raises `ValueError` if no worker of this release can have written it."""
        if not 1 <= self.version <= FORMAT:
            raise ValueError(f"it has format {self.version}, and this release reads {FORMAT}")
        try:
            return _decode(b"".join([part.value() or b"" for part in self.parts]))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(str(error)) from None


class Assembler:
    """Skips what is no part of a batch. If a batch is lost that way, it shows as a gap in the numbers."""

    def __init__(self) -> None:
        self._unfinished: dict[int, ObservationBatch] = {}

    def add(self, message: Message) -> ObservationBatch | None:
        """The batch that this record completes."""
        partition = message.partition() or 0
        if not (key := _KEY.fullmatch(message.key() or b"")):
            log.warning("Skipped a record", extra={"origin": origin_of(message), "cause": "not our key"})
            return None
        version, number, part, parts = map(int, key.groups())
        if part == 1:
            batch = ObservationBatch(partition, number, version, parts, [message])
            if parts == 1:
                return batch
            self._unfinished[partition] = batch
        elif (begun := self._unfinished.get(partition)) and begun.expects(number, part, parts):
            begun.parts.append(message)
            if part == parts:
                return self._unfinished.pop(partition)
        return None

    def unfinished(self) -> list[ObservationBatch]:
        return list(self._unfinished.values())
