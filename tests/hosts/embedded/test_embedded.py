"""The one file: crashes, restarts, erasure, and agreement with `replay`."""

import asyncio
import itertools
import json
import re
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import msgspec
import pytest

from nextclick.catalog.rows import flatten
from nextclick.events.contract import CatalogRow, Event
from nextclick.events.rules import Block, RuleChange
from nextclick.hosts.embedded import checkpointer, host, journal
from nextclick.settings import load_settings
from nextclick.simulator import TravelSite
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from tests.api.harness import Server, eventually, ids, new_id, start
from tests.console.harness import Merchandiser

OFTEN = {"NEXTCLICK_WORKER_SNAPSHOT_SECONDS": "0.1"}


def file_bytes(server):
    return b"".join(path.read_bytes() for path in server.data.glob("nextclick.db*"))


def stored_sessions(server, visitor):
    with closing(Database(server.data / "nextclick.db")) as database:
        return SqlReader(database).sessions(visitor)


def replayed(folder, events, *arguments):
    (folder / "events.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(events))
    assert start(folder, "replay", {}, "events.jsonl", "--out", "lists.jsonl", *arguments).wait() == 0
    return [json.loads(line) for line in (folder / "lists.jsonl").read_text().splitlines()]


def essence(made):
    return made["recommendation_id"], [
        (item["item_id"], item["score"], item["reason"]) for item in made["items"]
    ]


def test_lists_equal_those_of_replay_across_a_stop_and_a_crash(tmp_path):
    site = TravelSite(3)
    events = list(site.events(60, days=1))
    (tmp_path / "catalog.jsonl").write_bytes(
        msgspec.json.Encoder().encode_lines(map(flatten, site.catalog()))
    )
    expected = {made["event_id"]: made for made in replayed(tmp_path, events, "--catalog", "catalog.jsonl")}
    parts = [events[start : start + 7] for start in range(0, len(events), 7)]

    with Server(tmp_path, {}, "--catalog", "catalog.jsonl") as server:
        for number, part in enumerate(parts):
            if ending := {len(parts) // 3: server.stop, len(parts) * 2 // 3: server.kill}.get(number):
                ending()
                server.start()
            served = server.call("POST", "/v1/events", json.loads(msgspec.json.encode(part)), recommend=True)
            assert essence(served) == essence(expected[served["event_id"]])
        assert [
            each.event_count for each in eventually(lambda: stored_sessions(server, events[0].visitor_id))
        ]


def test_rule_changes_replay_faithfully(tmp_path):
    events, served = [], []
    changes = {
        4: ("PUT", {"kind": "pin", "item_id": "item-1"}),
        9: ("PUT", {"kind": "block", "item_id": "item-2"}),
        14: ("DELETE", None),
    }
    with Server(tmp_path) as server:
        for number in range(20):
            if number in changes:
                server.call(changes[number][0], "/v1/rules/changing", changes[number][1])
            event = {"visitor_id": f"visitor-{number % 3}", "item_id": f"item-{number % 7}"}
            served.append(server.call("POST", "/v1/events", event, recommend=True))
            events.append(event | {"timestamp": served[-1]["timestamp"]})
        (tmp_path / "rules.json").write_bytes(server.admin.get("/v1/rule-history").content)
    assert ids(served[4])[0] == "item-1"
    assert list(map(ids, replayed(tmp_path, events, "--rules", "rules.json"))) == list(map(ids, served))


def test_whatever_was_acknowledged_survives_kill_9(tmp_path):
    (tmp_path / "catalog.csv").write_text("item_id,title\na,A\nb,B\nc,C\n")
    (tmp_path / "rules.toml").write_text('[first]\nkind = "pin"\nitem_id = "a"\n')
    with Server(tmp_path, OFTEN, "--catalog", "catalog.csv", "--rules", "rules.toml") as server:
        token, acknowledged = server.token, dict.fromkeys("wxyz", 0)
        server.call("PATCH", "/v1/catalog", [{"item_id": "b", "available": False}])
        server.call("PUT", "/v1/rules/first", {"kind": "pin", "item_id": "c"})
        early = server.ask("early", item_id="a")

        def click(visitor):
            with suppress(httpx.TransportError):
                for count in itertools.count(1):
                    server.call("POST", "/v1/events", {"visitor_id": visitor, "item_id": "a"})
                    acknowledged[visitor] = count

        def has_a_snapshot():
            with closing(sqlite3.connect(server.data / "nextclick.db", timeout=60)) as connection:
                return connection.execute("SELECT last_number > 20 FROM snapshot").fetchone()[0]

        with ThreadPoolExecutor(4) as threads:
            clicking = threads.map(click, acknowledged)
            try:
                eventually(has_a_snapshot)
            finally:
                server.process.kill()
            list(clicking)
        server.kill()
        server.start()

        for visitor, count in acknowledged.items():
            kept = int(server.latest(visitor)["recommendation_id"].rpartition("-")[2])
            assert kept in (count, count + 1)
        assert server.token == token and server.latest("early") == early
        # The unchanged files have undone nothing.
        assert ids(server.ask(new_id(), type="request")) == ["c", "a"]

        assert start(tmp_path, "serve", {}, "--port", 0).wait() == 1
        assert "Another server is using" in server.log


def test_erasure_and_refused_consent_leave_nothing_in_the_file(tmp_path):
    ann, bob = "ann-who-asks-to-be-forgotten", "bob-who-stays-on-the-record"
    with Server(tmp_path, OFTEN) as server:
        for day, visitor in itertools.product("12", (ann, bob)):
            server.ask(visitor, item_id="tent", user_id=f"user-{visitor}", timestamp=f"2024-05-0{day}")
        server.admin.post("/v1/events", json={"visitor_id": ann, "type": "wink"})
        private = dict.fromkeys(("visitor_id", "user_id", "url", "referrer", "event_id"), "kept-private")
        for kind in ("view", "wink"):
            server.anyone.post("/v1/events", json={**private, "type": kind, "item_id": "a", "consent": False})
        assert b"kept-private" not in file_bytes(server)
        eventually(lambda: stored_sessions(server, ann) and stored_sessions(server, bob))

        server.erase(ann)

        kept = file_bytes(server)
        assert bob.encode() in kept and ann.encode() not in kept and b"kept-private" not in kept
        server.kill()
        server.start()
        assert server.latest(ann)["fallback"] and "fallback" not in server.latest(bob)
        assert server.ask(ann, item_id="tent", timestamp="2024-05-02")["fallback"]
        assert server.ask(ann, item_id="tent")["recommendation_id"].endswith("-1")
        server.erase(bob)  # on a server that has read a snapshot
        assert bob.encode() not in file_bytes(server)

        server.ask(ann, item_id="tent")
        server.anyone.post("/v1/forget", json={"visitor_id": ann}).raise_for_status()
        server.kill()  # before the file is overwritten
        server.start()
        assert ann.encode() not in file_bytes(server)


def test_erasures_that_pour_in_share_snapshots_and_leave_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointer, "_PURGE_CREDIT_SECONDS", 0)
    monkeypatch.setattr(checkpointer, "_LONGEST_PURGE_DELAY", 1)
    visitors, snapshots, fork = [new_id() for _ in range(60)], [], checkpointer.fork_writer
    monkeypatch.setattr(checkpointer, "fork_writer", lambda *given: snapshots.append(1) or fork(*given))

    def left():
        kept = b"".join(path.read_bytes() for path in tmp_path.glob("nextclick.db*"))
        return [visitor for visitor in visitors if visitor.encode() in kept]

    async def run():
        async with host.embedded(load_settings(), tmp_path) as backend:
            await backend.submit([Event(visitor, "view", item_id="tent") for visitor in visitors])
            for visitor in visitors[:50]:
                await backend.erase([visitor], "on_return_unless_busy")
            assert len(snapshots) < 10
            while left() != visitors[50:]:
                await asyncio.sleep(0.05)
            await backend.erase(visitors[50:], "on_return")
            assert not left()

    asyncio.run(run())


def test_in_a_large_file_an_erasure_is_overwritten_by_the_regular_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointer, "_MOST_BYTES_TO_PURGE", 0)
    visitor, settings = new_id(), load_settings(environ={"NEXTCLICK_WORKER_SNAPSHOT_SECONDS": "2"})

    def is_kept():
        return any(visitor.encode() in path.read_bytes() for path in tmp_path.glob("nextclick.db*"))

    async def run():
        async with host.embedded(settings, tmp_path) as backend, asyncio.timeout(60):
            await backend.submit([Event(visitor, "view", item_id="tent")])
            await backend.erase([visitor], "on_return_unless_busy")
            assert is_kept()
            while is_kept():
                await asyncio.sleep(0.05)

    asyncio.run(run())


