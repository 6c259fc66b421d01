"""Following the compacted topics: catalog, rules, erasures and control."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

import msgspec
from confluent_kafka import Message

from nextclick.catalog.rows import parse_row
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import RuleChange
from nextclick.kafka.cluster import Cluster, Offsets, Place
from nextclick.kafka.control import ControlState, decode_note
from nextclick.kafka.reader import Reader, origin_of
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)


class Erasure(msgspec.Struct):
    visitor_hash: str
    at: Annotated[datetime, msgspec.Meta(tz=True)]


@dataclass
class Changes:
    """`catalog` maps an item to its latest row, or to None where it was removed."""

    catalog: dict[str, CatalogRow | None] = field(default_factory=dict)
    rules: list[RuleChange] = field(default_factory=list)
    erasures: list[Erasure] = field(default_factory=list)


class ConfigReader:
    """Reads `topics`, or all the compacted ones, from `positions` or from their start.

    Iterate `catch_up()` once, then call `poll()` for as long as changes matter. Both block, and may raise
    `KafkaException`. A record that cannot be read is logged and passed over.
    """

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[str] = (),
        positions: Mapping[Place, int] | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        self.notes = ControlState()
        self._topics = Topics(settings.prefix)
        self._cluster = cluster or Cluster(settings)
        starts = self._cluster.starts(self._cluster.places(*(topics or self._topics.compacted)))
        self._reader = Reader(settings)
        self._reader.add({at: max(start, (positions or {}).get(at, 0)) for at, start in starts.items()})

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
        changes = Changes()
        for message in messages:
            try:
                self._add(changes, message.topic(), message.key() or b"", message.value())
            except (NextclickError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
                log.warning("Passed over a record", extra={"origin": origin_of(message), "cause": str(error)})
        return changes

    def _add(self, changes: Changes, topic: str | None, key: bytes, value: bytes | None) -> None:
        if value is None:
            if topic == self._topics.catalog:
                changes.catalog[key.decode()] = None
            elif topic == self._topics.rules:
                changes.rules.append(RuleChange(key.decode()))
        elif topic == self._topics.catalog:
            row = parse_row(value)
            changes.catalog[row.item_id] = row
        elif topic == self._topics.rules:
            changes.rules.append(msgspec.json.decode(value, type=RuleChange))
        elif topic == self._topics.erasures:
            changes.erasures.append(msgspec.json.decode(value, type=Erasure))
        elif topic == self._topics.control:
            self.notes.add(decode_note(value))


def read_notes(settings: Settings, cluster: Cluster) -> ControlState:
    follower = ConfigReader(settings, [Topics(settings.prefix).control], cluster=cluster)
    try:
        list(follower.catch_up())
    finally:
        follower.close()
    return follower.notes
