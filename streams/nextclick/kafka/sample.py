"""A look at the end of a topic, for a dry run. It joins no group and commits nothing."""

import time
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from nextclick.errors import NextclickError
from nextclick.kafka.clients import REQUEST_SECONDS, connect, explain, make_consumer
from nextclick.settings import Settings

MESSAGES_PER_PARTITION = 1_000


def latest_messages(settings: Settings, topic: str) -> list[tuple[str, bytes | None]]:
    """Each message's origin and value."""
    partitions = connect(settings).list_topics(timeout=REQUEST_SECONDS).topics.get(topic)
    if partitions is None:
        raise NextclickError(f"Kafka has no topic {topic}. Check its name.")
    options = {"enable.partition.eof": True, "auto.offset.reset": "earliest"}
    with closing(make_consumer(settings, f"{settings.prefix}.dry-run", options)) as consumer:
        try:
            spans = {
                number: consumer.get_watermark_offsets(TopicPartition(topic, number), REQUEST_SECONDS)
                for number in partitions.partitions
            }
        except KafkaException as error:
            raise NextclickError(f"Cannot read {topic}: {explain(error)}. Check its permissions.") from None
        ends = {number: high for number, (low, high) in spans.items() if high > low}
        consumer.assign(
            [
                TopicPartition(topic, n, max(spans[n][0], end - MESSAGES_PER_PARTITION))
                for n, end in ends.items()
            ]
        )
        found = []
        deadline = time.monotonic() + REQUEST_SECONDS
        while ends and time.monotonic() < deadline:
            if (message := consumer.poll(0.2)) is None:
                continue
            number, offset, problem = message.partition() or 0, message.offset() or 0, message.error()
            if problem and problem.code() != KafkaError._PARTITION_EOF:
                raise NextclickError(f"Cannot read {topic}: {problem.str()}. Check its permissions.")
            if problem or offset >= ends.get(number, 0):
                ends.pop(number, None)
            else:
                found.append((f"{topic}:{number}:{offset}", message.value()))
    return found
