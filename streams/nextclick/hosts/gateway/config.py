"""A gateway's copy of the catalog, the rules and the documents, kept current from their topics."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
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
from nextclick.hosts.backend import Unavailable, parts
from nextclick.hosts.gateway.exclusions import RecentExclusions
from nextclick.kafka.clients import Unreachable, explain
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
_ROWS_AT_ONCE = 500  # requests wait while they are applied


class GatewayConfig:
    """A `ChangeTarget`, as the engine is. It calls `changed` after each batch of changes."""

    def __init__(self, settings: Settings, changed: Callable[[], None]) -> None:
        self.catalog = Catalog()
        self.rules: dict[str, Rule] = {}
        self.documents: dict[str, str] = {}
        self.exclusions = RecentExclusions()
        self._changed = changed
        self._topics = topics = Topics(settings.prefix)
        # Apart, so that a rule or a revoked key never waits behind a large catalog.
        self._catalog = _TopicFeed(settings, [topics.catalog], self._apply, self._start_over)
        self._others = _TopicFeed(
            settings, [topics.rules, topics.erasures, topics.control], self._apply_others, self._start_over
        )

    def update_catalog(self, rows: Iterable[CatalogRow]) -> None:
        for row in rows:
            self.catalog.put(row)

    def remove_from_catalog(self, item_ids: Iterable[str]) -> None:
        for item_id in item_ids:
            self.catalog.remove(item_id)

    def update_rules(self, changes: Iterable[RuleChange]) -> None:
        self.rules = rulebook.changed(self.rules, changes, find_strategy)

    def erase(self, visitor_hash: str, _at: datetime) -> None:
        self.exclusions.erase(visitor_hash)

    async def run(self) -> None:
        await asyncio.gather(self._catalog.run(), self._others.run())

    async def catch_up(self, *, catalog: bool) -> None:
        feeds = [self._others, self._catalog] if catalog else [self._others]
        # What was read must be applied, even if the caller has gone.
        await asyncio.shield(asyncio.gather(*(feed.catch_up() for feed in feeds)))

    async def close(self) -> None:
        await asyncio.gather(self._catalog.close(), self._others.close())

    def _start_over(self, topic: str) -> None:
        log.warning("A topic was made again, and is read from its start", extra={"topic": topic})
        if topic == self._topics.catalog:
            self.catalog = Catalog()
        elif topic == self._topics.rules:
            self.rules = {}
        self._changed()

    async def _apply(self, changes: Changes) -> None:
        if changes != Changes():
            for rows in parts(changes.rows, _ROWS_AT_ONCE):
                self.update_catalog(rows)
                await asyncio.sleep(0)
            apply_changes(self, replace(changes, rows=[]))
            self._changed()

    async def _apply_others(self, changes: Changes) -> None:
        if (documents := self._others.documents()) is not None:
            self.documents = documents
        await self._apply(changes)


class _TopicFeed:
    """Reads some compacted topics in a thread, and hands their changes to `apply` in order.

    It first tells `start_over` of a topic that was made again.
    """

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[str],
        apply: Callable[[Changes], Awaitable[None]],
        start_over: Callable[[str], None],
    ) -> None:
        self._settings, self._topics, self._apply, self._start_over = settings, topics, apply, start_over
        self._topic_ids: Mapping[str, str] = {}
        self._replaced: list[str] = []
        self._config_reader: ConfigReader | None = None
        self._positions: Offsets = {}
        self._has_caught_up = False
        self._thread = ThreadPoolExecutor(1, "config")
        self._reading = asyncio.Lock()

    def documents(self) -> dict[str, str] | None:
        """None while a new reader goes through them again, or a revoked key would work for a moment."""
        reader = self._config_reader
        return dict(reader.control.documents) if reader and self._has_caught_up else None

    async def run(self) -> None:
        while True:
            try:
                if not self._has_caught_up:
                    await self.catch_up()
                async with self._reading:
                    began = time.monotonic()
                    changes = await self._read(lambda reader: reader.poll(0, _ROWS_AT_ONCE))
                    await self._apply(changes)
                # Requests crawl while that thread competes for the interpreter, so it rests in turns.
                spent = min(time.monotonic() - began, _POLL_SECONDS)
                await asyncio.sleep(spent if changes != Changes() else _POLL_SECONDS)
            except NextclickError as error:
                log.warning("Cannot follow the catalog and the rules", extra={"cause": str(error)})
                await asyncio.sleep(_RETRY_SECONDS)

    async def catch_up(self) -> None:
        began = time.monotonic()
        try:
            await self._read_to_end()
        except Unavailable:
            # A quick refusal, as after a change of leader, is often gone for a new reader.
            if time.monotonic() - began > 1:
                raise
            await self._read_to_end()

    async def _read_to_end(self) -> None:
        async with self._reading:
            steps = await self._read(ConfigReader.catch_up)
            while changes := await self._read(lambda _: next(steps, None)):
                await self._apply(changes)
            self._has_caught_up = True
            await self._apply(Changes())

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)
        if self._config_reader:
            self._config_reader.close()

    async def _read(self, step: Callable[[ConfigReader], Result]) -> Result:
        def reading() -> Result:
            try:
                if self._config_reader is None:
                    self._config_reader = reader = ConfigReader(
                        self._settings, self._topics, self._positions, topic_ids=self._topic_ids
                    )
                    self._topic_ids = reader.topic_ids
                    self._replaced += reader.replaced
                return step(self._config_reader)
            except (KafkaException, Unreachable) as error:
                if self._config_reader:
                    self._positions = self._config_reader.positions
                    self._config_reader.close()
                self._config_reader, self._has_caught_up = None, False
                raise Unavailable(
                    f"Cannot read the catalog and the rules from Kafka: {explain(error).removesuffix('.')}."
                ) from None

        result = await asyncio.wrap_future(self._thread.submit(reading))
        while self._replaced:
            self._start_over(self._replaced.pop())
        return result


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
