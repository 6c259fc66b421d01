"""What the gateway asks of Redis. Every method may raise `redis.RedisError`."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from datetime import datetime

import msgspec
import redis
from msgspec import UNSET, UnsetType
from redis.asyncio import Redis
from redis.exceptions import ReadOnlyError

from nextclick.events.contract import Profile, Recommendation, RecommendedItem, visitor_hash
from nextclick.events.rules import ListOptions
from nextclick.stores.redis_layout import ERASED, ERASED_SECONDS, Keys, erased_mark, open_redis
from nextclick.stores.redis_lists import NewLists, Subscriptions

_recommendation = msgspec.json.Decoder(Recommendation).decode
_profile = msgspec.json.Decoder(Profile | None).decode
_item_ids = msgspec.json.Decoder(list[str]).decode
_items = msgspec.json.Decoder(list[RecommendedItem]).decode


class StoredVisitor(msgspec.Struct):
    """`excluded` lists the items that they lately bought or dismissed."""

    recommendation: Recommendation | None = None
    profile: Profile | None = None
    excluded: list[str] = []
    options: ListOptions | UnsetType = UNSET  # that the list was asked with


class _ProfileLine(msgspec.Struct):
    options: ListOptions | UnsetType = UNSET


_profile_line = msgspec.json.Decoder(_ProfileLine).decode


class RedisReader:
    def __init__(self, url: str, prefix: str) -> None:
        self._redis = open_redis(Redis, url)
        self._keys = Keys(prefix)
        self._subscriptions: Subscriptions | None = None

    async def visitor(self, visitor_id: str) -> StoredVisitor:
        keys = self._keys.visitor + visitor_id, self._keys.excluded + visitor_id
        value, excluded = await self._redis.mget(keys)
        stored = StoredVisitor(excluded=_item_ids(excluded) if excluded else [])
        if isinstance(value, bytes) and not value.startswith(f"{ERASED} ".encode()):
            _, recommendation, profile = value.split(b"\n")
            stored.recommendation, stored.profile = _recommendation(recommendation), _profile(profile)
            stored.options = _profile_line(profile).options if stored.profile else UNSET
        return stored

    async def popular(self) -> list[RecommendedItem]:
        """Up to 100 items, best first, as a worker last saw them."""
        return _items(await self._redis.get(self._keys.popular) or b"[]")

    def follow(self, visitor_id: str) -> AbstractAsyncContextManager[NewLists]:
        """Every list made for the visitor from now on. Enter it before publishing the event to wait for."""
        return self._connected().to(self._keys.lists + visitor_id)

    def replies(self, gateway: str) -> AbstractAsyncContextManager[NewLists]:
        """The lists of the clicks that name this gateway in their header."""
        return self._connected().to(self._keys.replies + gateway, None)

    def _connected(self) -> Subscriptions:
        if self._subscriptions is None or self._subscriptions.broken:
            self._subscriptions = Subscriptions(self._redis)
        return self._subscriptions

    async def erase(self, visitor_ids: str | Iterable[str], at: datetime) -> None:
        """Leaves a mark that keeps out the answers to earlier events, which may still be on their way."""
        visitors = [visitor_ids] if isinstance(visitor_ids, str) else list(visitor_ids)
        try:
            await self._erase(visitors, erased_mark(at))
        except (ReadOnlyError, redis.ConnectionError):
            # After a failover our connections lead to a replica, or nowhere.
            await self._redis.connection_pool.disconnect(inuse_connections=False)
            await self._erase(visitors, erased_mark(at))

    async def _erase(self, visitors: list[str], mark: str) -> None:
        keys = self._keys
        async with self._redis.pipeline(transaction=True) as together:
            for visitor in visitors:
                together.set(keys.visitor + visitor, mark, ex=ERASED_SECONDS)
                together.delete(keys.excluded + visitor, keys.device + visitor_hash(visitor))
            await together.execute()

    async def ping(self) -> None:
        await self._redis.ping()

    async def close(self) -> None:
        if self._subscriptions:
            await self._subscriptions.close()
        await self._redis.aclose()
