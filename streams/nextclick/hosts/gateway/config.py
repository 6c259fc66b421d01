"""A gateway's copy of the catalog and the rules, kept current from their topics."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from confluent_kafka import KafkaException
from msgspec.structs import replace

from nextclick.catalog.store import Catalog
from nextclick.changes import Changes, apply_changes
from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Rule, RuleChange
from nextclick.hosts.backend import Unavailable
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.config_reader import UNREADABLE, ConfigReader, decode_rule_change
from nextclick.kafka.reader import arrivals_of, read_range
from nextclick.kafka.topics import Topics
from nextclick.rules import rulebook
from nextclick.settings import Settings

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 3


class GatewayConfig:
    """A `ChangeTarget`, as the engine is. It calls `changed` after each batch of changes."""

    def __init__(self, settings: Settings, changed: Callable[[], None]) -> None:
        self.catalog = Catalog()
        self.rules: dict[str, Rule] = {}
        # By visitor's hash: what they bought or dismissed here, which Redis lacks while the workers are down.
        self.exclusions: OrderedDict[str, list[str]] = OrderedDict()
        self._settings, self._changed = settings, changed
        self._config_reader: ConfigReader | None = None
        self._positions: Offsets = {}
        self._thread = ThreadPoolExecutor(1, "config")
        self._reading = asyncio.Lock()

    def update_catalog(self, rows: Iterable[CatalogRow]) -> None:
        for row in rows:
            self.catalog.put(row)

    def remove_from_catalog(self, item_ids: Iterable[str]) -> None:
        for item_id in item_ids:
            self.catalog.remove(item_id)

    def update_rules(self, changes: Iterable[RuleChange]) -> None:
        self.rules = rulebook.changed(self.rules, changes, find_strategy)

    def erase(self, visitor_hash: str, _at: datetime) -> None:
        self.exclusions.pop(visitor_hash, None)

    async def run(self) -> None:
        while True:
            try:
                async with self._reading:
                    changes = await self._read(ConfigReader.poll)
                    self._apply(changes)
                await asyncio.sleep(0 if changes.rows or changes.removed else _POLL_SECONDS)
            except NextclickError as error:
                log.warning("Cannot follow the catalog and the rules", extra={"cause": str(error)})
                await asyncio.sleep(_RETRY_SECONDS)

    async def catch_up(self) -> None:
        # What was read must be applied, even if the caller has gone.
        await asyncio.shield(self._catch_up())

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)
        if self._config_reader:
            self._config_reader.close()

    async def _catch_up(self) -> None:
        async with self._reading:
            steps = await self._read(ConfigReader.catch_up)
            while changes := await self._read(lambda _: next(steps, None)):
                self._apply(changes)

    async def _read(self, step: Callable[[ConfigReader], Result]) -> Result:
        def reading() -> Result:
            topics = Topics(self._settings.prefix)
            try:
                self._config_reader = self._config_reader or ConfigReader(
                    self._settings, [topics.catalog, topics.rules, topics.erasures], self._positions
                )
                return step(self._config_reader)
            except KafkaException as error:
                if self._config_reader:
                    self._positions = self._config_reader.positions
                    self._config_reader.close()
                self._config_reader = None
                raise Unavailable(
                    f"Cannot read the catalog and the rules from Kafka: {explain(error)}."
                ) from None

        return await asyncio.wrap_future(self._thread.submit(reading))

    def _apply(self, changes: Changes) -> None:
        if changes != Changes():
            apply_changes(self, changes)
            self._changed()


def read_rule_history(settings: Settings) -> list[RuleChange]:
    """All that the topic still holds. A change with no time of its own has its record's."""
    cluster, history = Cluster(settings), []
    places = cluster.places(Topics(settings.prefix).rules)
    messages = read_range(settings, cluster.starts(places), cluster.ends(places))
    for message, arrival in zip(messages, arrivals_of(messages), strict=True):
        with suppress(*UNREADABLE):
            change = decode_rule_change(message)
            history.append(replace(change, at=change.at or datetime.fromtimestamp(arrival, UTC)))
    return history
