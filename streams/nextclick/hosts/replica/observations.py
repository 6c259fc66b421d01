"""The log that every worker learns from: numbered batches, under the partition of their clicks."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from confluent_kafka import Message

from nextclick.errors import NextclickError
from nextclick.events.contract import Event, ShownList
from nextclick.kafka.clients import MAX_RECORD_BYTES
from nextclick.kafka.reader import origin_of

FORMAT = 1


class Observation(msgspec.Struct, omit_defaults=True):
    """What a partition's owner gave its engine in one transaction: events, then maybe a tick."""

    next_offset: int
    events: list[Event] = []
    arrivals: list[float] = []
    lists: list[ShownList] = []
    idle_seconds: float = 0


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
    parts: list[Message] = field(default_factory=list)

    def decode(self) -> Observation:
        return _decode(b"".join([part.value() or b"" for part in self.parts]))


class Assembler:
    def __init__(self) -> None:
        self._unfinished: dict[int, ObservationBatch] = {}

    def add(self, message: Message) -> ObservationBatch | None:
        """The batch that this record completes."""
        number, part, parts = _read_key(message)
        partition = message.partition() or 0
        if part == 1:
            self._unfinished[partition] = ObservationBatch(partition, number)
        # If retention deleted its first part, the batch is dropped and shows as a gap in the numbers.
        if batch := self._unfinished.get(partition):
            batch.parts.append(message)
        return self._unfinished.pop(partition, None) if part == parts else None

    def unfinished_starts(self) -> dict[int, int]:
        return {partition: batch.parts[0].offset() or 0 for partition, batch in self._unfinished.items()}


def _read_key(message: Message) -> tuple[int, int, int]:
    match (message.key() or b"").replace(b"/", b" ").split():
        case [version, number, part, parts] if version == b"%d" % FORMAT:
            return int(number), int(part), int(parts)
    raise NextclickError(
        f"{origin_of(message)} is not an observation of format {FORMAT}. "
        "Upgrade this worker, and let nothing else write to that topic."
    )
