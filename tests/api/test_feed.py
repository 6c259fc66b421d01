import asyncio
import gzip
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from nextclick.api.feed import FeedFollower
from nextclick.hosts.backend import Unavailable
from nextclick.hosts.embedded.host import embedded
from nextclick.settings import Settings
from tests.api.harness import Server, eventually, ids, new_id
from tests.catalog.feeds.samples import merchant_table, published, shop


def held(server, name, count):
    return [n for n in range(count) if server.admin.get(f"/v1/catalog/{name}{n}").is_success]


def test_a_whole_feed_over_http(server):
    name = new_id()

    def put(text, **parameters):
        return server.admin.put("/v1/feed", content=gzip.compress(text.encode()), params=parameters)

    def counts(response):
        return [response.json()["loaded"][each] for each in ("items", "changed", "withdrawn")]

    def listed():
        options = {"top": 20, "filters": [{"attribute": "brand", "any_of": [name]}]}
        return {int(item[len(name) :]) for item in ids(server.ask(new_id(), type="request", options=options))}

    assert counts(put(shop(name, range(6)), force=True))[:2] == [6, 6]
    server.call("PUT", "/v1/catalog", [{"item_id": f"{name}{n}", "brand": name} for n in (5, 6)])
    server.call("PATCH", "/v1/catalog", [{"item_id": f"{name}4", "Brand": name}])
    assert counts(put(shop(name, range(4), p1="5"))) == [4, 1, 2]
    eventually(lambda: listed() == {0, 1, 2, 3, 6})

    for text, cause in [(shop(name, [0]), "withdraw 3 of 4"), (shop(name, [0, 7, 1], p1="ask"), ":4: price")]:
        refused = put(text)
        assert (refused.status_code, cause in refused.json()["error"]) == (400, True)
        assert cause in server.call("GET", "/v1/feed")["problem"]
    assert held(server, name, 8) == [0, 1, 2, 3, 6]
    assert counts(put(shop(name, [0]), force=True)) == [1, 0, 3]
    assert server.call("GET", "/v1/feed")["problem"] is None


@pytest.mark.soak
def test_a_server_follows_a_url_through_failures_and_a_restart(tmp_path):
    def problem():
        return server.call("GET", "/v1/feed")["problem"] or ""

    with (
        published(shop("a", range(4))) as site,
        Server(tmp_path, {}, "--catalog", site.url, "--refresh", 0.1) as server,
    ):
        assert "a Google Merchant feed" in server.log
        assert held(server, "a", 5) == [0, 1, 2, 3]
        site.body = shop("a", range(1, 5))
        eventually(lambda: held(server, "a", 5) == [1, 2, 3, 4])
        server.call("PATCH", "/v1/catalog", [{"item_id": "a1", "available": False}])
        eventually(lambda: site.asked[-1][0] == 304)

        site.status = 500
        eventually(lambda: "answered 500" in problem())
        site.hangs, asked = True, len(site.asked)
        eventually(lambda: len(site.asked) > asked)
        server.stop()
        site.hangs = False
        server.start()
        assert "answered 500" in problem()
        site.status = 200
        eventually(lambda: not problem())
        assert held(server, "a", 5) == [1, 2, 3, 4]
        assert not server.call("GET", "/v1/catalog/a1")["available"]
        server.stop()


def test_a_start_says_plainly_that_another_shops_feed_was_refused(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tsv").write_text(shop(name, range(40)))
        with Server(tmp_path, None, "--catalog", f"{name}.tsv") as server:
            server.stop()
    said = server.log.rpartition('"The feed was not taken"')[2]
    assert "\nThe feed was not taken at" in said and "The catalog has the feed of" in said
    assert "Read 40 catalog rows" not in said


def test_a_file_is_read_again_after_a_failed_write_and_when_a_sale_ends(tmp_path, monkeypatch):
    async def fail_at_rows(rows=(), removed=()):
        if rows:
            raise Unavailable("The disk is full.")
        await type(backend).change_catalog(backend, removed=removed)

    async def check():
        nonlocal backend
        async with embedded(Settings(), tmp_path) as backend:
            follower = FeedFollower(backend, str(path), 900)
            path.write_text(shop("a", range(4)))
            await follower.refresh()
            path.write_text(shop("a", range(1, 5)))
            with monkeypatch.context() as patch, pytest.raises(Unavailable):
                patch.setattr(backend, "change_catalog", fail_at_rows)
                await follower.refresh()
            path.write_text(shop("a", range(4)))
            await follower.refresh()
            assert sorted(backend.catalog) == ["a0", "a1", "a2", "a3"]

            end = datetime.now(UTC) + timedelta(seconds=2)
            sale = {"link": "/", "price": "9", "sale_price": "5"}
            sale["sale_price_effective_date"] = f"2020-01-01/{end.isoformat()}"
            path.write_text(merchant_table([{"id": f"a{n}", **sale} for n in range(4)]))
            await follower.refresh()
            await asyncio.sleep((end - datetime.now(UTC)).total_seconds())
            await follower.refresh()
            assert backend.catalog["a0"].price == 9

    backend, path = None, tmp_path / "feed.tsv"
    asyncio.run(check())


@pytest.mark.soak
def test_a_gateway_follows_a_url_and_status_shows_its_failure(environment, tmp_path):
    def status():
        command = [sys.executable, "-m", "nextclick", "status"]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True).stdout

    with (
        published(shop("a", range(4))) as site,
        Server(tmp_path, environment, "--catalog", site.url, "--refresh", 0.1) as server,
    ):
        site.body = shop("a", range(1, 5))
        eventually(lambda: held(server, "a", 5) == [1, 2, 3, 4])
        site.status = 500
        eventually(lambda: "answered 500" in status())
        assert held(server, "a", 5) == [1, 2, 3, 4]
        server.stop()
