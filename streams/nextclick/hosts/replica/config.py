"""Keeping a replica's engine current with the catalog, the rules and the erasures."""

import time
from collections.abc import Iterator

from nextclick.changes import Changes, Erasure, apply_changes
from nextclick.engine.engine import Engine
from nextclick.events.rules import RuleChange
from nextclick.kafka.config_reader import ConfigReader
from nextclick.kafka.topics import Topics

SLICE_RECORDS = 64


class ConfigFollower:
    """A worker takes `erased`, `devices` and `refusal` from it. They are kept only if `keeps_results`."""

    def __init__(self, engine: Engine, reader: ConfigReader, topics: Topics, *, keeps_results: bool) -> None:
        self.reader = reader
        self.erased: list[Erasure] = []
        self.devices: list[Erasure] = []
        self.refusal: str | None = None
        self._engine = engine
        self._keeps_results = keeps_results
        # What came from a topic that was made again. It goes, unless the new topic has it too.
        self._stale_items = set(engine.catalog) if topics.catalog in reader.replaced else set()
        self._stale_rules = set(engine.rules) if topics.rules in reader.replaced else set()

    def catch_up(self) -> Iterator[None]:
        for changes in self.reader.catch_up():
            self._stale_items.difference_update(row.item_id for row in changes.rows)
            self._stale_rules.difference_update(change.id for change in changes.rules)
            self._apply(changes)
            yield
        rules = [RuleChange(rule_id) for rule_id in sorted(self._stale_rules)]
        self._apply(Changes(removed=sorted(self._stale_items), rules=rules))
        self._stale_items, self._stale_rules = set(), set()

    def poll(self, seconds: float) -> bool:
        """Applies changes for about that long, and tells whether more may be waiting."""
        deadline = time.monotonic() + seconds
        self.reader.control.documents.clear()  # only gateways need them
        while (changes := self.reader.poll(0, SLICE_RECORDS)) != Changes():
            self._apply(changes)
            if time.monotonic() >= deadline:
                return True
        return False

    def _apply(self, changes: Changes) -> None:
        applied = apply_changes(self._engine, changes)
        if self._keeps_results:
            self.erased += changes.erasures + applied.devices
            self.devices += applied.devices
            self.refusal = applied.refusal or self.refusal
