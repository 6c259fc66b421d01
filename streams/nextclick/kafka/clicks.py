"""Kafka's messages as events, and back."""

from datetime import UTC, datetime

import msgspec
from confluent_kafka import Message
from msgspec.structs import replace

from nextclick.events.contract import Event
from nextclick.events.parse import Parsed, Parser
from nextclick.kafka.headers import FORWARDED_HEADERS, is_own, reply_to, with_reply_to
from nextclick.kafka.reader import arrivals_of, origin_of
from nextclick.kafka.transactions import Records


def parse_clicks(parser: Parser, messages: list[Message]) -> Parsed:
    values = list(map(Message.value, messages))
    return parser.parse_messages(values, lambda at: origin_of(messages[at]), lambda at: is_own(messages[at]))


def is_keyed(message: Message, event: Event) -> bool:
    return message.key() == event.visitor_id.encode()


def forwarded_click(topic: str, partition: int, event: Event, message: Message) -> Records:
    """A copy for another partition. An event with no time keeps that of its first arrival."""
    if not event.timestamp:
        event = replace(event, timestamp=datetime.fromtimestamp(arrivals_of([message])[0], UTC))
    headers = with_reply_to(FORWARDED_HEADERS, reply_to(message))
    return Records(topic, [event.visitor_id], [msgspec.json.encode(event)], partition, headers)
