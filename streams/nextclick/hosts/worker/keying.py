"""Detecting clicks that are not in their visitor's partition."""

import logging
import time
from datetime import UTC, datetime, timedelta

from confluent_kafka import Message, murmur2

from nextclick.events.contract import Event
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.hosts.worker.partitioners import PartitionerEvidence
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.control import ControlMessage, ProblemReport, Unkeyed
from nextclick.kafka.headers import is_forwarded
from nextclick.kafka.topics import Topics

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60
RECENT = timedelta(hours=1)
TWO_PARTITIONS, PARTITION_COUNT = "two_partitions", "partition_count"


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
        self._partitions = len(cluster.places(topics.clicks))
        self._reported: dict[str, ProblemReport] = {}
        self._log_at: dict[str, float] = {}
        self._evidence = PartitionerEvidence(self._partitions)
        self._asked_for_rekeying = False

    def keyed(self, messages: list[Message], events: list[Event]) -> list[int] | None:
        """Which events to answer here, or None for all. The re-keyer sends the others where they belong."""
        keys = list(map(Message.key, messages))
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

    def homes(self, partition: int, messages: list[Message], events: list[Event]) -> list[int] | None:
        """The partition in which to answer each event, or None if it is this one for all.

        A session stays in the partition where it opened, so that one worker closes it. While two partitioners
        are at work, new sessions open where murmur2 says, so that two workers cannot both open one.
        """
        visitors = [event.visitor_id for event in events]
        open_in = list(map(self._replica.engine.partition_of, visitors))
        elsewhere = len(open_in) - open_in.count(None) - open_in.count(partition)
        new = {visitor for visitor, found in zip(visitors, open_in, strict=True) if found is None}
        is_mixed = self._is_recent(TWO_PARTITIONS) or self._evidence.shows_two(partition, new)
        if not (elsewhere or is_mixed):
            return None
        homes = []
        for message, event, found in zip(messages, events, open_in, strict=True):
            home = self._murmur2(event.visitor_id) if found is None and is_mixed else found
            homes.append(partition if home is None or not event.consent or is_forwarded(message) else home)
        moved = len(homes) - homes.count(partition)
        if is_mixed or not self._is_recent(PARTITION_COUNT):
            self.report(
                TWO_PARTITIONS,
                moved,
                f"Visitors' clicks arrive in two partitions of {self._topics.clicks}, and are forwarded, "
                "which adds delay. Give every producer the same partitioner: murmur2_random, as Java's "
                "default and ours.",
            )
        return homes if moved else None

    def _murmur2(self, visitor_id: str) -> int:
        return murmur2(visitor_id.encode(), self._partitions)

    def _is_recent(self, name: str) -> bool:
        reports = self._reported.get(name), self._replica.control.problems.get(name)
        return any(report and datetime.now(UTC) - report.at < RECENT for report in reports)

    def check_count(self, before: int, now: int) -> None:
        self.report(
            PARTITION_COUNT,
            int(before != now),
            f"The partition count of {self._topics.clicks} has changed from {before} to {now}. "
            "The clicks of sessions that were open are forwarded to their old partitions.",
        )

    def report(self, name: str, count: int, text: str) -> None:
        if not count:
            return
        self._metrics.miskeyed.labels(name).inc(count)
        if time.monotonic() >= self._log_at.get(name, 0):
            self._log_at[name] = time.monotonic() + REPEAT_SECONDS
            log.warning(text, extra={"problem": name})
            self._reported[name] = ProblemReport(datetime.now(UTC), name, text)
            self.control_messages.append(self._reported[name])

    def _ask_for_rekeying(self) -> None:
        """Sent with the first unkeyed click's commit, so that its offsets lie before every such click."""
        if not self._asked_for_rekeying and not self._replica.control.unkeyed:
            committed = self._cluster.committed(self._topics.worker_group, stable=False)
            offsets = {partition: each.offset for (_, partition), each in committed.items()}
            self.control_messages.append(Unkeyed(datetime.now(UTC), self._worker, offsets))
        self._asked_for_rekeying = True
