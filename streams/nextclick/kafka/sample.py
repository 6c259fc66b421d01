"""The last messages of a topic, for a dry run. It joins no group and commits nothing."""

from confluent_kafka import KafkaException, Message

from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Reject
from nextclick.events.parse import Parser
from nextclick.kafka.clicks import parse_clicks
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.reader import read_range
from nextclick.settings import Settings

MESSAGES_PER_PARTITION = 1_000


def latest_events(settings: Settings, topic: str) -> tuple[list[Event], list[Reject]]:
    events, _, rejects = parse_clicks(Parser(settings.input), _latest(settings, topic))
    return events, rejects


def _latest(settings: Settings, topic: str) -> list[Message]:
    try:
        cluster = Cluster(settings)
        if not (places := cluster.places(topic)):
            raise NextclickError(f"Kafka has no topic {topic}. Check its name.")
        first, ends = cluster.starts(places), cluster.stable_ends(places)
        starts = {place: max(first[place], end - MESSAGES_PER_PARTITION) for place, end in ends.items()}
        return read_range(settings, starts, ends)
    except KafkaException as error:
        raise NextclickError(f"Cannot read {topic}: {explain(error)}. Check its permissions.") from None
