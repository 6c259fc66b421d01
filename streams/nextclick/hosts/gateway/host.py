"""The backend on Kafka: events go to the workers, and their answers come back through Redis."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from secrets import token_hex

from confluent_kafka import KafkaException
from msgspec.structs import replace
from redis import RedisError

from nextclick.analytics.outcomes import items_of
from nextclick.catalog.store import Catalog
from nextclick.engine.engine import Engine
from nextclick.engine.strategies import register_sources
from nextclick.errors import NextclickError
from nextclick.events.contract import (
    EXCLUDING,
    CatalogRow,
    Event,
    Recommendation,
    RecommendedItem,
    Reject,
    visitor_hash,
)
from nextclick.events.rules import Rule, RuleChange
from nextclick.hosts.backend import Backend, Result, Stored, Unavailable
from nextclick.hosts.gateway.config import GatewayConfig, read_rule_history
from nextclick.hosts.replica.read_replica import ReadReplica
from nextclick.kafka.clients import explain
from nextclick.kafka.publisher import NotPublished, Publisher
from nextclick.kafka.topics import ensure_topics
from nextclick.settings import Settings
from nextclick.stores.database import Database, DatabaseUnavailable
from nextclick.stores.redis_layout import unreachable
from nextclick.stores.redis_reader import RedisReader
from nextclick.stores.sql import SqlStore

log = logging.getLogger(__name__)

_LINGER_MS = 2  # for requests to share a write, and with it a worker's batch
_PUBLISH_SECONDS = 5
_READ_SECONDS = 0.25
_REPLICA_SECONDS = 2
_ROWS_AT_ONCE = 5000
_MAX_EXCLUSIONS, _MAX_EXCLUDED = 20_000, 20


@asynccontextmanager
async def gateway(settings: Settings) -> AsyncIterator["Gateway"]:
    if not settings.redis:
        raise NextclickError(
            "With Kafka, lists come back through Redis. Set NEXTCLICK_REDIS as the workers have it."
        )
    register_sources(settings.engine.sources)  # so that rules and calls may name them
    async with AsyncExitStack() as stack:
        redis = RedisReader(settings.redis, settings.prefix)
        stack.push_async_callback(redis.close)
        database = stack.enter_context(closing(Database(settings.database))) if settings.database else None
        ensure_topics(settings)
        publisher = stack.enter_context(
            Publisher(settings, linger_ms=_LINGER_MS, timeout_seconds=_PUBLISH_SECONDS)
        )
        backend = Gateway(settings, database, publisher, redis)
        stack.push_async_callback(backend.close)
        await backend.start()
        yield backend


class Gateway(Backend):
    answers_are_current = False

    def __init__(
        self, settings: Settings, database: Database | None, publisher: Publisher, redis: RedisReader
    ) -> None:
        super().__init__(settings, database)
        self._publisher, self._redis = publisher, redis
        self._config = GatewayConfig(settings, self._count_change)
        self._read_replica: ReadReplica | None = None
        self._popular: Sequence[RecommendedItem] = ()
        self._tasks: list[asyncio.Task[None]] = []
        self._kafka_failed_at = -float("inf")
        self._redis_is_up = True

    async def start(self) -> None:
        await self.catch_up()
        await self._read_popular()
        self._tasks = [asyncio.create_task(job) for job in (self._config.run(), self._refresh_popular())]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._config.close()
        if self._read_replica:
            await asyncio.to_thread(self._read_replica.close)

    @property
    def catalog(self) -> Catalog:
        return self._config.catalog

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self._config.rules

    async def submit(self, events: Sequence[Event], *, answer: bool = False) -> Recommendation | None:
        self._record_exclusions(events)
        if not answer or not events or events[-1].type == "impression":
            await self._confirmed(self._publisher.events(events))
            return None
        last = events[-1] if events[-1].event_id else replace(events[-1], event_id=token_hex(16))
        events, published, recommendation = [*events[:-1], last], None, None
        with suppress(TimeoutError, RedisError):
            async with (
                asyncio.timeout(self.settings.serve.deadline_ms / 1000),
                self._redis.follow(last.visitor_id) as lists,
            ):
                published = self._publisher.events(events)
                for _ in range(_answers_with_its_id(last, events)):
                    latest = await lists.answer_to(last.event_id or "")
                recommendation = latest
        if recommendation is None:  # else a worker has read it, so Kafka has it
            await self._confirmed(published or self._publisher.events(events), hurried=True)
        elif published and len(events) > 1:
            await self._confirmed(published)
        return recommendation

    def set_aside(self, rejects: Sequence[Reject]) -> None:
        self._publisher.rejects(rejects)

    async def stored(self, visitor_id: str) -> Stored:
        stored = Stored(excluded=self._config.exclusions.get(visitor_hash(visitor_id), ()))
        with suppress(TimeoutError, RedisError):
            async with asyncio.timeout(max(_READ_SECONDS, self.settings.serve.deadline_ms / 2000)):
                found = await self._redis.visitor(visitor_id)
            # A profile does not say which of its items is in view, so a refill avoids them all.
            in_view = list(found.profile.items) if found.profile else []
            return Stored(
                found.recommendation, in_view, None, [*found.excluded, *stored.excluded], found.profile
            )
        return stored

    def popular(self, scenario: str) -> Sequence[RecommendedItem]:
        return self._popular

    @asynccontextmanager
    async def follow(self, visitor_id: str) -> AsyncIterator[AsyncIterator[Recommendation]]:
        try:
            async with self._redis.follow(visitor_id) as lists:
                yield lists
        except RedisError as error:
            raise Unavailable(unreachable(self.settings.redis or "", error)) from None

    async def inspect(self, read: Callable[[Engine], Result]) -> Result:
        replica = self._read_replica = self._read_replica or ReadReplica(self.settings)

        def locked() -> Result:
            with replica.engine() as engine:
                return read(engine)

        if not await _wait_until(lambda: replica.problem is None):
            raise Unavailable(replica.problem)
        return await asyncio.to_thread(locked)

    async def erase(self, visitor_id: str) -> None:
        """Workers and agents would do the rest from the topic alone, but only a moment later."""
        at = datetime.now(UTC)
        await self._confirmed(self._publisher.erasure(visitor_id, at))
        self._config.erase(visitor_hash(visitor_id), at)
        try:
            await self._redis.erase(visitor_id, at)
            if self.database:
                await asyncio.to_thread(self.database.migrate)
                await asyncio.to_thread(SqlStore(self.database).erase, visitor_hash(visitor_id), at)
        except RedisError as error:
            raise Unavailable(unreachable(self.settings.redis or "", error)) from None
        except DatabaseUnavailable as error:
            raise Unavailable(str(error)) from None

    async def rule_history(self) -> list[RuleChange]:
        try:
            return await asyncio.to_thread(read_rule_history, self.settings)
        except KafkaException as error:
            raise Unavailable(f"Cannot read the rules from Kafka: {explain(error)}.") from None

    def problems(self) -> list[str]:
        """Never any: while Kafka or Redis is down, a gateway still serves popular lists."""
        return []

    async def catch_up(self) -> None:
        await self._config.catch_up()

    async def _write_catalog(self, rows: Sequence[CatalogRow], removed: Sequence[str]) -> None:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            await self._confirmed(await asyncio.to_thread(self._publisher.catalog, part))
        await self._confirmed(self._publisher.remove_from_catalog(removed))
        await self.catch_up()

    async def _write_rules(self, changes: list[RuleChange]) -> None:
        await self._confirmed(self._publisher.rules(changes))
        await self.catch_up()
        if self._read_replica and self._read_replica.problem is None:
            with self._read_replica.engine() as engine:
                pass
            await _wait_until(lambda: engine.rules == self.rules)

    async def _confirmed(self, published: Future[None], *, hurried: bool = False) -> None:
        """A visitor who waits for a list does not wait long for a Kafka that has just failed."""
        failing = time.monotonic() - self._kafka_failed_at < 2 * _PUBLISH_SECONDS
        try:
            async with asyncio.timeout(_READ_SECONDS if hurried and failing else _PUBLISH_SECONDS + 2):
                await asyncio.wrap_future(published)
        except (NotPublished, TimeoutError) as error:
            self._kafka_failed_at = time.monotonic()
            raise Unavailable(
                str(error) or "Kafka does not answer. Check it with `nextclick status`."
            ) from None
        self._kafka_failed_at = -float("inf")

    def _record_exclusions(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.type in EXCLUDING and event.consent:
                earlier = self._config.exclusions.pop(visitor := visitor_hash(event.visitor_id), [])
                self._config.exclusions[visitor] = [*earlier, *items_of(event)][-_MAX_EXCLUDED:]
                if len(self._config.exclusions) > _MAX_EXCLUSIONS:
                    self._config.exclusions.popitem(last=False)

    def _count_change(self) -> None:
        self.version += 1

    async def _refresh_popular(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._read_popular()

    async def _read_popular(self) -> None:
        try:
            self._popular, self._redis_is_up = await self._redis.popular() or self._popular, True
        except RedisError as error:
            if self._redis_is_up:
                log.warning("%s Visitors get popular lists.", unreachable(self.settings.redis or "", error))
            self._redis_is_up = False


def _answers_with_its_id(last: Event, events: Sequence[Event]) -> int:
    """Event ids need not be unique, but an exact repeat is not answered."""
    matching: list[Event] = []
    for event in events:
        same_id = event.event_id == last.event_id and event.visitor_id == last.visitor_id
        if same_id and event.type != "impression" and event not in matching:
            matching.append(event)
    return len(matching)


async def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _REPLICA_SECONDS
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return condition()
