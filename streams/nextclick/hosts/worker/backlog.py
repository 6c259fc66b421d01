"""Fetched clicks, handed out in order of arrival.

Kafka delivers a backlog as long runs of one partition. Answered so, each run would be hours ahead of or
behind what the model has last learned, which costs much accuracy where items age quickly.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from confluent_kafka import Message

RUN_MESSAGES = 500
MAX_MESSAGES = 100_000
MAX_BYTES = 64_000_000


class Run(NamedTuple):
    """Consecutive messages of one partition or, with no `partition`, of all of them merged."""

    arrival: int
    partition: int | None
    messages: list[Message]
    size: int


def are_few_and_unrelated(runs: list[Run]) -> bool:
    """Where a visitor has clicks in two of them, the first must be answered before the second is routed."""
    if not 0 < sum(len(run.messages) for run in runs) < RUN_MESSAGES:
        return False
    keys = [set(map(Message.key, run.messages)) for run in runs]
    return len(set().union(*keys) - {None, b""}) == sum(map(len, keys))


class Backlog:
    def __init__(self) -> None:
        self._runs: dict[int, deque[Run]] = defaultdict(deque)
        self._messages = self._bytes = 0

    @property
    def full(self) -> bool:
        return self._messages >= MAX_MESSAGES or self._bytes >= MAX_BYTES

    def __bool__(self) -> bool:
        return bool(self._runs)

    def __contains__(self, partition: int) -> bool:
        return partition in self._runs

    def add(self, partition: int, messages: list[Message]) -> None:
        for start in range(0, len(messages), RUN_MESSAGES):
            run = messages[start : start + RUN_MESSAGES]
            arrival, size = min(run[0].timestamp()[1], run[-1].timestamp()[1]), sum(map(len, run))
            self._runs[partition].append(Run(arrival, partition, run, size))
            self._messages += len(run)
            self._bytes += size

    def take(self, messages: int) -> Iterator[Run]:
        """The earliest runs, until there are that many messages. Each partition keeps its own order."""
        while self._runs and messages > 0:
            partition, runs = min(self._runs.items(), key=lambda each: each[1][0].arrival)
            run = runs.popleft()
            if not runs:
                del self._runs[partition]
            messages -= len(run.messages)
            self._messages -= len(run.messages)
            self._bytes -= run.size
            yield run
