"""Kafka's messages as events, and back."""

from datetime import UTC, datetime

import msgspec
from confluent_kafka import Message
from msgspec.structs import replace

from nextclick.events.contract import Event
from nextclick.events.parse import Parsed, Parser
from nextclick.kafka.headers import FORWARDED_HEADERS, is_own
from nextclick.kafka.reader import origin_of
from nextclick.kafka.transactions import Records


def parse_clicks(parser: Parser, messages: list[Message]) -> Parsed:
    values = [message.value() for message in messages]
    return parser.parse_messages(values, lambda at: origin_of(messages[at]), lambda at: is_own(messages[at]))


def forwarded_clicks(topic: str, partition: int, events: list[Event], arrivals: list[float]) -> Records:
    """Copies for another partition. An event with no time keeps that of its first arrival."""
    dated = [
        event if event.timestamp else replace(event, timestamp=datetime.fromtimestamp(arrival, UTC))
        for event, arrival in zip(events, arrivals, strict=True)
    ]
    visitors = [event.visitor_id for event in events]
    return Records(topic, visitors, list(map(msgspec.json.encode, dated)), partition, FORWARDED_HEADERS)
