"""What a backfill is asked to read, and where in the clicks the workers take over from it."""

import time
from datetime import datetime

import msgspec

from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.hosts.replica.ownership import ownership_of
from nextclick.kafka.clients import REQUEST_SECONDS
from nextclick.kafka.cluster import Cluster, Offsets, Place
from nextclick.kafka.topics import Topics

EVERY_PARTITION = -1


class BackfillInput(msgspec.Struct):
    """Times are event times. Every range holds its start and not its end."""

    files: list[str] = []
    topics: list[str] = []
    since: datetime | None = None
    until: datetime | None = None
    skips: list[tuple[datetime, datetime]] = []
    from_offsets: dict[int, int] = {}
    to_offsets: dict[int, int] = {}
    embedded: str | None = None  # a server's data folder, whose model is the starting point

    def select(self, events: list[Event]) -> list[Event]:
        if self.since or self.until or self.skips:
            return [event for event in events if event.timestamp and self._holds(event.timestamp)]
        return events

    def _holds(self, moment: datetime) -> bool:
        if (self.since and moment < self.since) or (self.until and moment >= self.until):
            return False
        return not any(start <= moment < end for start, end in self.skips)


def offset_for(offsets: dict[int, int], place: Place) -> int | None:
    return offsets.get(place[1], offsets.get(EVERY_PARTITION))


class Cut(msgspec.Struct):
    """For each partition: the first click that no worker had answered, and the last batch before it.

    Later batches lie at `log_offsets` or after. `offsets` is empty if no worker has ever run.
    """

    offsets: dict[int, int]
    numbers: dict[int, int]
    log_offsets: dict[int, int]


def find_cut(cluster: Cluster, topics: Topics) -> Cut:
    clicks, log = cluster.places(topics.clicks), cluster.places(topics.observations)
    deadline = time.monotonic() + REQUEST_SECONDS * 2
    while True:
        # In this order, so that every batch committed after the offsets lies beyond these ends.
        log_ends = cluster.stable_ends(log)
        committed = cluster.committed(topics.worker_group)
        owners = {place[1]: owner for place in clicks if (owner := ownership_of(committed.get(place)))}
        working = cluster.members(topics.worker_group)
        if len(owners) == len(clicks) or not (working or any(log_ends.values())):
            offsets = by_partition({place: committed[place].offset for place in clicks if place in committed})
            numbers = {partition: owner.number for partition, owner in owners.items() if owner.number}
            return Cut(offsets, numbers, by_partition(log_ends))
        if not working or time.monotonic() > deadline:
            raise NextclickError(
                f"The offsets of {topics.worker_group} were not set by a worker, so they do not say what the "
                "workers have learned. Start a worker, then run this again."
            )
        time.sleep(0.2)


def by_partition(offsets: Offsets) -> dict[int, int]:
    return {partition: offset for (_, partition), offset in offsets.items()}
