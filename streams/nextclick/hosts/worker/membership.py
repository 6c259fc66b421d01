"""A worker's membership of the consumer group: which partitions of the clicks it owns."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from nextclick.hosts.worker.backlog import Backlog, Run
from nextclick.kafka.clients import make_consumer
from nextclick.kafka.reader import fetch, place_of, raise_unless_transient
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)

BATCH_MESSAGES = 4000
SESSION_MS = 6000


@dataclass
class OwnedPartition:
    next_offset: int
    idle_since: float = field(default_factory=time.monotonic)


class Membership:
    """After a rebalance `assigned` lists the partitions to take over, and nothing is read until `start`."""

    def __init__(self, settings: Settings, worker: str, commit: Callable[[], None]) -> None:
        self.owned: dict[int, OwnedPartition] = {}
        self.assigned: list[int] | None = None
        self.standby = self.was_lost = False
        self.problem: str | None = "Joining the consumer group."
        self.group: Any = None
        self._topics = Topics(settings.prefix)
        self._commit = commit
        self._backlog = Backlog()
        self._failure: Exception | None = None
        self._consumer = make_consumer(
            settings,
            self._topics.worker_group,
            {"client.id": worker},
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=500,
            # Small fetches keep the partitions of a backlog in step, and `Backlog` is the real queue.
            max_partition_fetch_bytes=131_072,
            queued_min_messages=20_000,
            topic_metadata_refresh_interval_ms=10_000,
        )
        self._consumer.subscribe(
            [self._topics.clicks], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )

    def start(self, offsets: dict[int, int]) -> None:
        self.owned = {partition: OwnedPartition(offset) for partition, offset in offsets.items()}
        self.assigned, self.standby, self.problem, self.was_lost = None, not offsets, None, False
        self._consumer.assign([TopicPartition(self._topics.clicks, *each) for each in offsets.items()])

    def read(self, timeout: float) -> list[Run]:
        more = not self._backlog.full and self._fetch(0 if self._backlog else timeout)
        while more and not self._backlog.full:
            more = self._fetch(0)
        return list(self._backlog.take(BATCH_MESSAGES))

    def positions(self) -> dict[int, int]:
        """Beyond `next_offset` where transaction markers follow the last click."""
        positions = {partition: owned.next_offset for partition, owned in self.owned.items()}
        drained = [
            TopicPartition(self._topics.clicks, each) for each in positions if each not in self._backlog
        ]
        for each in self._consumer.position(drained):
            positions[each.partition] = max(each.offset, positions[each.partition])
        return positions

    def lags(self) -> dict[int, int]:
        lags = {}
        for partition, position in self.positions().items():
            place = TopicPartition(self._topics.clicks, partition)
            lags[partition] = max(self._consumer.get_watermark_offsets(place, cached=True)[1] - position, 0)
        return lags

    def close(self) -> None:
        """Leaves the group, and commits nothing."""
        self.owned = {}
        self._consumer.close()

    def _fetch(self, timeout: float) -> bool:
        """Whether there may be more at once."""
        messages = fetch(self._consumer, BATCH_MESSAGES, timeout)
        if self._failure:
            raise self._failure
        batches = defaultdict(list)
        for message in messages:
            if error := message.error():
                raise_unless_transient(error, place_of(message))
                if self.problem and error.str() not in self.problem:
                    self.problem = f"Cannot join the consumer group: {error.str()}."
                    log.warning(self.problem)
            else:
                batches[message.partition() or 0].append(message)
        for partition, batch in batches.items():
            # What was fetched before a revocation is left to the next owner.
            if partition in self.owned:
                self._backlog.add(partition, batch)
        return len(messages) == BATCH_MESSAGES

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Taken now and never later: once expelled we would get empty metadata, which Kafka lets through.
        self.group = consumer.consumer_group_metadata()
        self.assigned = sorted(each.partition for each in partitions)
        consumer.assign([])

    def _on_revoke(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        try:
            if self.owned:
                self._commit()
        except Exception as error:
            # Raised from here, it would leave the rebalance unanswered.
            self._failure = error
        self.owned, self.assigned, self._backlog = {}, None, Backlog()

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Kafka refuses the commit if others own them by now. If nothing is left to commit, memory stays."""
        self.problem, self.standby = "Lost touch with the consumer group, and joining it again.", False
        self.was_lost = True
        self._on_revoke(consumer, partitions)
