"""A worker's results gather in an `Outbox`, which a thread commits to Kafka as one transaction."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from nextclick.changes import Erasure
from nextclick.events.contract import Reject
from nextclick.hosts.replica.observations import Observation, to_records
from nextclick.hosts.replica.ownership import Ownership
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.control import ControlMessage
from nextclick.kafka.outputs import encode_rejects
from nextclick.kafka.threads import in_thread
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Records, Transactions
from nextclick.settings import Settings

log = logging.getLogger(__name__)

COMMIT_SECONDS = 0.1
SLOW_SECONDS = 5
# While its coordinator is away, librdkafka ignores its own timeouts.
ATTEMPT_SECONDS = 20
TIMEOUT_SECONDS = 120  # well within max.poll.interval.ms
STOPPING_SECONDS = 20
LOG_REJECTS_SECONDS = 60
# Past either of these, the worker waits for the commit in flight.
MAX_EVENTS = 20_000
MAX_BYTES = 64_000_000
# Others own our partitions now.
_EXPELLED = (KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID, KafkaError.FENCED_INSTANCE_ID)
_json = msgspec.json.encode

_Marks = dict[int, tuple[int, str | None]]
"""For each partition of the clicks, a committed offset and its metadata."""


def _marks(offsets: Iterable[TopicPartition]) -> _Marks:
    return {each.partition: (each.offset, each.metadata) for each in offsets}


@dataclass
class Outbox:
    """`offsets` has the next click of each partition to commit. The engine holds the observations."""

    offsets: dict[int, int] = field(default_factory=dict)
    arrivals: list[float] = field(default_factory=list)
    recommendations: list[Records] = field(default_factory=list)
    sessions: list[Records] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    control_messages: list[ControlMessage] = field(default_factory=list)
    forwarded: list[Records] = field(default_factory=list)
    erasures: list[Erasure] = field(default_factory=list)
    redeliveries: int = 0
    messages: int = 0
    size: int = 0


class Committer:
    """One transaction at a time, in a thread: its round trips would otherwise delay the next clicks."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        worker: str,
        replica: Replica,
        metrics: WorkerMetrics,
        stopping: Callable[[], bool],
    ) -> None:
        self.outbox = Outbox()
        self._settings = settings
        self._cluster = cluster
        self._stopping = stopping
        self._topics = Topics(settings.prefix)
        self._worker = worker
        self._replica = replica
        self._partitions = len(cluster.places(self._topics.clicks))
        self._metrics = metrics
        self._transactions = Transactions(settings, worker)
        self._in_flight: Future[None] | None = None
        self._begun_at = 0.0
        self._last_offsets: _Marks = {}
        self._closed = threading.Event()
        self._log_at: dict[str, float] = {}

    def close(self) -> None:
        self._closed.set()

    def reconnect(self) -> None:
        """New clients, as those that have outlived a broker may never find their coordinator again."""
        self._cluster.reconnect()
        self._transactions = Transactions(self._settings, self._worker)

    @property
    def problem(self) -> str | None:
        """For any thread to read."""
        in_flight, seconds = self._in_flight, time.monotonic() - self._begun_at
        if in_flight and not in_flight.done() and seconds > SLOW_SECONDS:
            return f"A commit has waited {seconds:.0f} s for Kafka."
        return None

    def seconds_left(self) -> float:
        """Until `begin` is due. Raises if the last commit failed."""
        if self._in_flight and (self._in_flight.done() or self._is_overdue()):
            self.wait()
        if not self.outbox.offsets:
            return COMMIT_SECONDS
        if self.outbox.messages >= MAX_EVENTS or self.outbox.size >= MAX_BYTES:
            return 0
        return max(self._begun_at + COMMIT_SECONDS - time.monotonic(), 0.005 if self._in_flight else 0)

    def begin(self, group: Any, await_redis: Callable[[], object]) -> None:
        """Waits for the previous commit, numbers the observations, and hands the outbox to a new thread."""
        self.wait()
        if not self.outbox.offsets:
            return
        outbox, self.outbox = self.outbox, Outbox()
        replica, outputs, offsets = self._replica, [*outbox.recommendations, *outbox.forwarded], []
        effects = replica.engine.take_effects()
        for partition, offset in outbox.offsets.items():
            if partition in effects:
                number = replica.count_batch(partition, offset)
                keys, values = zip(*to_records(number, Observation(offset, effects[partition])), strict=True)
                outputs.append(Records(self._topics.observations, keys, values, partition))
            owner = Ownership(
                self._worker, replica.number(partition), replica.progress.generation, self._partitions
            )
            metadata = msgspec.json.encode(owner).decode()
            offsets.append(TopicPartition(self._topics.clicks, partition, offset, metadata))
        self._begun_at = time.monotonic()
        # A thread that times out is harmless: the next owner fences it, or learns what it committed.
        self._in_flight = in_thread(
            "commit", partial(self._commit, outbox, outputs, offsets, group, await_redis)
        )

    def wait(self) -> None:
        while self._in_flight:
            try:
                self._in_flight.result(1)
            except TimeoutError:
                if self._is_overdue():
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "A commit did not end")) from None
            else:
                self._in_flight = None

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._begun_at > (STOPPING_SECONDS if self._stopping() else TIMEOUT_SECONDS)

    def _commit(
        self,
        outbox: Outbox,
        outputs: list[Records],
        offsets: list[TopicPartition],
        group: Any,
        await_redis: Callable[[], object],
    ) -> None:
        """The order of writes, and what a crash after each would cause.

        1. Redis, whose thread has had the lists since they were made. The clicks are answered again, and
           until then Redis holds lists that Kafka never got. A slow Redis is not awaited, but refilled later.
        2. All records, and the offsets. No reader sees them, and the next owner aborts them.
        3. The commit. The next owner learns the observations, and reads on from the offsets.
        """
        topics, control, erasures = self._topics, outbox.control_messages, outbox.erasures
        outputs += [
            *outbox.sessions,
            Records(topics.rejects, [None] * len(outbox.rejects), encode_rejects(outbox.rejects)),
            Records(topics.control, [each.key for each in control], list(map(_json, control))),
            Records(topics.erasures, [each.visitor_hash for each in erasures], list(map(_json, erasures))),
        ]
        await_redis()
        self._write(outputs, offsets, group)
        self._last_offsets |= _marks(offsets)
        self._update_metrics(outbox)

    def _write(self, outputs: list[Records], offsets: list[TopicPartition], group: Any) -> None:
        """Tries until it is committed or others own the partitions: a restore costs far more than waiting."""
        logged = None
        while True:
            try:
                if logged:
                    # A new producer ends the old one's transaction, and the offsets tell how it ended.
                    self.reconnect()
                    if self._was_committed(offsets):
                        return None
                attempt = in_thread(
                    "transaction", partial(self._transactions.commit, outputs, offsets, group)
                )
                if not wait([attempt], ATTEMPT_SECONDS).done:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "The transaction did not end"))
                return attempt.result()
            except KafkaException as error:
                if error.args[0].code() in _EXPELLED or self._closed.wait(0.2):
                    raise
                if explain(error) != logged:
                    log.warning("Committing again", extra={"cause": (logged := explain(error))})

    def _was_committed(self, offsets: list[TopicPartition]) -> bool:
        """A transaction that moves no offset and numbers no batch is harmless to repeat."""
        new = _marks(offsets).items() - self._last_offsets.items()
        return (
            bool(new) and new <= _marks(self._cluster.committed(self._topics.worker_group).values()).items()
        )

    def _update_metrics(self, outbox: Outbox) -> None:
        metrics, arrivals = self._metrics, outbox.arrivals
        metrics.latency.observe(arrivals, time.time())
        metrics.events.inc(len(arrivals))
        metrics.recommendations.inc(sum(len(records.values) for records in outbox.recommendations))
        metrics.sessions.inc(sum(len(records.values) for records in outbox.sessions))
        metrics.redeliveries.inc(outbox.redeliveries)
        for reason, count in Counter(reject.reason for reject in outbox.rejects).items():
            metrics.rejects.labels(reason).inc(count)
        for reject in outbox.rejects:
            if self._begun_at >= self._log_at.get(reject.reason, 0):
                self._log_at[reject.reason] = self._begun_at + LOG_REJECTS_SECONDS
                fields = {"reason": reject.reason, "detail": reject.detail, "origin": reject.origin}
                log.warning("Setting messages aside", extra=fields)
