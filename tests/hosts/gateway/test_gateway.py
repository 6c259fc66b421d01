"""What is particular to Kafka: absent workers, several gateways, and erasure across the stores."""

import asyncio
import socket
import time
from concurrent.futures import Future
from contextlib import closing, suppress

import pytest
from msgspec.structs import replace
from redis import Redis

from nextclick import Engine
from nextclick.api.lists import Lists
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Event, visitor_hash
from nextclick.hosts.backend import Unavailable
from nextclick.hosts.gateway import host
from nextclick.hosts.gateway.answers import Replies
from nextclick.hosts.gateway.exclusions import KEPT_SECONDS, RecentExclusions
from nextclick.hosts.gateway.host import gateway as connect
from nextclick.hosts.keys import ADMIN_TOKEN, KeyRing
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.config_reader import ConfigReader
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.reader import Reader
from nextclick.kafka.topics import Topics
from nextclick.settings import load_settings
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from nextclick.stores.sql import SqlStore
from tests.api.harness import Server, Shelf, eventually, ids, new_id


@pytest.fixture
def shared(gateway):
    return load_settings(environ=gateway.variables)


def topic_bytes(settings, topic):
    cluster = Cluster(settings)
    places = cluster.places(topic)
    with closing(Reader(settings, cluster.starts(places))) as reader:
        messages = [each for part in reader.read_to(cluster.ends(places)) for each in part]
    return b"\n".join((each.key() or b"") + (each.value() or b"") for each in messages)


@pytest.mark.soak
def test_with_no_worker_or_no_kafka_lists_are_popular(servers, environment, settings, tmp_path, visitor):
    variables = {**environment, "NEXTCLICK_SERVE_DEADLINE_MS": "100", "NEXTCLICK_WORKER_PARTITIONS": "1"}
    with Server(tmp_path, variables) as server, Redis.from_url(settings.redis) as redis:
        popular = ",".join(
            f'{{"item_id":"{item}","score":1,"source":"popular","reason":"Popular"}}' for item in "abcde"
        )
        redis.set(f"{settings.prefix}:v1:popular", f"[{popular}]")
        server.call(
            "PUT", "/v1/catalog", [{"item_id": item, "available": item != "b"} for item in "hgfedcba"]
        )
        server.call("PUT", "/v1/rules/no-c", {"kind": "block", "item_id": "c"})
        server.call("POST", "/v1/events", {"visitor_id": visitor, "type": "dismiss", "item_id": "d"})
        eventually(lambda: ids(server.latest(new_id()))[0] == "a")

        began = time.monotonic()
        served = server.ask(visitor, item_id="a")

        assert served["fallback"] and ids(served) == ["e", "h", "g", "f"] and time.monotonic() - began < 20
        assert topic_bytes(settings, Topics(settings.prefix).clicks).count(b'"item_id"') == 2
        server.call("PUT", "/v1/scenarios/recent", {"strategy": "recent"})
        assert ids(server.ask(visitor, item_id="a", scenario="recent")) == []
        given = {"type": "request", "item_ids": list("fbe"), "options": {"strategy": "rerank"}}
        assert ids(server.ask(visitor, **given)) == ["f", "e"]

        servers.stop("kafka")
        refused = server.anyone.post(
            "/v1/events?recommend=true", json={"visitor_id": visitor, "item_id": "a"}
        )
        assert refused.status_code == 503 and ids(refused.json()) == ids(served)
        assert settings.kafka not in refused.text
        page = {"visitor_id": visitor, "type": "request", "page_id": "page", "options": {"top": 2}}
        refused = server.anyone.post("/v1/events?recommend=all", json=[page, page])
        assert list(map(ids, refused.json()["lists"])) == [["a", "e"], ["h", "g"]]
        assert server.admin.get("/v1/rule-history").status_code == 503
        servers.start()
        eventually(
            lambda: server.admin.put("/v1/catalog", json=[{"item_id": "e", "available": False}]).is_success
        )
        event = {"visitor_id": visitor, "item_id": "a"}
        eventually(lambda: server.admin.post("/v1/events", json=event).is_success)
        assert ids(server.admin.post("/v1/events?recommend=true", json=event).json()) == ["h", "g", "f"]


