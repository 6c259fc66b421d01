"""Files into the topics."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from nextclick.events.contract import Event

Record = TypeVar("Record")

BATCH_RECORDS = 2000
MAX_IN_FLIGHT = 20
# Events due within this time of each other travel together.
STEP_SECONDS = 0.002


def publish_all(
    publish: Callable[[list[Record]], Future[None]],
    batches: Iterable[list[Record]],
    on_sent: Callable[[int], object] = lambda _: None,
) -> None:
    """Returns when Kafka has every record, and holds only a few batches at a time."""
    in_flight: deque[Future[None]] = deque()
    for batch in batches:
        in_flight.append(publish(batch))
        on_sent(len(batch))
        while in_flight and (in_flight[0].done() or len(in_flight) > MAX_IN_FLIGHT):
            in_flight.popleft().result()
    for future in in_flight:
        future.result()


def batched(records: Iterable[Record]) -> Iterator[list[Record]]:
    stream = iter(records)
    while batch := list(islice(stream, BATCH_RECORDS)):
        yield batch


def paced(events: Iterable[Event], speed: float) -> Iterator[list[Event]]:
    """Gives each event when it is due, with event time running `speed` times as fast as the clock."""
    batch: list[Event] = []
    first, began, now = None, 0.0, 0.0
    for event in events:
        assert event.timestamp
        if first is None:
            first, began = event.timestamp, time.monotonic()
        due = (event.timestamp - first).total_seconds() / speed
        if due > now + STEP_SECONDS or len(batch) >= BATCH_RECORDS:
            yield batch
            batch, now = [], due
            time.sleep(max(began + due - time.monotonic(), 0))
        batch.append(event)
    yield batch
