"""Finding the one message that makes the engine fail, so that it cannot stop its partition for good.

A failure may leave the engine half changed, so each costs a restore. After the first, that run's messages
are answered one at a time. After the second, the message that failed alone is set aside.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Message

from nextclick.events.contract import Reject
from nextclick.kafka.reader import origin_of

MOST_KEPT = 1000


class EngineFailure(Exception):
    """Caused by whatever the engine or the parser raised."""


class Quarantine:
    """It outlives the restores."""

    def __init__(self) -> None:
        self._suspected: dict[int, range] = {}
        self._causes: dict[tuple[int, int], str] = {}

    @contextmanager
    def blaming(self, messages: list[Message], *excused: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, (MemoryError, *excused)):
                raise
            raise self._blame(messages, error) from error

    def _blame(self, messages: list[Message], error: Exception) -> EngineFailure:
        if len(messages) == 1:
            self._causes[_position(messages[0])] = repr(error)[:500]
            if len(self._causes) > MOST_KEPT:
                del self._causes[next(iter(self._causes))]
        firsts = dict(map(_position, reversed(messages)))
        for partition, last in dict(map(_position, messages)).items():
            first, known = firsts[partition], self._suspected.get(partition, range(0))
            if first not in known or last not in known:
                self._suspected[partition] = range(first, last + 1)
        return EngineFailure(f"{error!r} at {origin_of(messages[0])} or soon after")

    def suspects(self, message: Message) -> bool:
        """Then it must be answered alone."""
        partition, offset = _position(message)
        return (partition, offset) in self._causes or offset in self._suspected.get(partition, ())

    def split(self, messages: list[Message]) -> Iterator[tuple[list[Message], Reject | None]]:
        """The runs to answer, and the messages to set aside with their rejects."""
        if not self._suspected:
            yield messages, None
            return
        start = 0
        for at, message in enumerate(messages):
            if self.suspects(message):
                cause = self._causes.get(_position(message))
                if start < at:
                    yield messages[start:at], None
                # Its text is left out, as nothing says whether the visitor consented.
                yield (
                    [message],
                    Reject("event made the engine fail", origin_of(message), "", cause) if cause else None,
                )
                start = at + 1
        if start < len(messages):
            yield messages[start:], None


def _position(message: Message) -> tuple[int, int]:
    return message.partition() or 0, message.offset() or 0