def test_without_redis_events_are_still_taken(gateway, tmp_path, visitor):
    shelf = Shelf(gateway)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        variables = {**gateway.variables, "NEXTCLICK_REDIS": f"redis://127.0.0.1:{refusing.getsockname()[1]}"}
        with Server(tmp_path, variables) as other:
            served = other.ask(visitor, item_id=shelf.items[0], scenario=shelf.name, event_id="unanswered")
            assert served["fallback"] and ids(served) == shelf.items[1:5]
            assert other.admin.delete("/v1/visitors/someone").status_code == 503
            # What one gateway changes, the other merges with.
            unsure = other.admin.patch("/v1/catalog", json=[{"item_id": shelf.items[0], "price": 1}])
            assert unsure.status_code == 503 and "Send it again" in unsure.json()["error"]
            gateway.call("PATCH", "/v1/catalog", [{"item_id": shelf.items[0], "title": "New"}])
            row = other.call("GET", f"/v1/catalog/{shelf.items[0]}")
            assert (row["price"], row["title"]) == (1, "New")
            other.stop()
    eventually(lambda: gateway.latest(visitor)["event_id"] == "unanswered")


def test_a_list_does_not_wait_for_kafka_to_give_up(shared, visitor, monkeypatch):
    monkeypatch.setattr(Publisher, "events", lambda *_: Future())  # it would never end
    monkeypatch.setattr(host, "_PUBLISH_SECONDS", 3600)
    hurried = replace(shared, serve=replace(shared.serve, deadline_ms=50))

    async def run():
        async with connect(hurried) as backend:
            for answer in (True, False):
                with pytest.raises(Unavailable):
                    await backend.submit([Event(visitor, "view", item_id="a")], answer=answer)

    asyncio.run(run())


def test_requests_share_one_subscription(gateway, shared):
    def subscriptions():
        with Redis.from_url(shared.redis) as redis:
            return redis.info("commandstats")["cmdstat_subscribe"]["calls"]

    gateway.ask(new_id(), item_id="a")
    before = subscriptions()
    assert not any("fallback" in gateway.ask(new_id(), item_id="a") for _ in range(5))
    assert subscriptions() == before


def test_a_list_whose_announcement_is_lost_is_read_from_redis(gateway, shared, visitor, monkeypatch):
    async def hear_nothing(*_):
        await asyncio.to_thread(eventually, lambda: "fallback" not in gateway.latest(visitor))

    monkeypatch.setattr(Replies, "collect", hear_nothing)

    async def run():
        async with connect(shared) as backend:
            events = [Event(visitor, "view", item_id="a")]
            assert await backend.submit_for_lists(events, [0]) == [None]
            return await Lists(backend).answers(events, [None])

    assert asyncio.run(run())[0].recommendation_id == gateway.latest(visitor)["recommendation_id"]


def test_two_gateways_lose_no_patch_and_share_keys(shared):
    item = new_id()

    async def patch(backend, name):
        for number in range(8):
            await backend.patch_catalog([(item, {f"{name}{number}": "yes"})])

    async def run():
        async with connect(shared) as one, connect(shared) as other:
            await asyncio.gather(patch(one, "one"), patch(other, "other"))
            await one.catch_up()
            assert len(one.catalog[item].attributes) == 16

            ours, theirs = KeyRing(one, "token"), KeyRing(other, "token")
            secret = await ours.create(item, "server", ADMIN_TOKEN)
            assert theirs.find(secret).name == item
            await ours.revoke(item)
            assert theirs.find(secret) is None

    asyncio.run(run())


