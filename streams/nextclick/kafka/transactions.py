"""Writing records and input offsets as one transaction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from nextclick.kafka.clients import REQUEST_SECONDS, make_producer
from nextclick.kafka.headers import Headers
from nextclick.kafka.refusals import raise_if_refused
from nextclick.settings import Settings

ANY_PARTITION = -1


class Records(NamedTuple):
    topic: str
    keys: Sequence[str | None]
    values: Sequence[bytes]
    partition: int = ANY_PARTITION
    headers: Headers | None = None


class Transactions:
    """Creating one aborts any open transaction of an earlier producer with that name, and fences it.

    After a `KafkaException` nobody knows whether it was committed: start again from committed offsets.
    """

    def __init__(self, settings: Settings, name: str) -> None:
        self._producer = make_producer(
            settings,
            {"transactional.id": name, "delivery.report.only.error": True},
            transaction_timeout_ms=10_000,
            # Committing sends everything at once anyway.
            linger_ms=50,
            queue_buffering_max_messages=0,
            retry_backoff_ms=10,
        )
        try:
            # Else librdkafka looks for the coordinator before it is connected, and pauses for half a second.
            self._producer.list_topics(f"{settings.prefix}.recommendations", timeout=REQUEST_SECONDS)
            self._producer.init_transactions(REQUEST_SECONDS * 2)
        except KafkaException as error:
            raise_if_refused(error.args[0], "our transactions")
            if error.args[0].code() == KafkaError._TIMED_OUT:
                hint = (
                    "the cluster needs as many live brokers as its transaction.state.log.replication.factor"
                )
                raise KafkaException(
                    KafkaError(KafkaError._TIMED_OUT, f"{error.args[0].str()} ({hint})")
                ) from None
            raise

    def commit(self, outputs: Sequence[Records], offsets: list[TopicPartition], group: Any) -> None:
        """`group` is the consumer's group metadata. With it, Kafka refuses a former owner's offsets."""
        assert offsets, "a transaction with no offsets fences nobody"
        producer, produce = self._producer, self._producer.produce
        try:
            producer.begin_transaction()
            for records in outputs:
                topic, partition, headers = records.topic, records.partition, records.headers
                for key, value in zip(records.keys, records.values, strict=True):
                    if headers:
                        produce(topic, value, key, partition, headers=headers)
                    else:  # a keyword would cost half as much again
                        produce(topic, value, key, partition)
            producer.send_offsets_to_transaction(offsets, group, REQUEST_SECONDS)
            producer.commit_transaction(REQUEST_SECONDS)
        except KafkaException as error:
            self._abort()
            raise_if_refused(error.args[0], "our transactions")
            raise

    def _abort(self) -> None:
        try:
            self._producer.abort_transaction(2)
        except KafkaException:
            # The partitions' next owner ends it, or else the broker's timeout.
            self._producer.purge(blocking=False)
