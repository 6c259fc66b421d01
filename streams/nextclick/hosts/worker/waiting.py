"""The clicks that workers have yet to answer. They will learn those, so a backfill must leave them out."""

from array import array
from contextlib import closing
from itertools import compress

import numpy as np

from nextclick.events.contract import Event
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.merge import Merger
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings


class WaitingClicks:
    """Those from `offsets` on. Each costs eight bytes."""

    def __init__(self, settings: Settings, cluster: Cluster, offsets: dict[int, int]) -> None:
        places = cluster.places(Topics(settings.prefix).clicks)
        ends, prints = cluster.stable_ends(places), array("q")
        starts = {at: max(start, offsets.get(at[1], 0)) for at, start in cluster.starts(places).items()}
        starts = {place: start for place, start in starts.items() if start < ends[place]}
        with closing(Merger(settings, starts)) as merger:
            for read in merger.read_to({place: ends[place] for place in starts}):
                prints.extend(map(_fingerprint, read.events))
        self._prints = np.sort(np.array(prints, np.int64))

    def others(self, events: list[Event]) -> list[Event]:
        if not len(self._prints):
            return events
        prints = np.array(list(map(_fingerprint, events)), np.int64)
        nearest = self._prints.take(self._prints.searchsorted(prints), mode="clip")
        return list(compress(events, nearest != prints))


def _fingerprint(event: Event) -> int:
    """Of the fields that an export keeps, and of the time to the millisecond."""
    time = event.timestamp and event.timestamp.replace(microsecond=event.timestamp.microsecond // 1000 * 1000)
    return hash((event.visitor_id, event.type, event.item_id, event.query, time))
