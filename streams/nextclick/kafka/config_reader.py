"""Reading the compacted topics: catalog, rules, erasures and control."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime

import msgspec
from confluent_kafka import Message

from nextclick.catalog.rows import parse_row
from nextclick.changes import Changes, Erasure
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import RuleChange
from nextclick.kafka.cluster import Cluster, Offsets, Place
from nextclick.kafka.control import ControlState, decode_control
from nextclick.kafka.reader import Reader, origin_of
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)

UNREADABLE = (NextclickError, msgspec.DecodeError, UnicodeError, RecursionError)


class ConfigReader:
    """Reads `topics`, or all the compacted ones, from `positions` or from their start.

    Iterate `catch_up()` once, then call `poll()` for as long as changes matter. Both block, and may raise
    `KafkaException`. A record that cannot be read is logged and skipped.
    """

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[str] = (),
        positions: Mapping[Place, int] | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        self.control = ControlState()
        self._topics = Topics(settings.prefix)
        self._cluster = cluster or Cluster(settings)
        starts = self._cluster.starts(self._cluster.places(*(topics or self._topics.compacted)))
        starts = {at: max(start, (positions or {}).get(at, 0)) for at, start in starts.items()}
        self._reader = Reader(settings, starts)

    @property
    def positions(self) -> Offsets:
        """Where to go on from. Control messages are few and in no snapshot, so they are read whole."""
        return {at: offset for at, offset in self._reader.positions.items() if at[0] != self._topics.control}

    def catch_up(self) -> Iterator[Changes]:
        return map(self._decode, self._reader.read_to(self._cluster.ends(self._reader.positions)))

    def poll(self, timeout: float = 0) -> Changes:
        return self._decode(self._reader.read(timeout))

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
                    row = None if value is None else parse_row(value)
                    rows[row.item_id if row else (message.key() or b"").decode()] = row
                elif topic == topics.erasures and value is not None:
                    changes.erasures.append(msgspec.json.decode(value, type=Erasure))
                elif value is not None:
                    self.control.add(decode_control(value))
            except UNREADABLE as error:
                log.warning("Skipped a record", extra={"origin": origin_of(message), "cause": str(error)})
        changes.rows = [row for row in rows.values() if row]
        changes.removed = [item_id for item_id, row in rows.items() if not row]
        return changes


def decode_rule_change(message: Message) -> RuleChange:
    if (value := message.value()) is None:
        return RuleChange((message.key() or b"").decode())
    return msgspec.json.decode(value, type=RuleChange)


def read_control(settings: Settings, cluster: Cluster) -> ControlState:
    with closing(ConfigReader(settings, [Topics(settings.prefix).control], cluster=cluster)) as reader:
        list(reader.catch_up())
    return reader.control


def read_erasures(settings: Settings, cluster: Cluster) -> dict[str, datetime]:
    """When each visitor was last erased, by their hash."""
    with closing(ConfigReader(settings, [Topics(settings.prefix).erasures], cluster=cluster)) as reader:
        return {each.visitor_hash: each.at for changes in reader.catch_up() for each in changes.erasures}
