"""`nextclick backfill --embedded`."""

from datetime import UTC, datetime

import pytest

from nextclick import CatalogRow, Event
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import ListOptions
from nextclick.kafka.config_reader import read_erasures
from tests.api.harness import Server, ids
from tests.hosts.harness import eventually, view

ITEMS = ("tent", "stove", "lamp", "rope", "hook", "map", "recalled", "removed", "pinned", "mug")
ASKED = [
    {"visitor_id": "at-tent", "item_id": "tent", "options": ListOptions(top=1, strategy="neighbours")},
    {"visitor_id": "at-rope", "item_id": "rope", "scenario": "next"},
    {"visitor_id": "stranger", "options": ListOptions(top=100)},
    {"visitor_id": "buyer", "options": ListOptions(top=100)},
    {"visitor_id": "bargain-hunter", "scenario": "offers"},
]


def files(server):
    return {path.name: path.read_bytes() for path in server.data.iterdir() if path.suffix != ".lock"}


@pytest.fixture
def server(tmp_path):
    """Still running. Its file has a snapshot, and a journal after it."""
    with Server(tmp_path / "embedded") as server:
        server.call("PUT", "/v1/catalog", [{"item_id": item, "title": item.title()} for item in ITEMS])
        server.call("PUT", "/v1/scenarios/next", {"top": 1, "strategy": "markov"})
        server.call("PUT", "/v1/rules/recall", {"kind": "block", "item_id": "recalled"})
        for number in range(5):
            for item in ("tent", "stove"):
                server.ask(f"camper-{number}", item_id=item)
        for visitor in ("erased", "erased-twice"):
            server.ask(visitor, item_id="removed")
            server.erase(visitor)  # which also writes a snapshot

        for number in range(5):
            for item in ("rope", "hook"):
                server.ask(f"climber-{number}", item_id=item)
        server.ask("buyer", type="purchase", item_id="lamp")
        server.call("DELETE", "/v1/catalog/removed")
        server.call("PUT", "/v1/rules/first", {"kind": "pin", "item_id": "pinned", "scenarios": ["offers"]})
        assert ids(server.ask("check", type="request", item_id="rope", scenario="next")) == ["hook"]
        yield server


def answers(site):
    before = len(site.recommendations())
    site.send([Event(type="request", **fields) for fields in ASKED])
    made = {each.visitor_id: each.items for each in site.recommendations(before + len(ASKED))[before:]}
    return [made[fields["visitor_id"]] for fields in ASKED]


def assert_moved(site, hidden_from_buyer, more_items=()):
    at_tent, at_rope, stranger, buyer, offers = answers(site)
    assert [(item.item_id, item.reason) for item in at_tent] == [
        ("stove", "Visitors who viewed Tent also viewed this")
    ]
    assert [(item.item_id, item.source) for item in at_rope] == [("hook", "paths")]
    shown = {item.item_id for item in stranger}
    assert shown == {*ITEMS, *more_items} - {"recalled", "removed"}
    assert shown - {item.item_id for item in buyer} == hidden_from_buyer
    assert (offers[0].item_id, offers[0].rule_id) == ("pinned", "first")
    before = len(site.rejects())
    site.send([view("erased", "tent")])
    assert site.rejects(before + 1)[-1].reason == "visitor was erased"


@pytest.mark.soak
def test_the_first_worker_starts_with_what_a_killed_server_had(make_site, server, tmp_path):
    site, later = make_site(), datetime.now(UTC)
    assert "has no nextclick.db" in site.run("backfill", "--embedded", tmp_path, status=1)
    assert "Stop it first" in site.run("backfill", "--embedded", server.data, status=1)
    assert not site.messages(site.topics.catalog)

    server.kill()
    before = files(server)
    assert before["nextclick.db-wal"]
    site.publisher.erasure("erased-twice", later).result()
    assert "from generation initial to moved" in site.run(
        "backfill", "--embedded", server.data, "--name", "moved"
    )
    assert files(server) == before
    erased = read_erasures(site.settings, site.cluster)
    assert erased[visitor_hash("erased")] < erased[visitor_hash("erased-twice")] == later

    worker = site.start_worker()
    assert_moved(site, {"lamp"})
    worker.stop()
    assert "moved.snapshot" in site.start_worker().logged("Loaded a snapshot")[0]["file"]
    assert_moved(site, {"lamp"})


@pytest.mark.soak
def test_running_workers_switch_and_keep_what_they_had(make_site, server):
    site = make_site(partitions=2)
    workers = [site.start_worker(wait=False), site.start_worker(wait=False)]
    site.publisher.catalog([CatalogRow("kayak")]).result()
    site.send([Event("buyer", "purchase", item_id="mug")])
    site.settle()
    server.stop()

    assert "has learned 25 events" in site.run("backfill", "--embedded", server.data)
    for worker in workers:
        worker.await_log("Switched the model")
        eventually(lambda each=worker: each.events_learned == 25)
    assert len(site.recommendations()) == 1
    assert_moved(site, {"lamp", "mug"}, ["kayak"])
