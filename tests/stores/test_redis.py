"""The Redis writer and reader, with no worker."""

import asyncio
from datetime import timedelta

import msgspec
import pytest
import redis

from nextclick import Recommendation
from nextclick.stores.redis_reader import RedisReader, StoredVisitor
from nextclick.stores.redis_writer import RedisWriter, Write, packed
from tests.hosts.harness import PATIENCE_SECONDS, START, ask_redis, eventually


class Store:
    def __init__(self, settings):
        self.settings = settings
        self.writer = RedisWriter(settings.redis, settings.prefix, 60)

    def write(self, first, end, seconds=0, origin="p0"):
        answer = Recommendation(
            str(end), "event", "ann", "session", START + timedelta(seconds=seconds), "home", []
        )
        lines = packed(msgspec.json.encode(answer) + b"\n")
        self.writer.submit(
            [Write(origin, first, end, 1000 + end, ["ann"], lines, ["ann"], packed(b"null\n"))]
        )
        eventually(lambda: self.writer.settled(self.writer.ticket))
        stored = self.ask("visitor", "ann").recommendation
        return stored and int(stored.recommendation_id)

    def ask(self, method, *arguments):
        return ask_redis(self.settings, method, *arguments)


@pytest.fixture
def store(settings):
    store = Store(settings)
    yield store
    store.writer.close()


def test_writes_from_older_offsets_are_ignored_and_gaps_are_noticed(store):
    assert store.write(0, 10) == 10
    assert store.write(0, 5) == 10
    assert store.write(5, 12) == 12
    assert store.writer.missed == {}
    assert store.write(20, 30) == 30
    assert store.writer.missed == {"p0": 1012}
    assert store.write(0, 1, origin="p0-of-a-new-topic") == 1


def test_each_gateway_gets_the_lists_of_its_own_clicks_in_order(store):
    made = [Recommendation(str(n), "event", "ann", "session", START, "home", []) for n in range(6)]
    lines = packed(msgspec.json.Encoder().encode_lines(made))
    write = Write("p0", 0, 6, 0, ["ann"] * 6, lines, gateways=["a", "b", "", "a", "a", "b"])

    async def follow():
        reader = RedisReader(store.settings.redis, store.settings.prefix)
        async with asyncio.timeout(PATIENCE_SECONDS), reader.replies("a") as a, reader.replies("b") as b:
            store.writer.submit([write])
            found = [(await anext(each)).recommendation_id for each in (a, a, a, b, b)]
        await reader.close()
        return found

    assert asyncio.run(follow()) == ["0", "3", "4", "1", "5"]


def test_an_erased_visitor_stays_erased_until_they_return(store):
    store.write(0, 1)
    store.ask("erase", "ann", START + timedelta(seconds=5.5))
    assert store.ask("visitor", "ann") == StoredVisitor()
    assert store.write(1, 2, seconds=5) is None
    assert store.write(2, 3, seconds=5.5) is None
    assert store.write(3, 4, seconds=5.75) == 4


def test_subscribers_are_told_when_redis_goes_and_can_follow_again(settings, servers):
    async def follow():
        reader = RedisReader(settings.redis, settings.prefix)
        async with asyncio.timeout(PATIENCE_SECONDS):
            async with reader.follow("ann") as lists:
                await asyncio.to_thread(servers.stop, "redis")
                with pytest.raises(redis.ConnectionError):
                    await anext(lists)
            with pytest.raises(redis.ConnectionError):
                async with reader.follow("ann"):
                    pass
            await asyncio.to_thread(servers.start, "redis")
            async with reader.follow("ann") as lists:
                store = Store(settings)
                await asyncio.to_thread(store.write, 0, 7)
                store.writer.close()
                assert (await anext(lists)).recommendation_id == "7"
        await reader.close()

    asyncio.run(follow())
