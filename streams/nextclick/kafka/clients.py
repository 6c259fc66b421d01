"""How every Kafka client of ours is configured, and first contact with the cluster."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from nextclick.errors import NextclickError
from nextclick.kafka.tokens import token_provider
from nextclick.settings import Settings

Client = TypeVar("Client")

REQUEST_SECONDS = 15.0
GRACE_SECONDS = 1.0
# Below both the broker's default limit and librdkafka's, with room for a key and headers.
MAX_RECORD_BYTES = 900_000

_PRODUCER = {"enable.idempotence": True, "acks": "all", "partitioner": "murmur2_random"}
_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    # Eager rebalances let a worker commit before its generation ends, and the next owner has the model.
    "group.protocol": "classic",
    "partition.assignment.strategy": "roundrobin",
}
RESERVED = frozenset(
    {
        *_PRODUCER,
        *_CONSUMER,
        "auto.commit.enable",
        "bootstrap.servers",
        "delivery.report.only.error",
        "enable.partition.eof",
        "group.id",
        "group.instance.id",
        "metadata.broker.list",
        "request.required.acks",
        "transactional.id",
    }
)
# librdkafka would print a line for each failed attempt; we report errors ourselves.
_DEFAULTS = {
    "log_level": 0,
    "client.id": "nextclick",
    "reconnect.backoff.max.ms": 1000,
    "socket.keepalive.enable": True,
}
_TOKEN_LOGIN = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
_EVENT_HUBS = ".servicebus.windows.net"
# librdkafka pauses for a second after filling its queue, and a new assignment waits for the current fetch.
_LOW_LATENCY = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100, "fetch.error.backoff.ms": 100}


def client_config(settings: Settings, defaults: dict[str, Any] | None = None) -> dict[str, Any]:
    """Our defaults, then the user's `[librdkafka]` options."""
    if not settings.kafka:
        raise NextclickError(
            "No Kafka is set. Set NEXTCLICK_KAFKA to its bootstrap servers, or run `nextclick stack up`."
        )
    for name in sorted(RESERVED & settings.librdkafka.keys()):
        raise NextclickError(
            f"Delivery depends on the librdkafka option {name}. Remove it from the settings."
        )
    login = {}
    if settings.kafka_token:
        login = {**_TOKEN_LOGIN, "oauth_cb": token_provider(settings.kafka_token).token}
    chosen = {**settings.librdkafka, "bootstrap.servers": settings.kafka}
    return {**_DEFAULTS, **login, **(defaults or {}), **chosen}


def make_producer(settings: Settings, fixed: dict[str, Any] | None = None, **defaults: Any) -> Producer:
    """`fixed` options win over the user's; `defaults`, spelled with underscores, yield to them."""
    # Compressing costs less than checksumming and sending the bytes that it saves. Event Hubs has no lz4.
    codec = "none" if _EVENT_HUBS in (settings.kafka or "") else "lz4"
    config = client_config(settings, {"compression.type": codec, **_dotted(defaults)})
    return _make(Producer, {**config, **_PRODUCER, **(fixed or {})})


def make_consumer(
    settings: Settings, group: str, fixed: dict[str, Any] | None = None, **defaults: Any
) -> Consumer:
    """Reads committed data only, and neither commits nor skips a gap by itself."""
    config = client_config(settings, {**_LOW_LATENCY, **_dotted(defaults)})
    return _make(Consumer, {**config, **_CONSUMER, "group.id": group, **(fixed or {})})


def connect(settings: Settings) -> AdminClient:
    """An admin client that has heard from the cluster. A refused connection fails within a second or so."""
    errors: list[KafkaError] = []

    def keep_first(error: KafkaError) -> None:
        if len(errors) < 20:
            errors.append(error)

    admin = _make(AdminClient, {**client_config(settings), "error_cb": keep_first})
    deadline = time.monotonic() + REQUEST_SECONDS / 2
    # Not describe_cluster: librdkafka can abort the process when its answer comes after a stall.
    timeout = 0.5
    while (left := deadline - time.monotonic()) > 0:
        try:
            admin.list_topics(timeout=min(timeout, left))
            return admin
        except KafkaException:
            timeout *= 2
        admin.poll(0.05)
        if any(error.code() == KafkaError._ALL_BROKERS_DOWN for error in errors):
            # Not at once: a name such as localhost may have another address to try.
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
    refused = [error for error in errors if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)]
    if refused:
        raise LoginRefused(
            f"Cannot log in to Kafka at {settings.kafka}: {_cause(refused[0])}. "
            "Check the security, sasl and ssl options under [librdkafka]."
        )
    raise Unreachable(
        f"Cannot reach Kafka at {settings.kafka}: {_cause(errors[0]) if errors else 'no answer'}. "
        "Check NEXTCLICK_KAFKA, or start one with `nextclick stack up`."
    )


class Unreachable(NextclickError):
    """Kafka does not answer. A command gives up; a worker or the agents wait."""


class LoginRefused(Unreachable):
    """Fatal at start-up, where it is likely a wrong setting."""


def explain(error: Exception) -> str:
    cause = error.args[0] if isinstance(error, KafkaException) else error
    return cause.str() if isinstance(cause, KafkaError) else str(cause)


def _cause(error: KafkaError) -> str:
    return " ".join(error.str().partition(" (after ")[0].rpartition("failed: ")[2].split())


def _dotted(options: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("_", "."): value for name, value in options.items()}


def _make(kind: Callable[[dict[str, Any]], Client], config: dict[str, Any]) -> Client:
    try:
        return kind(config)
    except KafkaException as error:
        if "No provider for SASL mechanism GSSAPI" in explain(error):
            raise NextclickError(
                "This build of confluent-kafka has no Kerberos (GSSAPI, the default sasl.mechanism). "
                "Set another sasl.mechanism, or see docs/managed.md."
            ) from None
        raise NextclickError(f"Wrong librdkafka option: {explain(error)}. Correct the settings.") from None
