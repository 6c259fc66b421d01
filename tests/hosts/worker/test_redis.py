"""Profiles and latest lists."""

import asyncio
from datetime import UTC, datetime

import redis

from nextclick.stores.redis_reader import RedisReader
from tests.hosts.harness import PATIENCE_SECONDS, eventually, traffic, view


def latest_on_topic(site):
    return {each.visitor_id: each for each in site.recommendations()}


def latest_in_redis(site, visitors):
    async def ask():
        reader = RedisReader(site.settings.redis, site.settings.prefix)
        try:
            return {visitor: (await reader.visitor(visitor)).recommendation for visitor in visitors}
        finally:
            await reader.close()

    return asyncio.run(ask())


def test_the_gateway_can_wait_for_an_answer_and_read_what_is_stored(make_site):
    site, visitor = make_site(partitions=2, worker_redis_minutes=10), 'a/b:c "ü"\n*'
    site.start_worker()
    site.send([view("bob", item) for item in ("tent", "stove", "lamp", "rope")])
    site.settle()
    events = [
        view(visitor, "tent", 1, event_id="one"),
        view(visitor, "lamp", 2, event_id="two", type="purchase"),
    ]

    async def click():
        reader = RedisReader(site.settings.redis, site.settings.prefix)
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            reader.follow(visitor) as one,
            reader.follow(visitor) as other,
        ):
            await asyncio.wrap_future(site.publisher.events(events))
            answers = [await one.answer_to("one"), await other.answer_to("two")]
            assert await anext(one) == answers[1]
        await reader.close()
        return answers

    answers = asyncio.run(click())
    site.settle()
    assert answers == [each for each in site.recommendations() if each.visitor_id == visitor]
    stored = site.redis("visitor", visitor)
    assert (stored.recommendation, stored.profile.items, stored.excluded) == (
        answers[1],
        {"tent": 1, "lamp": 6},
        ["lamp"],
    )
    eventually(lambda: {item.item_id for item in site.redis("popular")} == {"tent", "stove", "lamp", "rope"})
    with redis.Redis.from_url(site.settings.redis) as client:
        keys = client.keys(f"{site.settings.prefix}:*")
        assert len(keys) == 7
        assert all(client.ttl(key) > 0 for key in keys)
        assert client.ttl(f"{site.settings.prefix}:v1:visitor:bob") <= 600


def test_lists_reach_kafka_while_redis_is_down_and_it_catches_up(make_site, servers):
    site, events = make_site(partitions=2), traffic(200)
    worker = site.start_worker()
    with redis.Redis.from_url(site.settings.redis) as client:
        client.client_pause(PATIENCE_SECONDS * 2000, all=False)
        try:
            site.send(events[:800])
            site.settle()
        finally:
            client.client_unpause()
    servers.stop("redis")
    site.send(events[800:1600])
    site.settle()
    eventually(lambda: worker.metric("redis_up") == 0)
    assert "Cannot use Redis" in site.run("status", status=1)
    erased, last = events[0].visitor_id, events[-1]
    site.publisher.erasure(erased, datetime.now(UTC)).result()
    worker.stop()
    assert not worker.logged("Discarding memory")

    # What was missed outlives the worker that missed it.
    worker = site.start_worker()
    servers.start("redis")
    site.send(events[1600:])
    site.settle()
    expected = latest_on_topic(site) | {erased: None}
    eventually(lambda: latest_in_redis(site, expected) == expected)
    assert site.redis("visitor", last.visitor_id).profile.clicks > 0

    servers.restart("redis")
    eventually(lambda: latest_in_redis(site, expected) == expected)