def test_orders_and_changes_are_on_disk_before_they_are_acknowledged(tmp_path, monkeypatch):
    on_disk, sync = [0], journal.Journal.sync

    def noted_sync(self):
        number = self.last_number
        sync(self)
        on_disk.append(number)

    monkeypatch.setattr(journal.Journal, "sync", noted_sync)

    async def run():
        async with host.embedded(load_settings(), tmp_path) as backend:
            for change in (
                backend.submit([Event("ann", "purchase", item_id="tent")]),
                backend.submit([Event("ann", "refund", item_id="tent")], answer=True),
                backend.change_rules([RuleChange("no-tent", Block(item_id="tent"))]),
                backend.change_catalog([CatalogRow("tent")]),
                backend.patch_catalog([("tent", {"price": 1})]),
                backend.put_document("key/a", None),
                backend.erase(["ann"]),
            ):
                before = on_disk[-1]
                await change
                assert before < on_disk[-1] == backend._journal.last_number

    asyncio.run(run())


def test_clicks_are_answered_in_the_middle_of_long_work(tmp_path):
    rows, cart = [CatalogRow(str(number)) for number in range(2000)], tuple(map(str, range(1000)))

    async def run():
        async with host.embedded(load_settings(), tmp_path) as backend:
            for work in (
                backend.change_catalog(rows),
                backend.submit([Event(str(number), "add_to_cart", item_ids=cart) for number in range(50)]),
                backend.change_catalog(removed=cart * 2),
                backend.erase([str(number) for number in range(1000)]),
            ):
                working, numbers = asyncio.ensure_future(work), []
                while not working.done():
                    assert await backend.submit([Event("ann", "view", item_id="1")], answer=True)
                    numbers.append(backend._journal.last_number)
                assert len(numbers) >= 5 and working.exception() is None

    asyncio.run(run())


