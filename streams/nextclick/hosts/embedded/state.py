"""The journal's entries, and the state that applying them in order leads to."""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime
from typing import BinaryIO

import msgspec
from msgspec import Struct

from nextclick.changes import Changes, Erasure, apply_changes
from nextclick.engine.engine import Engine
from nextclick.engine.output import Output
from nextclick.engine.snapshot.embedded import stored_snapshot
from nextclick.engine.snapshot.reader import SnapshotReader
from nextclick.events.contract import CatalogRow, Event, Session, visitor_hash
from nextclick.events.counting import items_of
from nextclick.events.rules import RuleChange
from nextclick.hosts.backend import Stored
from nextclick.hosts.embedded.journal import Journal
from nextclick.settings import Settings

log = logging.getLogger(__name__)

_MAX_LIST_BYTES = 64_000_000

_encode = msgspec.msgpack.Encoder().encode
_decode_stored = msgspec.msgpack.Decoder(Stored).decode


class _Entry(Struct, tag=True, array_like=True):
    """Stored under its class name, so a renamed class must keep its tag."""


class Events(_Entry):
    events: list[Event]
    arrivals: list[float]


class Tick(_Entry):
    idle_seconds: float


class CatalogChange(_Entry):
    rows: list[CatalogRow]
    removed: list[str]


class RuleChanges(_Entry):
    changes: list[RuleChange]


class ErasureEntry(_Entry, tag="Erasure"):
    visitor_hash: str
    at: datetime


class DocumentEntry(_Entry, tag="Document"):
    name: str
    value: str | None


Entry = Events | Tick | CatalogChange | RuleChanges | ErasureEntry | DocumentEntry
_decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode


class _EmbeddedSection(Struct):
    """The host's own section of a snapshot."""

    latest: dict[str, tuple[float, bytes]] = {}
    rule_history: list[RuleChange] = []
    documents: dict[str, str] = {}


class EmbeddedState:
    """Starts from the file's snapshot and journal.

    `closed` and `erasures` gather what the SQL store must get before the journal may forget it.
    """

    def __init__(self, settings: Settings, journal: Journal) -> None:
        with stored_snapshot(journal.path) as file:
            reader = SnapshotReader(file) if file.peek() else None
            section = reader.record("embedded", _EmbeddedSection) if reader else _EmbeddedSection()
            self.engine = Engine.restore(reader, settings.engine) if reader else Engine(settings.engine)
        self.rule_history, self.documents = section.rule_history, section.documents
        self.closed: list[Session] = []
        self.erasures: list[Erasure] = []
        # By visitor's hash, the oldest first: when each one's latest list was made, and that list packed.
        self._latest = OrderedDict(section.latest)
        self._latest_bytes = sum(len(packed) for _, packed in self._latest.values())
        self.bytes_to_replay = 0
        for entries in journal.entries():
            self.bytes_to_replay += len(entries)
            for entry in _decode_entries(entries):
                try:
                    self.apply(entry)
                except Exception as error:  # it failed when first applied too, and must not block a start
                    log.warning("Skipped an entry of the journal", extra={"cause": repr(error)})

    def save(self, file: BinaryIO) -> None:
        section = _EmbeddedSection(dict(self._latest), self.rule_history, self.documents)
        self.engine.snapshot(file, {"embedded": section})
        file.flush()

    def apply(self, entry: Entry) -> Output:
        engine, output = self.engine, Output()
        match entry:
            case Events(events, arrivals):
                output = engine.process(events, arrivals=arrivals)
                self._remember(output, arrivals[-1])
            case Tick(idle_seconds):
                output = engine.tick(idle_seconds)
            case CatalogChange(rows, removed):
                apply_changes(engine, Changes(rows, removed))
            case RuleChanges(changes):
                apply_changes(engine, Changes(rules=changes))
                self.rule_history += changes
            case ErasureEntry(visitor, at):
                for each in (visitor, *engine.erase(visitor, at)):  # a user's devices too
                    self._forget(each)
                    self.erasures.append(Erasure(each, at))
            case DocumentEntry(name, str(value)):
                self.documents[name] = value
            case DocumentEntry(name):
                self.documents.pop(name, None)
        self.closed += output.sessions
        return output

    def stored(self, visitor_id: str) -> Stored:
        found = self._latest.get(visitor_hash(visitor_id))
        stored = _decode_stored(found[1]) if found else Stored()
        stored.excluded = self.engine.excluded(visitor_id)
        stored.profile = self.engine.profile(visitor_id)
        return stored

    def expire(self, lists_before: float, rules_before: datetime) -> None:
        """Of old rule changes it keeps those that were still in force, for a replay to start from."""
        while self._latest and self._latest[oldest := next(iter(self._latest))][0] < lists_before:
            self._forget(oldest)
        old = [change for change in self.rule_history if change.at and change.at < rules_before]
        standing = {change.id: change for change in old}
        self.rule_history[: len(old)] = [each for each in old if each.rule and standing[each.id] is each]

    def _remember(self, output: Output, now: float) -> None:
        answers = zip(output.owners, output.answered, output.recommendations, strict=True)
        last = {owner.key: (event, made) for owner, event, made in answers if owner.key}
        for visitor, (event, made) in last.items():
            self._forget(visitor)
            packed = _encode(Stored(made, self._in_view(event), event.options))
            self._latest[visitor] = now, packed
            self._latest_bytes += len(packed)
        while self._latest_bytes > _MAX_LIST_BYTES:
            self._forget(next(iter(self._latest)))

    def _in_view(self, event: Event) -> Sequence[str]:
        return items_of(event) or tuple(filter(None, [self.engine.last_item(event.visitor_id)]))

    def _forget(self, visitor: str) -> None:
        if found := self._latest.pop(visitor, None):
            self._latest_bytes -= len(found[1])
