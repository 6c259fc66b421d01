"""Reading the compacted topics: catalog, rules, erasures and control."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime

import msgspec
from confluent_kafka import Message

from nextclick.catalog.rows import parse_row, unflatten
from nextclick.changes import Changes, Erasure
from nextclick.errors import NextclickError
from nextclick.events import limits, values
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import RuleChange
from nextclick.kafka.cluster import Cluster, Offsets, Place
from nextclick.kafka.control import MESSAGE_BYTES, ControlState, decode_control
from nextclick.kafka.headers import is_own
from nextclick.kafka.reader import Reader, origin_of
from nextclick.kafka.topics import Topics
from nextclick.kafka.watch import TopicWatch
from nextclick.settings import Settings

log = logging.getLogger(__name__)

UNREADABLE = (NextclickError, msgspec.DecodeError, values.Invalid, ValueError, OverflowError, RecursionError)


class ConfigReader:
    """Reads `topics`, or all the compacted ones, from `positions` or from their start.

    Iterate `catch_up()` once, then call `poll()` for as long as changes matter. Both block, and may raise
    `KafkaException`, also when a topic is made again. A record that cannot be read is logged and skipped.

    `topic_ids` are those of the reader that gave `positions`. `replaced` lists the topics where a position
    no longer holds: they are read from their start, and may lack what the earlier reader gave.
    """

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[str] = (),
        positions: Mapping[Place, int] | None = None,
        cluster: Cluster | None = None,
        topic_ids: Mapping[str, str] | None = None,
    ) -> None:
        self.control = ControlState()
        self._topics = Topics(settings.prefix)
        self._cluster = cluster or Cluster(settings)
        self._watch = TopicWatch(self._cluster, topics or self._topics.compacted)
        self.topic_ids = self._watch.ids
        places, positions = self._cluster.places(*self.topic_ids), positions or {}
        starts, ends = self._cluster.starts(places), self._cluster.ends(places)
        changed = {topic for topic, known in (topic_ids or {}).items() if known != self.topic_ids.get(topic)}
        self.replaced = sorted(
            {at[0] for at in places if positions.get(at) and (at[0] in changed or positions[at] > ends[at])}
        )
        starts |= {at: max(starts[at], positions.get(at, 0)) for at in places if at[0] not in self.replaced}
        # The queue is short so that a rule or an erasure does not wait behind a whole catalog.
        self._reader = Reader(settings, starts, queued_min_messages=4000, max_partition_fetch_bytes=262_144)

    @property
    def positions(self) -> Offsets:
        """Where to go on from. Control messages are few and in no snapshot, so they are read whole."""
        return {at: offset for at, offset in self._reader.positions.items() if at[0] != self._topics.control}

    def catch_up(self) -> Iterator[Changes]:
        return map(self._decode, self._reader.read_to(self._cluster.ends(self._reader.positions)))

    def poll(self, timeout: float = 0, most_records: int | None = None) -> Changes:
        self._watch.check()
        return self._decode(self._reader.read(timeout, most_records))

    def close(self) -> None:
        self._reader.close()

    def _decode(self, messages: list[Message]) -> Changes:
        changes, topics = Changes(), self._topics
        rows: dict[str, CatalogRow | None] = {}  # each item's latest, or None where it was removed
        for message in messages:
            topic, value = message.topic(), message.value()
            try:
                if topic == topics.rules:
                    changes.rules.append(decode_rule_change(message))
                elif topic == topics.catalog:
                    row = None if value is None else unflatten(value) if is_own(message) else parse_row(value)
                    rows[row.item_id if row else _id_in_key(message)] = row
                elif topic == topics.erasures and value is not None:
                    changes.erasures.append(msgspec.json.decode(value, type=Erasure))
                elif value is not None:
                    values.check_count("bytes", len(value), MESSAGE_BYTES)
                    self.control.add(decode_control(value))
            except Exception as error:  # whatever it is, it would come again at every start
                log.warning("Skipped a record", extra={"origin": origin_of(message), "cause": str(error)})
        changes.rows = [row for row in rows.values() if row]
        changes.removed = [item_id for item_id, row in rows.items() if not row]
        return changes


def decode_rule_change(message: Message) -> RuleChange:
    if (value := message.value()) is None:
        return RuleChange(_id_in_key(message))
    return msgspec.json.decode(value, type=RuleChange)


def _id_in_key(message: Message) -> str:
    if not (found := values.text("the key", (message.key() or b"").decode(), limits.ID_LENGTH)):
        raise values.Invalid("the key is blank")
    return found


def read_control(settings: Settings, cluster: Cluster) -> ControlState:
    with closing(ConfigReader(settings, [Topics(settings.prefix).control], cluster=cluster)) as reader:
        list(reader.catch_up())
    return reader.control


def read_erasures(settings: Settings, cluster: Cluster, since_ms: int = 0) -> dict[str, datetime]:
    """When each visitor was last erased, by their hash."""
    topic = Topics(settings.prefix).erasures
    starts = cluster.offsets_at(cluster.places(topic), since_ms) if since_ms else None
    with closing(ConfigReader(settings, [topic], starts, cluster)) as reader:
        return {each.visitor_hash: each.at for changes in reader.catch_up() for each in changes.erasures}
