"""A worker's membership of the consumer group: which partitions of the clicks it owns."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import Consumer, Message, TopicPartition

from nextclick.hosts.worker.backlog import Backlog, Run
from nextclick.hosts.worker.merging import MergedBacklog, MergeLease
from nextclick.kafka.clients import make_consumer
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.reader import fetch, place_of, raise_unless_transient
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)

BATCH_MESSAGES = 4000
SESSION_MS = 6000
MERGE_POLL_SECONDS = 0.005


@dataclass
class OwnedPartition:
    next_offset: int
    idle_since: float = field(default_factory=time.monotonic)


class Membership:
    """After a rebalance `assigned` lists the partitions to take over, and nothing is read until `start`.

    For a merge, all workers leave the group but the owner of partition 0, which so comes to own them all.
    """

    def __init__(
        self, settings: Settings, cluster: Cluster, worker: str, commit: Callable[[], None], merge: MergeLease
    ) -> None:
        self.owned: dict[int, OwnedPartition] = {}
        self.assigned: list[int] | None = None
        self.standby = self.was_lost = self.is_held = self._has_left = False
        self.problem: str | None = "Joining the consumer group."
        self.group: Any = None
        self._settings = settings
        self._topics = Topics(settings.prefix)
        self._cluster = cluster
        self._places = cluster.places(self._topics.clicks)
        self._merge = merge
        self._merged: MergedBacklog | None = None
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
        self._join()

    def start(self, offsets: dict[int, int]) -> None:
        self.owned = {partition: OwnedPartition(offset) for partition, offset in offsets.items()}
        self.assigned, self.standby, self.problem, self.was_lost = None, not offsets, None, False
        self._read_on()

    def read(self, timeout: float) -> list[Run]:
        self._follow_merge()
        if self._merged:
            return self._read_merged(timeout)
        more = not self._backlog.full and self._fetch(0 if self._backlog else timeout)
        while more and not self._backlog.full:
            more = self._fetch(0)
        return list(self._backlog.take(BATCH_MESSAGES))

    def advance(self, partition: int | None, messages: list[Message]) -> list[int]:
        """Moves past these messages of a run, and gives their partitions."""
        lasts = {each.partition() or 0: each for each in (messages if partition is None else messages[-1:])}
        for at, message in lasts.items():
            self.owned[at].next_offset = (message.offset() or 0) + 1
        return list(lasts)

    def hold(self) -> None:
        """Stops reading partitions one by one. Runs that were read and not answered will come again."""
        self._drop_fetched()
        self.is_held = True
        self._consumer.assign([])

    def positions(self) -> dict[int, int]:
        """Beyond `next_offset` where transaction markers follow the last click."""
        positions = {partition: owned.next_offset for partition, owned in self.owned.items()}
        drained = [
            TopicPartition(self._topics.clicks, each) for each in positions if each not in self._backlog
        ]
        for each in () if self.is_held else self._consumer.position(drained):
            positions[each.partition] = max(each.offset, positions[each.partition])
        return positions

    def lags(self) -> dict[int, int]:
        return {at: max(self._end(at) - position, 0) for at, position in self.positions().items()}

    def close(self) -> None:
        """Leaves the group, and commits nothing."""
        self.owned = {}
        self._drop_fetched()
        self._consumer.close()

    def _end(self, partition: int) -> int:
        place = self._topics.clicks, partition
        if self._merged:
            return self._merged.ends[place]
        return self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)[1]

    def _join(self) -> None:
        self._has_left = False
        self._consumer.subscribe(
            [self._topics.clicks], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )

    def _read_on(self) -> None:
        self._drop_fetched()
        self._consumer.assign(
            [TopicPartition(self._topics.clicks, at, owned.next_offset) for at, owned in self.owned.items()]
        )

    def _drop_fetched(self) -> None:
        if self._merged:
            self._merged.close()
        self._backlog, self._merged, self.is_held = Backlog(), None, False

    def _follow_merge(self) -> None:
        if not self._merge.is_active:
            if self._has_left:
                self._join()
            elif self.is_held:
                self._read_on()
            return
        if self.owned and not self.is_held:
            self.hold()
        if len(self.owned) == len(self._places) and not self._merged:
            log.info("Merging a backlog of all partitions")
            starts = {place: self.owned[place[1]].next_offset for place in self._places}
            self._merged = MergedBacklog(self._settings, self._cluster, starts)
        elif (self.owned or self.standby) and 0 not in self.owned and not self._has_left:
            log.info("Standing by while another worker merges a backlog")
            self._has_left = self.standby = True
            self._consumer.unsubscribe()

    def _read_merged(self, timeout: float) -> list[Run]:
        self._fetch(0)  # for rebalances
        if self._merged and (messages := self._merged.take(BATCH_MESSAGES)):
            return [Run(0, None, messages, sum(map(len, messages)))]
        time.sleep(min(timeout, MERGE_POLL_SECONDS))
        return []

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
            if partition in self.owned and not self.is_held:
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
        self.owned, self.assigned = {}, None
        self._drop_fetched()

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Kafka refuses the commit if others own them by now. If nothing is left to commit, memory stays."""
        self.problem, self.standby = "Lost touch with the consumer group, and joining it again.", False
        self.was_lost = True
        self._on_revoke(consumer, partitions)
