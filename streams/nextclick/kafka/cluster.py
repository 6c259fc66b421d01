"""Questions to the cluster about offsets and groups."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from nextclick.kafka.clients import REQUEST_SECONDS, Unreachable, client_config, connect, make_consumer
from nextclick.kafka.members import ask_members
from nextclick.kafka.topics import Topics, partition_counts
from nextclick.settings import Settings

Answer = TypeVar("Answer")
Place = tuple[str, int]
"""A topic and one of its partitions."""
Offsets = dict[Place, int]

_SPECS: Any = OffsetSpec  # its makers have no type annotations

# What a healthy cluster answers while a topic is new or a leader moves.
_TRANSIENT = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.UNSTABLE_OFFSET_COMMIT,
}


class Cluster:
    """Its methods raise `KafkaException` when Kafka does not answer."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.admin = connect(settings)
        self._consumers: dict[tuple[str, bool], Consumer] = {}

    def reconnect(self) -> None:
        """A client that has outlived its brokers may never find a group's coordinator again."""
        try:
            self.admin, self._consumers = connect(self._settings), {}
        except Unreachable as error:
            raise KafkaException(KafkaError(KafkaError._TRANSPORT, str(error))) from None

    def places(self, *topics: str) -> list[Place]:
        counts = partition_counts(self.admin)
        return [(topic, partition) for topic in topics for partition in range(counts.get(topic, 0))]

    def topic_id(self, topic: str) -> str:
        """Differs when a topic is deleted and made again, and so its offsets start again."""
        found = self._ask_admin(lambda admin: admin.describe_topics(TopicCollection([topic]), **_timeout()))
        return str(found[topic].topic_id)

    def starts(self, places: Iterable[Place]) -> Offsets:
        return self._offsets(places, _SPECS.earliest(), IsolationLevel.READ_UNCOMMITTED)

    def ends(self, places: Iterable[Place]) -> Offsets:
        """Past everything written, committed or not."""
        return self._offsets(places, _SPECS.latest(), IsolationLevel.READ_UNCOMMITTED)

    def stable_ends(self, places: Iterable[Place]) -> Offsets:
        """Where the first open transaction begins, or else the end."""
        return self._offsets(places, _SPECS.latest(), IsolationLevel.READ_COMMITTED)

    def offsets_at(self, places: list[Place], time_ms: int) -> Offsets:
        """The first record of that time or later, or else the end."""
        ends = self.stable_ends(places)
        found = self._offsets(places, _SPECS.for_timestamp(max(time_ms, 0)), IsolationLevel.READ_COMMITTED)
        return {place: ends[place] if offset < 0 else offset for place, offset in found.items()}

    def committed(self, group: str, *, stable: bool = True) -> dict[Place, TopicPartition]:
        """In the clicks, sessions and sources. With `stable`, waits for transactions that hold them."""
        topics = Topics(self._settings.prefix)

        def ask() -> list[TopicPartition]:
            places = self.places(topics.clicks, topics.sessions, *self._settings.worker.sources)
            wanted = [TopicPartition(*place) for place in places]
            return (
                _checked(self._consumer(group, stable).committed(wanted, REQUEST_SECONDS)) if wanted else []
            )

        return {(each.topic, each.partition): each for each in self._with_retries(ask) if each.offset >= 0}

    def commit(self, group: str, offsets: Offsets) -> None:
        """Kafka refuses this while the group has members."""
        wanted = topic_partitions(offsets)
        self._with_retries(
            lambda: _checked(self._consumer(group, True).commit(offsets=wanted, asynchronous=False))
        )

    def members(self, group: str) -> list[str]:
        """The client id of each."""
        return self._with_retries(lambda: ask_members(client_config(self._settings), group, REQUEST_SECONDS))

    def _consumer(self, group: str, stable: bool) -> Consumer:
        """It joins no group. An admin client can crash the process when the group's coordinator changes."""
        if (consumer := self._consumers.get((group, stable))) is None:
            level = "read_committed" if stable else "read_uncommitted"
            consumer = make_consumer(self._settings, group, {"isolation.level": level})
            # Else librdkafka looks for the coordinator before it is connected, and pauses.
            consumer.list_topics(Topics(self._settings.prefix).clicks, timeout=REQUEST_SECONDS)
            self._consumers[group, stable] = consumer
        return consumer

    def _offsets(self, places: Iterable[Place], spec: Any, level: IsolationLevel) -> Offsets:
        request = {TopicPartition(*place): spec for place in places}
        if not request:
            return {}
        found = self._ask_admin(
            lambda admin: admin.list_offsets(request, isolation_level=level, **_timeout()),
            # librdkafka finds "no leaders" both for a missing topic and for brokers that it has just lost.
            lambda code: code == KafkaError._NOENT and bool(self.places(*{each.topic for each in request})),
        )
        return {(each.topic, each.partition): answer.offset for each, answer in found.items()}

    def _ask_admin(
        self,
        send: Callable[[AdminClient], Mapping[Any, Future[Any]]],
        also_transient: Callable[[int], bool] = lambda _: False,
    ) -> dict[Any, Any]:
        def ask() -> dict[Any, Any]:
            # Another thread may reconnect, and a client destroyed in mid-call aborts or never answers.
            admin = self.admin
            answers = send(admin)
            if wait(answers.values(), REQUEST_SECONDS * 2).not_done:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "Kafka does not answer"))
            return {key: answer.result() for key, answer in answers.items()}

        return self._with_retries(ask, also_transient)

    def _with_retries(
        self, ask: Callable[[], Answer], also_transient: Callable[[int], bool] = lambda _: False
    ) -> Answer:
        deadline = time.monotonic() + REQUEST_SECONDS * 2
        while True:
            try:
                return ask()
            except KafkaException as error:
                code = error.args[0].code()
                is_transient = code in _TRANSIENT or code == KafkaError._TIMED_OUT or also_transient(code)
                if not is_transient or time.monotonic() > deadline:
                    raise
            if code == KafkaError._TIMED_OUT:
                self.reconnect()
            time.sleep(0.05)


def topic_partitions(offsets: Mapping[Place, int]) -> list[TopicPartition]:
    return [TopicPartition(topic, partition, offset) for (topic, partition), offset in offsets.items()]


def _timeout() -> dict[str, Any]:
    return {"request_timeout": REQUEST_SECONDS}


def _checked(answers: list[TopicPartition]) -> list[TopicPartition]:
    for each in answers:
        if each.error:
            raise KafkaException(each.error)
    return answers
