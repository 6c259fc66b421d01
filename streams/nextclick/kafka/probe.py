"""Trying what workers and agents ask of Kafka at their start, under a name that disturbs none of them."""

import time
from contextlib import closing

from confluent_kafka import KafkaException

from nextclick.kafka.clients import REQUEST_SECONDS, Unreachable, explain, make_consumer
from nextclick.kafka.refusals import raise_if_refused
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Transactions
from nextclick.settings import Settings


def probe_transactions(settings: Settings) -> None:
    try:
        Transactions(settings, f"{settings.prefix}.status")
    except KafkaException as error:
        raise Unreachable(f"Cannot begin a transaction: {explain(error)}.") from None


def probe_group(settings: Settings, session_ms: int) -> None:
    name, deadline, assigned = f"{settings.prefix}.status", time.monotonic() + REQUEST_SECONDS, []
    with closing(
        make_consumer(settings, name, session_timeout_ms=session_ms, heartbeat_interval_ms=500)
    ) as consumer:

        def on_assign(*_: object) -> None:
            assigned.append(True)
            consumer.assign([])

        consumer.subscribe([Topics(settings.prefix).clicks], on_assign=on_assign)
        cause = "no answer. Is the broker's offsets.topic.replication.factor more than there are brokers?"
        while not assigned:
            if (message := consumer.poll(0.05)) is not None and (error := message.error()):
                raise_if_refused(error, "our consumer")
                cause = error.str()
            if time.monotonic() > deadline:
                raise Unreachable(f"Cannot join a consumer group: {cause}")
