"""The topics: their names, and making or checking them."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic

from nextclick.errors import NextclickError
from nextclick.kafka.clients import MAX_RECORD_BYTES, REQUEST_SECONDS, Unreachable, connect, explain
from nextclick.kafka.refusals import raise_if_refused
from nextclick.settings import Settings

DAY_MS = 86_400_000
SMALLEST_LIMIT_BYTES = MAX_RECORD_BYTES + 100_000


class Topics:
    """The names of one installation's topics, and of its workers' consumer group."""

    def __init__(self, prefix: str) -> None:
        self.clicks = f"{prefix}.clicks"
        self.recommendations = f"{prefix}.recommendations"
        self.observations = f"{prefix}.observations"
        self.sessions = f"{prefix}.sessions"
        self.rejects = f"{prefix}.rejects"
        self.catalog = f"{prefix}.catalog"
        self.rules = f"{prefix}.rules"
        self.erasures = f"{prefix}.erasures"
        self.control = f"{prefix}.control"
        self.partitioned = (self.clicks, self.recommendations, self.observations, self.sessions)
        self.compacted = (self.catalog, self.rules, self.erasures, self.control)
        self.all = (*self.partitioned, self.rejects, *self.compacted)
        self.worker_group = f"{prefix}.workers"
        self.rekey_group = f"{prefix}.rekey"


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]


def ensure_topics(settings: Settings) -> dict[str, int]:
    """Makes the topics that are missing and checks them all. Returns each one's number of partitions."""
    admin, topics = connect(settings), Topics(settings.prefix)
    try:
        counts = partition_counts(admin)
        wanted = _wanted(settings, counts.get(topics.clicks, settings.worker.partitions))
        if missing := [topic for topic in wanted if topic.name not in counts]:
            brokers = len(admin.list_topics(timeout=REQUEST_SECONDS).brokers)
            _create(admin, missing, replicas_wanted(settings, brokers))
        counts = _await_partitions(admin, dict.fromkeys(topics.all, 1))
        for name in (topics.observations, topics.recommendations):
            if counts[name] < counts[topics.clicks]:
                _widen(admin, name, counts[topics.clicks])
                counts = _await_partitions(admin, {name: counts[topics.clicks]})
        for problem in topic_problems(admin, topics):
            raise NextclickError(problem)
    except KafkaException as error:
        raise_if_refused(error.args[0], "to show our topics")
        raise Unreachable(f"Cannot check the topics: {explain(error)}. Check Kafka's health.") from None
    return {name: counts[name] for name in topics.all}


def partition_counts(admin: AdminClient) -> dict[str, int]:
    found = admin.list_topics(timeout=REQUEST_SECONDS).topics
    return {name: len(topic.partitions) for name, topic in found.items() if topic.error is None}


def replicas_wanted(settings: Settings, brokers: int) -> int:
    return settings.worker.replicas or min(brokers, 3)


def topic_configs(admin: AdminClient, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Of the topics whose settings we may see. A service that only speaks Kafka's protocol omits some."""
    asked = admin.describe_configs(
        [ConfigResource(ResourceType.TOPIC, name) for name in names], request_timeout=REQUEST_SECONDS
    )
    return {
        resource.name: {key: entry.value for key, entry in answer.result().items() if entry.value}
        for resource, answer in asked.items()
        if _code(answer.exception()) not in _NOT_SHOWN
    }


def topic_problems(admin: AdminClient, topics: Topics) -> Iterable[str]:
    """Settings of existing topics that would lose data or stop a partition."""
    for name, config in topic_configs(admin, topics.all).items():
        policy = "compact" if name in topics.compacted else "delete"
        # Whoever reads the recommendations may prefer only each visitor's latest.
        if config.get("cleanup.policy", policy) != policy and name != topics.recommendations:
            yield (
                f"Topic {name} has cleanup.policy={config['cleanup.policy']}, which would lose records. "
                f"Set it to {policy}."
            )
        if int(config.get("max.message.bytes", SMALLEST_LIMIT_BYTES)) < SMALLEST_LIMIT_BYTES:
            yield (
                f"Topic {name} has max.message.bytes={config['max.message.bytes']}, too small for our "
                f"records. Set it to {SMALLEST_LIMIT_BYTES} or more."
            )


# We may lack the right to see a topic's settings, and a broker may not have heard of a new one yet.
_NOT_SHOWN = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNSUPPORTED_FEATURE,
)
_NO_ANSWER = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError.REQUEST_TIMED_OUT)


def _wanted(settings: Settings, partitions: int) -> list[TopicSpec]:
    topics, retention = Topics(settings.prefix), str(settings.worker.retention_days * DAY_MS)
    # Only closed segments expire, so a quiet topic must roll them too.
    expiring = {"cleanup.policy": "delete", "retention.ms": retention, "segment.ms": str(DAY_MS)}
    # A tombstone must outlive every snapshot that still holds its row.
    compacted = {"cleanup.policy": "compact", "delete.retention.ms": retention, "segment.ms": str(DAY_MS)}
    return [
        *(TopicSpec(name, partitions, expiring) for name in topics.partitioned),
        TopicSpec(topics.rejects, 1, expiring),
        # The rules' history lasts as long as the clicks, so that the two can be replayed together.
        TopicSpec(topics.rules, 1, {**compacted, "min.compaction.lag.ms": retention}),
        *(TopicSpec(name, 1, compacted) for name in topics.compacted if name != topics.rules),
    ]


def _create(admin: AdminClient, missing: list[TopicSpec], replicas: int) -> None:
    if replicas >= 3:  # with two, it would stop all writes while one broker restarts
        missing = [topic._replace(config={**topic.config, "min.insync.replicas": "2"}) for topic in missing]
    answers = admin.create_topics(
        [NewTopic(topic.name, topic.partitions, replicas, config=topic.config) for topic in missing],
        request_timeout=REQUEST_SECONDS * 2,
    )
    for topic in missing:
        error = answers[topic.name].exception()
        if isinstance(error, KafkaException) and _code(error) != KafkaError.TOPIC_ALREADY_EXISTS:
            config = ", ".join(f"{key}={value}" for key, value in topic.config.items())
            kind = Unreachable if _code(error) in _NO_ANSWER else NextclickError
            raise kind(
                f"Cannot make the topic {topic.name}: {explain(error).rstrip('.')}. "
                f"Have it made with {topic.partitions} partition(s), {replicas} replica(s) and {config}."
            )


def _widen(admin: AdminClient, name: str, partitions: int) -> None:
    answers = admin.create_partitions([NewPartitions(name, partitions)], request_timeout=REQUEST_SECONDS)
    error = answers[name].exception()
    # INVALID_PARTITIONS: another worker was first.
    if isinstance(error, KafkaException) and _code(error) != KafkaError.INVALID_PARTITIONS:
        raise NextclickError(
            f"Topic {name} needs {partitions} partitions, as the clicks have: {explain(error)}. Add them."
        )


def _await_partitions(admin: AdminClient, least: dict[str, int]) -> dict[str, int]:
    deadline = time.monotonic() + REQUEST_SECONDS * 2
    while True:
        counts = partition_counts(admin)
        late = [name for name, count in least.items() if counts.get(name, 0) < count]
        if not late:
            return counts
        if time.monotonic() > deadline:
            raise NextclickError(f"Kafka does not list the topic {late[0]}. Check our right to describe it.")
        time.sleep(0.05)


def _code(error: BaseException | None) -> int | None:
    return int(error.args[0].code()) if isinstance(error, KafkaException) else None
