"""Redis as managed services run it: behind an endpoint, with replicas, ACLs or cluster mode."""

import asyncio
from contextlib import closing, suppress

import pytest
import redis

from nextclick.hosts.worker.status import examine
from nextclick.settings import Settings
from nextclick.stores.redis_reader import RedisReader
from tests.hosts.harness import PATIENCE_SECONDS, START, eventually
from tests.ports import free_port
from tests.stores.redis_servers import Endpoint, redis_server
from tests.stores.test_redis import Store

RIGHTS = (
    "~nextclick:* &nextclick:* +@connection +@transaction +@scripting "
    "+get +mget +getrange +set +del +publish +subscribe +unsubscribe"
)


def status(url):
    [finding] = [each for each in examine(Settings(redis=url)) if each.part == "Redis"]
    return finding


def test_status_tries_what_we_use_and_leaves_nothing(tmp_path):
    with redis_server(tmp_path) as server:
        url = server.url.replace("//", "//shop:secret@")
        server.execute_command(f"ACL SETUSER shop on >secret {RIGHTS}")
        assert not status(url).wrong
        assert not server.keys()

        for taken_away in ("resetchannels", "-publish", "-@scripting"):
            server.execute_command(f"ACL SETUSER shop {RIGHTS} {taken_away}")
            assert status(url).wrong
            assert "Give our user the keys, channels and commands" in status(url).text
        with redis_server(tmp_path, "--replicaof", "127.0.0.1", server.port) as replica:
            assert "It is a replica" in status(replica.url).text


def test_status_names_a_cluster(tmp_path):
    with redis_server(tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()) as server:
        assert "Redis Cluster is not supported" in status(server.url).text
        server.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
        eventually(lambda: "ok" in str(server.execute_command("CLUSTER INFO")))
        assert "Redis Cluster is not supported" in status(server.url).text


def test_writes_and_erasures_follow_a_failover(tmp_path):
    with (
        redis_server(tmp_path) as old,
        redis_server(tmp_path) as new,
        closing(Endpoint(old.port)) as endpoint,
    ):
        store = Store(Settings(redis=endpoint.url))

        async def fail_over():
            reader = RedisReader(endpoint.url, "nextclick")
            await reader.visitor("bob")
            old.replicaof("127.0.0.1", new.port)
            endpoint.target = new.port
            await reader.erase(["bob", "cat"], START)
            await reader.close()

        with closing(store.writer):
            assert store.write(0, 1) == 1
            asyncio.run(fail_over())
            assert new.exists("nextclick:v1:visitor:bob", "nextclick:v1:visitor:cat") == 2
            eventually(lambda: store.write(1, 2) == 2)
            assert store.writer.missed


def test_a_subscription_that_goes_silent_is_made_again(tmp_path):
    async def follow(endpoint, store):
        reader, subscribed = RedisReader(endpoint.url, "nextclick"), False
        async with reader.follow("ann") as lists:
            endpoint.drop_silently()
            with pytest.raises(redis.ConnectionError):
                await anext(lists)
        while not subscribed:
            with suppress(redis.RedisError):
                async with reader.follow("ann") as lists:
                    subscribed = await asyncio.to_thread(store.write, 0, 7)
                    assert (await anext(lists)).recommendation_id == "7"
        await reader.close()

    with redis_server(tmp_path) as server, closing(Endpoint(server.port)) as endpoint:
        store = Store(Settings(redis=server.url))
        with closing(store.writer):
            asyncio.run(asyncio.wait_for(follow(endpoint, store), PATIENCE_SECONDS / 5))
