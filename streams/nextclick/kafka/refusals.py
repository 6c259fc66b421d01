"""What a broker refuses however often it is asked, and what the operator can do about it."""

from confluent_kafka import KafkaError

from nextclick.errors import NextclickError

_RIGHTS = "Grant the rights in docs/kafka.md"
_CODEC = "Set compression.type under [librdkafka] to gzip or none"
_ADVICE = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _RIGHTS,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _RIGHTS,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _RIGHTS,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _RIGHTS,
    KafkaError.INVALID_SESSION_TIMEOUT: (
        "Set session.timeout.ms under [librdkafka] between the broker's group.min.session.timeout.ms and "
        "group.max.session.timeout.ms"
    ),
    KafkaError.INVALID_TRANSACTION_TIMEOUT: (
        "Set transaction.timeout.ms under [librdkafka] to the broker's transaction.max.timeout.ms or less"
    ),
    KafkaError.GROUP_MAX_SIZE_REACHED: "Run fewer workers, or raise the broker's group.max.size",
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "Another program uses our consumer group: stop it",
    KafkaError.INVALID_GROUP_ID: "Choose another prefix",
    KafkaError.MSG_SIZE_TOO_LARGE: "Set max.message.bytes of our topics to 1000000 or more",
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE: _CODEC,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT: _CODEC,
    KafkaError._UNSUPPORTED_FEATURE: "See what nextclick needs of a service in docs/managed.md",
}


def raise_if_refused(error: KafkaError, what: str) -> None:
    if advice := _ADVICE.get(error.code()):
        raise NextclickError(f"Kafka refuses {what}: {error.str().rstrip('.')}. {advice}.") from None