def test_pages_that_come_together_each_get_their_own_lists_in_order(tmp_path):
    pages = [
        [Event(f"v{page}", "request", event_id=f"{page}-{n}", page_id="p") for n in range(page % 4 + 1)]
        for page in range(8)
    ]

    async def run():
        async with host.embedded(load_settings(), tmp_path) as backend:
            await backend.change_catalog([CatalogRow(str(number)) for number in range(40)])
            return await asyncio.gather(*(backend.submit_for_lists(each, range(len(each))) for each in pages))

    for events, lists in zip(pages, asyncio.run(run()), strict=True):
        assert [made.event_id for made in lists] == [event.event_id for event in events]
        assert [made.recommendation_id[-1] for made in lists] == list("1234"[: len(events)])
        assert len({item.item_id for made in lists for item in made.items}) == 5 * len(events)


def test_keys_and_sign_outs_outlast_a_restart(tmp_path):
    with Server(tmp_path) as server:
        key = server.new_key("viewer")[1]
        with closing(Merchandiser(server)) as staying, closing(Merchandiser(server)) as leaving:
            cookies = [next(iter(each.cookies.values())) for each in (staying, leaving)]
            leaving.send_form("/logout")
        server.stop()
        server.start()
        name = f"nextclick_console{server.url.rpartition(':')[2]}"
        pages = [server.anyone.get("/console", headers={"Cookie": f"{name}={each}"}) for each in cookies]
        assert [page.status_code for page in pages] == [200, 303]
        assert server.anyone.get("/v1/rules", headers={"Authorization": f"Bearer {key}"}).status_code == 200


def test_the_documented_backup_is_whole_and_private(embedded, visitor):
    embedded.ask(visitor, item_id="a")
    manual = (Path(__file__).parents[3] / "docs/http.md").read_text()
    subprocess.run(
        re.search(".*VACUUM INTO.*", manual)[0], shell=True, cwd=embedded.folder, umask=0o022, check=True
    )
    copy = embedded.folder / "copy.db"
    assert copy.stat().st_mode & 0o777 == 0o600 and visitor.encode() in copy.read_bytes()


def test_events_wait_for_another_writer(embedded, visitor):
    with (
        closing(sqlite3.connect(embedded.data / "nextclick.db", timeout=60)) as other,
        ThreadPoolExecutor() as threads,
    ):
        other.execute("BEGIN IMMEDIATE")
        asking = threads.submit(embedded.ask, visitor, item_id="a")
        time.sleep(0.1)
        assert embedded.anyone.get("/healthz").status_code == 200 and not asking.done()
        other.rollback()
        assert "fallback" not in asking.result()


def test_a_quiet_stream_closes_its_sessions_once(tmp_path):
    async def run():
        async with host.embedded(load_settings(), tmp_path) as backend:
            await backend.submit([Event("ann", "view", item_id="tent")])
            backend._idle_since -= 1801
            while not backend.reader.sessions("ann"):
                await asyncio.sleep(0.05)
        async with host.embedded(load_settings(), tmp_path) as backend:
            assert await backend.inspect(lambda engine: engine.session("ann")) is None
            assert backend.reader.summary().total().sessions == 1

    asyncio.run(run())


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--port", "0", "--catalog", "absent.csv"], "absent.csv"),
        (["--port", "{port}"], "another --host or --port"),
    ],
)
def test_a_wrong_start_gets_one_line(embedded, tmp_path, arguments, advice):
    arguments = [each.format(port=embedded.url.rpartition(":")[2]) for each in arguments]
    assert start(tmp_path, "serve", {}, *arguments).wait() == 1
    [line] = (tmp_path / "serve.log").read_text().splitlines()
    assert advice in line


@pytest.mark.parametrize("blocks", [0, 16, 80])
def test_a_full_disk_at_start_gets_one_line(tmp_path, blocks):
    command = f"ulimit -f {blocks}; exec '{sys.executable}' -B -m nextclick serve --port 0"
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "nextclick-data" in line


def test_events_come_in_no_faster_than_closed_sessions_are_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointer, "_MAX_UNSTORED", 100)
    start_of_log = datetime.now(UTC) - timedelta(days=1)

    async def load():
        most = 0
        async with host.embedded(load_settings(environ={}), tmp_path) as backend:
            for hour in range(20):
                at = start_of_log + timedelta(hours=hour)
                await backend.submit([Event(f"{hour}-{n}", "view", at, "a") for n in range(50)])
                most = max(most, len(backend._state.closed))
        return most

    assert asyncio.run(load()) <= 200
    with closing(sqlite3.connect(tmp_path / "nextclick.db")) as database:
        assert database.execute("SELECT count(*) FROM sessions").fetchone() == (950,)
