"""Copying `worker.sources` onto the clicks topic under each visitor's key, exactly once and in order of time.

One re-keyer runs, in the worker that has partition 0, as only a reader of all partitions keeps that order.
"""

import logging
import threading
import time
from contextlib import closing
from itertools import islice

import msgspec
from confluent_kafka import KafkaException

from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.kafka.clients import Unreachable, explain, make_consumer
from nextclick.kafka.cluster import Cluster, Offsets, Place, topic_partitions
from nextclick.kafka.headers import OWN_HEADERS
from nextclick.kafka.merge import Merger, ParsedMessage
from nextclick.kafka.outputs import encode_rejects
from nextclick.kafka.reader import Gap, offset_gap
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Records, Transactions
from nextclick.settings import Settings

log = logging.getLogger(__name__)

TRANSACTION_MESSAGES = 5000
PAUSE_SECONDS = 0.05
CHECK_SECONDS = 10


class Rekeyer:
    def __init__(self, settings: Settings, *, skip_gaps: bool) -> None:
        self.failure: Exception | None = None
        self._settings = settings
        self._topics = Topics(settings.prefix)
        self._skip_gaps = skip_gaps
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="rekey", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        # A thread that outlives this does no harm: its successor fences it.
        self._thread.join(5)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._copy(Cluster(self._settings))
            except (KafkaException, Unreachable) as error:
                log.warning("Re-keying starts again", extra={"cause": explain(error)})
                self._stopping.wait(1)
            except Exception as error:
                self.failure = error
                return

    def _copy(self, cluster: Cluster) -> None:
        """Returns when stopped, or when the partitions have changed."""
        name = self._topics.rekey_group
        transactions = Transactions(self._settings, name)
        with closing(make_consumer(self._settings, name)) as consumer:
            group = consumer.consumer_group_metadata()
        places, check_at = self._places(cluster), 0.0
        offsets = self._starts(cluster, places)
        with closing(Merger(self._settings, offsets)) as merger:
            while not self._stopping.wait(PAUSE_SECONDS):
                ends = cluster.stable_ends(places)
                stream = merger.read_to(ends)
                while parsed := list(islice(stream, TRANSACTION_MESSAGES)):
                    offsets |= {read.place: (read.message.offset() or 0) + 1 for read in parsed}
                    transactions.commit(self._records(parsed), topic_partitions(offsets), group)
                    if self._stopping.is_set():
                        return
                if time.monotonic() >= check_at:
                    # Even when idle: Kafka forgets old offsets, and the last markers expire.
                    offsets = {place: max(offset, ends[place]) for place, offset in offsets.items()}
                    transactions.commit([], topic_partitions(offsets), group)
                    check_at = time.monotonic() + CHECK_SECONDS
                    if self._places(cluster) != places:
                        return

    def _records(self, parsed: list[ParsedMessage]) -> list[Records]:
        rejects = [reject for read in parsed for reject in read.rejects]
        return [
            copies_of(self._topics, [event for read in parsed for event in read.events]),
            Records(self._topics.rejects, [None] * len(rejects), encode_rejects(rejects)),
        ]

    def _places(self, cluster: Cluster) -> list[Place]:
        return cluster.places(*self._settings.worker.sources)

    def _starts(self, cluster: Cluster, places: list[Place]) -> Offsets:
        committed = cluster.committed(self._topics.rekey_group)
        starts, ends = cluster.starts(places), cluster.ends(places)
        for place in places:
            offset = committed[place].offset if place in committed else starts[place]
            if gap := offset_gap(place, offset, starts[place], ends[place]):
                if not self._skip_gaps:
                    raise Gap(gap)
                log.warning("Skipped a gap", extra={"gap": gap})
            starts[place] = min(max(offset, starts[place]), ends[place])
        return starts


def copies_of(topics: Topics, events: list[Event]) -> Records:
    visitors, values = [event.visitor_id for event in events], list(map(msgspec.json.encode, events))
    return Records(topics.clicks, visitors, values, headers=OWN_HEADERS)


def check_sources(settings: Settings, cluster: Cluster) -> None:
    for source in settings.worker.sources:
        if source in Topics(settings.prefix).all:
            raise NextclickError(f"{source} is one of our own topics. Take it out of worker.sources.")
        if not cluster.places(source):
            raise NextclickError(f"Kafka has no topic {source}. Correct worker.sources.")
