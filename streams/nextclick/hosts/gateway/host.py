"""The backend on Kafka: events go to the workers, and their answers come back through Redis."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

import msgspec
from confluent_kafka import KafkaException
from redis import RedisError
from redis.asyncio import Redis

from nextclick.catalog.store import Catalog
from nextclick.changes import Changes, Erasure, apply_changes
from nextclick.engine.engine import Engine
from nextclick.engine.strategies import register_sources
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Event, Recommendation, RecommendedItem, Reject, visitor_hash
from nextclick.events.rules import Rule, RuleChange
from nextclick.hosts.backend import Backend, Overwritten, Result, Stored, Unavailable, parts
from nextclick.hosts.gateway.answers import Answers, Replies
from nextclick.hosts.gateway.config import GatewayConfig, read_rule_history
from nextclick.hosts.replica.read_replica import ReadReplica
from nextclick.kafka.clients import Unreachable, explain
from nextclick.kafka.control import Document
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.topics import ensure_topics
from nextclick.settings import Settings
from nextclick.stores.database import Database, DatabaseUnavailable
from nextclick.stores.redis_layout import FORMAT, open_redis, unreachable
from nextclick.stores.redis_reader import RedisReader
from nextclick.stores.sql import SqlStore

log = logging.getLogger(__name__)

_LINGER_MS = 2  # for requests to share a write, and with it a worker's batch
_PUBLISH_SECONDS = 5
_LONGEST_POLL_SECONDS = 0.05
_READ_SECONDS = 0.25
_REPLICA_SECONDS = 2
_SECONDS_AN_EVENT = 0.004  # by which an array may overrun the deadline
_SPREAD_SECONDS = 0.2  # by which every gateway that reaches Kafka has read a record
_LOCK_SECONDS = 15  # after which the lock of a gateway that died is free again
_ROWS_AT_ONCE, _ERASURES_AT_ONCE = 5000, 200
_MOST_READERS = 100  # each takes a connection to Redis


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
            # A thread would take the interpreter's lock from the requests for each record that is delivered.
            Publisher(settings, linger_ms=_LINGER_MS, timeout_seconds=_PUBLISH_SECONDS, polled=True)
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
        self._replies = Replies(redis)
        self._config = GatewayConfig(settings, self._count_change)
        self._read_replica: ReadReplica | None = None
        self._popular: Sequence[RecommendedItem] = ()
        self._tasks: list[asyncio.Task[None]] = []
        self._lock_client = open_redis(Redis, settings.redis or "")
        self._readers = asyncio.Semaphore(_MOST_READERS)
        self._redis_is_up, self._has_tables = True, False

    async def start(self) -> None:
        await self.catch_up()
        await self._read_popular()
        self._tasks = [asyncio.create_task(job) for job in (self._config.run(), self._run_periodic())]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._replies.close()
        await self._config.close()
        await self._lock_client.aclose()
        if self._read_replica:
            await asyncio.to_thread(self._read_replica.close)

    @property
    def catalog(self) -> Catalog:
        return self._config.catalog

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self._config.rules

    @property
    def documents(self) -> Mapping[str, str]:
        return self._config.documents

    async def put_document(self, name: str, value: str | None) -> None:
        await self._confirmed(self._publisher.control(Document(name, value)))
        await asyncio.gather(self.catch_up(catalog=False), asyncio.sleep(_SPREAD_SECONDS))

    async def submit_for_lists(
        self, events: Sequence[Event], wanted: Sequence[int]
    ) -> list[Recommendation | None]:
        self._config.exclusions.add(events)
        for_batch = len(events) * _SECONDS_AN_EVENT
        patience = self.settings.serve.deadline_ms / 1000 + for_batch
        if not wanted:
            await self._confirmed(self._publisher.events(events), max(patience, 1 + for_batch))
            return []
        for place in wanted:
            events[place].event_id = events[place].event_id or token_hex(16)
        answers, deadline = Answers(events, wanted), time.monotonic() + patience
        is_subscribed = await self._replies.subscribe(patience)
        published = self._publisher.events(events, self._replies.name)
        if is_subscribed:
            await self._replies.collect(answers, deadline - time.monotonic())
        made = answers.lists()
        self._publisher.poll()
        if len(made) < len(events) or not all(made):  # else a worker has read them all, so Kafka has them
            left = max(deadline - time.monotonic(), _READ_SECONDS)
            await self._confirmed(published, left)
        return made

    def set_aside(self, rejects: Sequence[Reject]) -> None:
        self._publisher.rejects(rejects)

    async def stored(self, visitor_id: str) -> Stored:
        stored = Stored(excluded=self._config.exclusions.of(visitor_id))
        with suppress(TimeoutError, RedisError):
            async with (
                asyncio.timeout(max(_READ_SECONDS, self.settings.serve.deadline_ms / 2000)),
                self._readers,
            ):
                found = await self._redis.visitor(visitor_id)
            # A profile does not say which of its items is in view, so a refill avoids them all.
            in_view = list(found.profile.items) if found.profile else []
            return Stored(
                found.recommendation,
                in_view,
                None if found.options is msgspec.UNSET else found.options,
                [*found.excluded, *stored.excluded],
                found.profile,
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

    async def erase(self, visitor_ids: Sequence[str], overwritten: Overwritten = "later") -> None:
        """Workers and agents would do the rest from the topic alone, but only a moment later."""
        at = datetime.now(UTC)
        erasures = [Erasure(visitor_hash(visitor_id), at) for visitor_id in visitor_ids]
        await self._confirmed(self._publisher.erasures(erasures))
        apply_changes(self._config, Changes(erasures=erasures))
        try:
            for part in parts(visitor_ids, _ERASURES_AT_ONCE):
                await self._redis.erase(part, at)
            if self.database:
                await asyncio.to_thread(self._erase_in_sql, self.database, erasures)
        except RedisError as error:
            raise Unavailable(unreachable(self.settings.redis or "", error)) from None
        except DatabaseUnavailable as error:
            raise Unavailable(str(error)) from None

    def _erase_in_sql(self, database: Database, erasures: Sequence[Erasure]) -> None:
        if not self._has_tables:
            database.migrate()
            self._has_tables = True
        for part in parts(erasures, _ERASURES_AT_ONCE):
            SqlStore(database).erase_many({each.visitor_hash: each.at for each in part})

    async def rule_history(self) -> list[RuleChange]:
        try:
            return await asyncio.to_thread(read_rule_history, self.settings)
        except Unreachable as error:
            raise Unavailable(str(error)) from None
        except KafkaException as error:
            raise Unavailable(f"Cannot read the rules from Kafka: {explain(error)}.") from None

    def problems(self) -> list[str]:
        """Never any: while Kafka or Redis is down, a gateway still serves popular lists."""
        return []

    async def catch_up(self, *, catalog: bool = True) -> None:
        await self._config.catch_up(catalog=catalog)

    async def _write_catalog(self, rows: Sequence[CatalogRow], removed: Sequence[str]) -> None:
        for item_ids in parts(removed, _ROWS_AT_ONCE):
            async with self._catalog_lock():
                await self._confirmed(await asyncio.to_thread(self._publisher.remove_from_catalog, item_ids))
        for part in parts(rows, _ROWS_AT_ONCE):
            async with self._catalog_lock():
                await self._confirmed(await asyncio.to_thread(self._publisher.catalog, part, parsed=True))
        await self.catch_up()

    async def _write_patches(self, patches: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
        if len(patches) > _ROWS_AT_ONCE:  # a wrong one must be found before any is written
            await asyncio.to_thread(self._patched, patches)
        was_alone = True
        for part in parts(patches, _ROWS_AT_ONCE):
            async with self._catalog_lock() as held:
                was_alone &= held
                await self.catch_up()
                rows = await asyncio.to_thread(self._patched, part)
                await self._confirmed(await asyncio.to_thread(self._publisher.catalog, rows))
        await self.catch_up()
        if not was_alone:
            raise Unavailable(
                "The patch is written, but without Redis another gateway's may replace it. Send it again."
            )

    @asynccontextmanager
    async def _catalog_lock(self) -> AsyncIterator[bool]:
        """A patch publishes a whole row, so no other gateway may write between its read and its write.

        Without Redis it gives False and goes ahead, since sold-out items must still leave the popular lists.
        """
        name = f"{self.settings.prefix}:{FORMAT}:catalog-lock"
        lock, held = self._lock_client.lock(name, _LOCK_SECONDS, sleep=0.005), False
        for _ in range(2 if self._redis_is_up else 0):
            try:
                held = await lock.acquire()
                break
            except RedisError:  # after a failover our connection leads to a replica, or nowhere
                await self._lock_client.connection_pool.disconnect()
        try:
            yield held
        finally:
            if held:
                with suppress(RedisError):
                    await lock.release()

    async def _write_rules(self, changes: list[RuleChange]) -> None:
        await self._confirmed(self._publisher.rules(changes))
        await self.catch_up(catalog=False)
        if self._read_replica and self._read_replica.problem is None:
            with self._read_replica.engine() as engine:
                pass
            await _wait_until(lambda: engine.rules == self.rules)

    def _count_change(self) -> None:
        self.version += 1

    async def _run_periodic(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._publisher.poll()
            self._config.exclusions.expire()
            await self._read_popular()

    async def _read_popular(self) -> None:
        try:
            self._popular, self._redis_is_up = await self._redis.popular() or self._popular, True
        except RedisError as error:
            if self._redis_is_up:
                log.warning("%s Visitors get popular lists.", unreachable(self.settings.redis or "", error))
            self._redis_is_up = False

    async def _confirmed(self, published: Future[None], seconds: float = _PUBLISH_SECONDS + 2) -> None:
        began = time.monotonic()
        while not published.done():
            if (waited := time.monotonic() - began) > seconds:
                raise Unavailable("Kafka does not answer. Check it with `nextclick status`.")
            await asyncio.sleep(min(max(waited / 4, _LINGER_MS / 1000), _LONGEST_POLL_SECONDS))
            self._publisher.poll()
        if error := published.exception():
            raise Unavailable(str(error))


async def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _REPLICA_SECONDS
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return condition()
