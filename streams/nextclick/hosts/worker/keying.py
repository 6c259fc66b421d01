"""Detecting clicks that are not in their visitor's partition."""

import logging
import time
from datetime import UTC, datetime

from confluent_kafka import Message

from nextclick.events.contract import Event
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.control import ControlMessage, ProblemReport, Unkeyed
from nextclick.kafka.topics import Topics

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60


def is_keyed(message: Message, event: Event) -> bool:
    return message.key() == event.visitor_id.encode()


class KeyChecker:
    """Its `control_messages` belong in the same transaction as the clicks that they are about."""

    def __init__(
        self, topics: Topics, cluster: Cluster, worker: str, replica: Replica, metrics: WorkerMetrics
    ) -> None:
        self.control_messages: list[ControlMessage] = []
        self._topics = topics
        self._cluster = cluster
        self._worker = worker
        self._replica = replica
        self._metrics = metrics
        self._log_at: dict[str, float] = {}
        self._asked_for_rekeying = False

    def keyed(self, messages: list[Message], events: list[Event], indexes: list[int]) -> list[int] | None:
        """Which events to answer here, or None for all. The re-keyer sends the others where they belong."""
        keys = [messages[index].key() for index in indexes]
        visitors = [event.visitor_id.encode() for event in events]
        if keys == visitors:
            return None
        kept = [at for at, key in enumerate(keys) if key == visitors[at]]
        missing = keys.count(None) + keys.count(b"")
        advice = "They are re-keyed, which adds delay. Key each message by its visitor_id."
        clicks = self._topics.clicks
        self.report("missing_key", missing, f"Messages on {clicks} have no key. {advice}")
        self.report(
            "wrong_key", len(keys) - len(kept) - missing, f"Keys on {clicks} are not the visitor. {advice}"
        )
        self._ask_for_rekeying()
        return kept

    def check_partitions(self, partition: int, events: list[Event]) -> None:
        open_in = list(map(self._replica.engine.partition_of, [event.visitor_id for event in events]))
        self.report(
            "two_partitions",
            len(open_in) - open_in.count(None) - open_in.count(partition),
            f"Visitors have sessions open in two partitions of {self._topics.clicks}. "
            "Give every producer the same partitioner: murmur2_random, as Java's default and ours.",
        )

    def check_count(self, before: int, now: int) -> None:
        self.report(
            "partition_count",
            int(before != now),
            f"The partition count of {self._topics.clicks} has changed from {before} to {now}, "
            "so visitors have moved to other partitions in mid-session.",
        )

    def report(self, name: str, count: int, text: str) -> None:
        if not count:
            return
        self._metrics.miskeyed.labels(name).inc(count)
        if time.monotonic() >= self._log_at.get(name, 0):
            self._log_at[name] = time.monotonic() + REPEAT_SECONDS
            log.warning(text, extra={"problem": name})
            self.control_messages.append(ProblemReport(datetime.now(UTC), name, text))

    def _ask_for_rekeying(self) -> None:
        """Sent with the first unkeyed click's commit, so that its offsets lie before every such click."""
        if not self._asked_for_rekeying and not self._replica.control.unkeyed:
            committed = self._cluster.committed(self._topics.worker_group, stable=False)
            offsets = {partition: each.offset for (_, partition), each in committed.items()}
            self.control_messages.append(Unkeyed(datetime.now(UTC), self._worker, offsets))
        self._asked_for_rekeying = True
