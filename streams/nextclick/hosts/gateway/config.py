"""A gateway's copy of the catalog and the rules, kept current from their topics."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from confluent_kafka import KafkaException
from msgspec.structs import replace

from nextclick.catalog.store import Catalog
from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events.rules import Rule, RuleChange
from nextclick.hosts.backend import Unavailable
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.config_reader import Changes, ConfigReader
from nextclick.kafka.reader import Reader, arrivals_of
from nextclick.kafka.topics import Topics
from nextclick.rules import rulebook
from nextclick.settings import Settings

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 3

_pack = msgspec.msgpack.Encoder().encode


class GatewayConfig:
    """After each change it calls `changed`, with the hashes of any visitors who were erased."""

    def __init__(self, settings: Settings, changed: Callable[[Sequence[str]], None]) -> None:
        self.catalog = Catalog()
        self.rules: dict[str, Rule] = {}
        self._settings, self._changed = settings, changed
        self._follower: ConfigReader | None = None
        self._positions: Offsets = {}
        self._thread = ThreadPoolExecutor(1, "following")
        self._reading = asyncio.Lock()

    async def run(self) -> None:
        while True:
            try:
                async with self._reading:
                    changes = await self._read(ConfigReader.poll)
                    self._apply(changes)
                await asyncio.sleep(0 if changes.catalog else _POLL_SECONDS)
            except NextclickError as error:
                log.warning("Cannot follow the catalog and the rules", extra={"cause": str(error)})
                await asyncio.sleep(_RETRY_SECONDS)

    async def catch_up(self) -> None:
        # What was read must be applied, even if the caller has gone.
        await asyncio.shield(self._catch_up())

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)
        if self._follower:
            self._follower.close()

    async def _catch_up(self) -> None:
        async with self._reading:
            steps = await self._read(ConfigReader.catch_up)
            while changes := await self._read(lambda _: next(steps, None)):
                self._apply(changes)

    async def _read(self, step: Callable[[ConfigReader], Result]) -> Result:
        def reading() -> Result:
            topics = Topics(self._settings.prefix)
            try:
                self._follower = self._follower or ConfigReader(
                    self._settings, [topics.catalog, topics.rules, topics.erasures], self._positions
                )
                return step(self._follower)
            except KafkaException as error:
                if self._follower:
                    self._positions = self._follower.positions
                    self._follower.close()
                self._follower = None
                raise Unavailable(
                    f"Cannot read the catalog and the rules from Kafka: {explain(error)}."
                ) from None

        return await asyncio.wrap_future(self._thread.submit(reading))

    def _apply(self, changes: Changes) -> None:
        packed, removed = self.catalog.packed, self.catalog.removed
        for item_id, row in changes.catalog.items():
            if row:
                packed[item_id] = _pack(row)
                removed.discard(item_id)
            else:
                packed.pop(item_id, None)
                removed.add(item_id)
        if changes.rules:
            self._apply_rules(changes.rules)
        if changes.catalog or changes.rules or changes.erasures:
            self._changed([erasure.visitor_hash for erasure in changes.erasures])

    def _apply_rules(self, changes: list[RuleChange]) -> None:
        try:
            self.rules = rulebook.changed(self.rules, changes, find_strategy)
        except NextclickError:
            for change in changes:
                with suppress(NextclickError):  # the workers pass it over too, and say so
                    self.rules = rulebook.changed(self.rules, [change], find_strategy)


def read_rule_history(settings: Settings) -> list[RuleChange]:
    """All that the topic still holds. A change with no time of its own has its record's."""
    cluster, history = Cluster(settings), []
    places = cluster.places(Topics(settings.prefix).rules)
    with closing(Reader(settings)) as reader:
        reader.add(cluster.starts(places))
        for messages in reader.read_to(cluster.ends(places)):
            for message, arrival in zip(messages, arrivals_of(messages), strict=True):
                with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                    value, key = message.value(), message.key() or b""
                    change = (
                        msgspec.json.decode(value, type=RuleChange) if value else RuleChange(key.decode())
                    )
                    history.append(
                        change if change.at else replace(change, at=datetime.fromtimestamp(arrival, UTC))
                    )
    return history
