"""What a worker has done since its last commit, and committing it while the worker goes on."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from nextclick.events.contract import Reject, Session
from nextclick.hosts.replica.observations import Observation, to_records
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.worker.membership import Ownership
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.kafka.control import ControlMessage
from nextclick.kafka.outputs import encode_rejects, encode_sessions
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Records, Transactions
from nextclick.settings import Settings

log = logging.getLogger(__name__)

COMMIT_SECONDS = 0.1
# While its coordinator is away, librdkafka waits for longer than it is told to.
GIVE_UP_SECONDS = 20
TELL_REJECTS_SECONDS = 60
# Past either of these, the worker waits for the commit under way.
MOST_EVENTS = 20_000
MOST_BYTES = 64_000_000


@dataclass
class Outbox:
    """`observations` has an entry for each partition acted for. An empty one only commits its offset."""

    observations: dict[int, Observation] = field(default_factory=dict)
    recommendations: list[Records] = field(default_factory=list)
    sessions: list[Session] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: list[ControlMessage] = field(default_factory=list)
    redeliveries: int = 0
    messages: int = 0
    size: int = 0

    def observation(self, partition: int, next_offset: int) -> Observation:
        observation = self.observations.setdefault(partition, Observation(next_offset))
        observation.next_offset = next_offset
        return observation


class Committer:
    """One transaction at a time, in a thread: its round trips would otherwise delay the next clicks."""

    def __init__(
        self, settings: Settings, worker: str, replica: Replica, partitions: int, metrics: WorkerMetrics
    ) -> None:
        self.outbox = Outbox()
        self._topics = Topics(settings.prefix)
        self._worker = worker
        self._replica = replica
        self._partitions = partitions
        self._metrics = metrics
        self._transactions = Transactions(settings, worker)
        self._under_way: Future[None] | None = None
        self._begun_at = 0.0
        self._tell_at: dict[str, float] = {}

    def seconds_left(self) -> float:
        """Until `begin` is due. Raises if the last commit failed."""
        if self._under_way and (
            self._under_way.done() or time.monotonic() > self._begun_at + GIVE_UP_SECONDS
        ):
            self.wait()
        if not self.outbox.observations:
            return COMMIT_SECONDS
        if self.outbox.messages >= MOST_EVENTS or self.outbox.size >= MOST_BYTES:
            return 0
        return max(self._begun_at + COMMIT_SECONDS - time.monotonic(), 0.005 if self._under_way else 0)

    def begin(self, group: Any, await_redis: Callable[[], object]) -> None:
        self.wait()
        if not self.outbox.observations:
            return
        outbox, self.outbox = self.outbox, Outbox()
        replica, outputs, offsets = self._replica, [*outbox.recommendations], []
        for partition, observation in outbox.observations.items():
            if observation.events or observation.idle_seconds:
                number = replica.count_batch(partition, observation.next_offset)
                keys, values = zip(*to_records(number, observation), strict=True)
                outputs.append(Records(self._topics.observations, keys, values, partition))
            claim = Ownership(
                self._worker, replica.number(partition), replica.progress.generation, self._partitions
            )
            metadata = msgspec.json.encode(claim).decode()
            offsets.append(TopicPartition(self._topics.clicks, partition, observation.next_offset, metadata))
        self._begun_at = time.monotonic()
        done = self._under_way = Future()

        def commit() -> None:
            try:
                self._commit(outbox, outputs, offsets, group, await_redis)
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)

        # One that is given up on does no harm: the next owner fences it, or learns what it wrote.
        threading.Thread(target=commit, name="commit", daemon=True).start()

    def wait(self) -> None:
        if self._under_way:
            try:
                self._under_way.result(max(self._begun_at + GIVE_UP_SECONDS - time.monotonic(), 1))
            except TimeoutError:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "A commit did not end")) from None
            self._under_way = None

    def _commit(
        self,
        outbox: Outbox,
        outputs: list[Records],
        offsets: list[TopicPartition],
        group: Any,
        await_redis: Callable[[], object],
    ) -> None:
        """The order of writes, and what a crash after each would cause.

        1. Redis. The clicks are answered again, and until then its lists are ones that Kafka never had.
           If it is slow we go on: it notices the gap later, and is filled from the recommendations.
        2. All records, and the offsets. Nobody sees them, and the next owner aborts them.
        3. The commit. The next owner learns the observations, and reads on from the offsets.
        """
        topics, sessions, rejects, notes = self._topics, outbox.sessions, outbox.rejects, outbox.notes
        outputs += [
            Records(topics.sessions, [each.visitor_id for each in sessions], encode_sessions(sessions)),
            Records(topics.rejects, [None] * len(rejects), encode_rejects(rejects)),
            Records(topics.control, [each.key for each in notes], list(map(msgspec.json.encode, notes))),
        ]
        await_redis()
        self._transactions.commit(outputs, offsets, group)
        self._count(outbox)

    def _count(self, outbox: Outbox) -> None:
        metrics = self._metrics
        arrivals = [arrival for each in outbox.observations.values() for arrival in each.arrivals]
        metrics.latency.observe(arrivals, time.time())
        metrics.events.inc(len(arrivals))
        metrics.recommendations.inc(sum(len(records.values) for records in outbox.recommendations))
        metrics.sessions.inc(len(outbox.sessions))
        metrics.redeliveries.inc(outbox.redeliveries)
        for reason, count in Counter(reject.reason for reject in outbox.rejects).items():
            metrics.rejects.labels(reason).inc(count)
        for reject in outbox.rejects:
            if self._begun_at >= self._tell_at.get(reject.reason, 0):
                self._tell_at[reject.reason] = self._begun_at + TELL_REJECTS_SECONDS
                fields = {"reason": reject.reason, "detail": reject.detail, "origin": reject.origin}
                log.warning("Setting messages aside", extra=fields)
