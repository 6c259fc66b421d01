"""Detecting clicks that are not in their visitor's partition, and choosing where to answer them."""

import logging
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from confluent_kafka import Message, murmur2

from nextclick.events.contract import Event
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.worker.merging import MergeLease
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.hosts.worker.partitioners import PartitionerEvidence
from nextclick.hosts.worker.survey import KeySurvey
from nextclick.kafka.clicks import is_keyed
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.control import ControlMessage, ProblemReport
from nextclick.kafka.headers import is_forwarded
from nextclick.kafka.reader import arrivals_of
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60
RECENT = timedelta(hours=1)
MISSING_KEY, WRONG_KEY = "missing_key", "wrong_key"
TWO_PARTITIONS, PARTITION_COUNT = "two_partitions", "partition_count"
CAUSES = MISSING_KEY, WRONG_KEY, TWO_PARTITIONS, PARTITION_COUNT

Homes = dict[int, list[int]]
"""By partition, the places of the events to answer in it."""


class KeyChecker:
    """Its `control_messages` belong in the same transaction as the clicks that they are about."""

    def __init__(
        self, settings: Settings, cluster: Cluster, replica: Replica, metrics: WorkerMetrics
    ) -> None:
        self.control_messages: list[ControlMessage] = []
        self.merge = MergeLease(replica.control)
        self._settings = settings
        self._topics = Topics(settings.prefix)
        self._cluster = cluster
        self._replica = replica
        self._metrics = metrics
        self._partitions = len(cluster.places(self._topics.clicks))
        self._reported: dict[str, ProblemReport] = {}
        self._log_at: dict[str, float] = {}
        self._evidence = PartitionerEvidence(self._partitions)
        self._survey: KeySurvey | None = None

    def close(self) -> None:
        if self._survey:
            self._survey.close()
            self._survey = None

    def homes(self, partition: int | None, messages: list[Message], events: list[Event]) -> Homes | None:
        """None if all belong in `partition`, which is None for a merged run.

        A session stays in the partition where it opened, so that one worker closes it. While two partitioners
        are at work, new sessions open where murmur2 says, so that two workers cannot both open one.
        """
        if self._partitions == 1 or not events:
            return None
        visitors = [event.visitor_id for event in events]
        open_in = list(map(self._replica.engine.partition_of, visitors))
        if partition is None or list(map(Message.key, messages)) != list(map(str.encode, visitors)):
            is_mixed = False
        else:
            new = {visitor for visitor, found in zip(visitors, open_in, strict=True) if found is None}
            is_mixed = self._evidence.shows_two(partition, new)
            is_whole = open_in.count(None) + open_in.count(partition) == len(open_in)
            if is_whole and not is_mixed and not self._is_recent(messages[0], TWO_PARTITIONS):
                return None
        return self._sort(messages, events, open_in, is_mixed or self._is_recent(messages[0], TWO_PARTITIONS))

    def _sort(
        self, messages: list[Message], events: list[Event], open_in: list[int | None], is_mixed: bool
    ) -> Homes:
        homes: Homes = defaultdict(list)
        opened: dict[str, int] = {}
        missing = wrong = moved = 0
        for at, (message, event, found) in enumerate(zip(messages, events, open_in, strict=True)):
            arrived_in, visitor = message.partition() or 0, event.visitor_id
            if not (keyed := is_keyed(message, event)):
                if self._replica.control.was_rekeyed(arrived_in, message.offset() or 0):
                    continue
                missing, wrong = missing + (not message.key()), wrong + bool(message.key())
            home = opened.get(visitor, found)
            if keyed and (not event.consent or is_forwarded(message) or (home is None and not is_mixed)):
                home = arrived_in
            elif home is None:
                home = murmur2(visitor.encode(), self._partitions)
            if found is None and event.consent:
                opened.setdefault(visitor, home)
            moved += keyed and home != arrived_in
            homes[home].append(at)

        clicks, advice = self._topics.clicks, "They are forwarded, which adds delay."
        keys = f"{advice} Key each message by its visitor_id."
        self._report(MISSING_KEY, missing, f"Messages on {clicks} have no key. {keys}")
        self._report(WRONG_KEY, wrong, f"Keys on {clicks} are not the visitor. {keys}")
        if is_mixed or not self._is_recent(messages[0], PARTITION_COUNT):
            self._report(
                TWO_PARTITIONS,
                moved,
                f"Visitors' clicks arrive in two partitions of {clicks}. {advice} Give every producer the "
                "same partitioner: murmur2_random, as Java's default and ours.",
            )
        return homes

    def needs_merge(self, messages: list[Message], events: list[Event]) -> bool:
        """Whether they are part of a backlog that is right only if merged. If so, it asks for that."""
        if self._partitions == 1 or not events:
            return False
        if self._is_recent(messages[0], *CAUSES):
            self.close()
            if not self.merge.is_backlog(messages, events):
                return False
        elif not self._is_mixed_ahead(messages, events):
            return False
        self.control_messages += self.merge.renew()
        return True

    def _is_mixed_ahead(self, messages: list[Message], events: list[Event]) -> bool:
        if not self.merge.begins_backlog(messages, events):
            self.close()
            return False
        self._survey = self._survey or KeySurvey(self._settings, self._cluster, self._replica)
        return self._survey.is_mixed_after(messages)

    def _is_recent(self, message: Message, *causes: str) -> bool:
        """As of the message's arrival, so that an outage makes nobody forget."""
        known = self._reported, self._replica.control.problems
        times = [reports[cause].at for reports in known for cause in causes if cause in reports]
        return bool(times) and datetime.fromtimestamp(arrivals_of([message])[0], UTC) - max(times) < RECENT

    def check_count(self, before: int, now: int) -> None:
        self._report(
            PARTITION_COUNT,
            int(before != now),
            f"The partition count of {self._topics.clicks} has changed from {before} to {now}. "
            "The clicks of sessions that were open are forwarded to their old partitions.",
        )

    def _report(self, name: str, count: int, text: str) -> None:
        if not count:
            return
        self._metrics.miskeyed.labels(name).inc(count)
        if time.monotonic() >= self._log_at.get(name, 0):
            self._log_at[name] = time.monotonic() + REPEAT_SECONDS
            log.warning(text, extra={"problem": name})
            self._reported[name] = ProblemReport(datetime.now(UTC), name, text)
            self.control_messages.append(self._reported[name])
