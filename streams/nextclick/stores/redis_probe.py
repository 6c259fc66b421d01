"""Trying all that workers and gateways ask of Redis. A replica or a cluster answers PING too."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime
from secrets import token_hex

import msgspec
import redis

from nextclick.events.contract import Recommendation, visitor_hash
from nextclick.stores.redis_layout import TIMEOUT_SECONDS, Keys, erased_mark, open_redis
from nextclick.stores.redis_reader import RedisReader
from nextclick.stores.redis_writer import RedisWriter, Write, packed


async def probe_redis(url: str, prefix: str) -> None:
    """Raises `RedisError`. It writes a list for a made-up visitor, hears it, reads it and deletes it."""
    visitor, now = f"status-{token_hex(8)}", datetime.now(UTC)
    answer = packed(msgspec.json.encode(Recommendation("", "", visitor, "", now, "", [])) + b"\n")
    write = Write(visitor, 0, 0, 0, [visitor], answer, [visitor], packed(b"null\n"))
    write.hashes, write.erased = {visitor: visitor_hash(visitor)}, {visitor_hash(visitor): erased_mark(now)}
    reader, keys = RedisReader(url, prefix), Keys(prefix)
    try:
        with closing(RedisWriter(url, prefix, 10)) as writer, open_redis(redis.Redis, url) as client:
            await reader.visitor(visitor)
            async with asyncio.timeout(TIMEOUT_SECONDS * 3), reader.follow(visitor) as lists:
                writer.call([write])
                await anext(lists)
            await reader.erase(visitor, now)
            client.delete(keys.visitor + visitor, keys.written + visitor)
    except TimeoutError:
        raise redis.TimeoutError("What is published does not reach a subscriber") from None
    finally:
        await reader.close()