def test_a_catalog_that_workers_could_not_hold_is_refused(shared):
    rows = [CatalogRow(new_id()) for _ in range(900)]

    async def run():
        async with connect(replace(shared, engine=replace(shared.engine, max_items=1000))) as backend:
            for change in (
                backend.change_catalog(rows),
                backend.patch_catalog((row.item_id, {}) for row in rows),
            ):
                with pytest.raises(NextclickError, match=r"engine\.max_items"):
                    await change

    asyncio.run(run())
    assert rows[0].item_id.encode() not in topic_bytes(shared, Topics(shared.prefix).catalog)


def test_a_gateway_hides_a_purchase_only_for_that_visit():
    recent = RecentExclusions(iter([0, KEPT_SECONDS, KEPT_SECONDS + 1]).__next__)
    recent.add([Event(visitor, "purchase", item_id="milk") for visitor in ("ann", "bob")])
    recent.expire()
    assert (recent.of("ann"), recent.of("bob")) == ((), ["milk"])


def test_a_catalog_topic_that_is_made_again_is_read_from_its_start(make_site):
    site = make_site()

    async def run():
        async with connect(site.settings) as backend:
            await backend.change_catalog([CatalogRow("old")])
            await asyncio.to_thread(site.make_again, Topics(site.settings.prefix).catalog)
            with Publisher(site.settings) as publisher:
                await asyncio.wrap_future(publisher.catalog([CatalogRow("first"), CatalogRow("second")]))
            await asyncio.to_thread(eventually, lambda: set(backend.catalog) == {"first", "second"})

    asyncio.run(run())


def test_the_catalog_may_come_by_its_topic(gateway, shared, visitor):
    first = ids(Shelf(gateway).ask(visitor, type="request"))[0]
    with Publisher(shared) as publisher:
        publisher.catalog([CatalogRow(first, available=False)]).result()
    eventually(lambda: first not in ids(gateway.latest(visitor)))


def test_erasure_reaches_redis_sql_and_the_workers(gateway, shared, visitor):
    gateway.ask(visitor, type="purchase", item_id="tent")
    engine = Engine()
    engine.process([Event(visitor, "view", item_id="tent")], arrivals=[time.time()])
    with closing(Database(shared.database)) as database, Redis.from_url(shared.redis) as redis:
        database.migrate()
        assert SqlStore(database).add_sessions(engine.close_sessions().sessions) == 1

        gateway.erase(visitor)

        assert not SqlReader(database).sessions(visitor) and gateway.latest(visitor)["fallback"]
        assert [redis.get(key)[:6] for key in redis.keys(f"*{visitor}")] == [b"erased"]
    with closing(ConfigReader(shared)) as config_reader:
        erased = [each.visitor_hash for changes in config_reader.catch_up() for each in changes.erasures]
    assert visitor_hash(visitor) in erased
    eventually(
        lambda: (
            gateway.ask(visitor, type="request")["recommendation_id"].endswith("-1") or gateway.erase(visitor)
        )
    )


def test_the_engine_can_be_inspected(gateway, shared, visitor):
    gateway.ask(visitor, item_id="tent")

    async def run():
        async with connect(shared) as backend:
            session = None
            while session is None:
                await asyncio.sleep(0.05)
                with suppress(Unavailable):
                    session = await backend.inspect(lambda engine: engine.session(visitor))
            assert session.profile.items == {"tent": 1}

    asyncio.run(run())


def test_no_topic_learns_who_refused_consent(gateway, shared, visitor):
    private = dict.fromkeys(["visitor_id", "user_id", "url", "referrer", "user_agent", "event_id"], visitor)
    item, topics = new_id(), Topics(shared.prefix)
    for kind in ("view", "wink"):
        gateway.anyone.post("/v1/events", json={**private, "type": kind, "item_id": item, "consent": False})
    gateway.anyone.post("/v1/events", json={"visitor_id": item})
    rejects = eventually(lambda: item.encode() in (found := topic_bytes(shared, topics.rejects)) and found)
    clicks = topic_bytes(shared, topics.clicks)
    assert item.encode() in clicks and visitor.encode() not in clicks + rejects
