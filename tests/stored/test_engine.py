"""Released snapshots of the engine."""

import json
import lzma
import subprocess
import sys
from copy import deepcopy

import msgspec
import pytest

from nextclick import Engine, EngineSettings
from tests.stored.fixtures import FORMATS, assert_still_learned, ids, unpack
from tests.stored.shop import event


@pytest.fixture(scope="module")
def folder(release, tmp_path_factory):
    return tmp_path_factory.mktemp(release.name)


@pytest.fixture(scope="module")
def expected(release, folder):
    return unpack(release / "engine.tar.xz", folder)


@pytest.fixture(params=["as released", "saved again"])
def engine(request, expected, folder):
    path = folder / "engine.snapshot"
    if request.param == "saved again":
        with path.open("rb") as old, (path := folder / "again.snapshot").open("wb") as new:
            Engine.restore(old).snapshot(new)
    with path.open("rb") as file:
        return Engine.restore(file)


def plain(value):
    return json.loads(msgspec.json.encode(value))


def answers(engine, *events):
    return plain(engine.process(events).recommendations)


def outline(sessions):
    """What a session holds whichever lists it is given."""
    fields = ("session_id", "started_at", "ended_at", "event_count", "events")
    return {each["visitor_id"]: [each["profile"]["items"], *map(each.get, fields)] for each in sessions}


def test_settings_catalog_and_totals_are_kept(engine, expected):
    assert engine.settings.time_zone == "Europe/Rome"
    assert plain(dict(engine.catalog)) == expected["catalog"]
    for name in ("items", "open_sessions", "events_learned", "lists_judged", "hits"):
        assert getattr(engine.stats(), name) == expected["stats"][name]


def test_counts_are_kept(engine, expected):
    for item_id, rows in expected["neighbours"].items():
        found = {each.item_id: (each.after, each.before) for each in engine.neighbours(item_id)}
        assert found == {other: pytest.approx(counts, rel=1e-3) for other, *counts in rows}
    for item_id, rows in expected["keywords"].items():
        found = {(each.parameter, each.value): each.clicks for each in engine.keywords(item_id)}
        assert found == pytest.approx({(name, value): clicks for name, value, _, clicks in rows}, rel=1e-3)


def test_every_strategy_keeps_what_it_learned(engine, expected):
    for strategy, recorded in expected["requests"].items():
        assert_still_learned(strategy, answers(engine, *recorded["events"]), recorded["lists"])


def test_the_ranker_is_still_trained(engine, expected):
    """It learned that visitors go back to their first item. The same counts alone do not show that."""
    ranker = expected["ranker"]
    hits = sum(ids(answers(engine, *visit)[-1])[0] == visit[0]["item_id"] for visit in ranker["visits"])
    assert hits > (ranker["trained"] + ranker["untrained"]) / 2 > ranker["untrained"]


def test_open_sessions_go_on_and_close(engine, expected):
    expected = deepcopy(expected)
    sessions = plain(list(engine.open_sessions()))
    assert outline(sessions) == outline(expected["sessions"])
    assert [each["lists"] for each in sessions] == [each["lists"] for each in expected["sessions"]]
    assert {visitor: engine.partition_of(visitor) for visitor in expected["partitions"]} == expected[
        "partitions"
    ]
    assert "tent" in [keyword.value for keyword in engine.session("ann").profile.keywords]
    for recorded in [*expected["requests"].values(), expected["clicks"]]:
        engine.process(recorded["events"])
    closed = plain(engine.close_sessions().sessions)
    had_ids = {sent["event_id"] for each in sessions for sent in each["events"]}
    for sent in (sent for each in (*closed, *expected["closed"]) for sent in each["events"]):
        if sent["event_id"] not in had_ids:  # it came since, with none
            sent["event_id"] = ""
    assert outline(closed) == outline(expected["closed"])


def test_each_partition_keeps_its_clock(engine, expected):
    closed = engine.tick(3600, partition=1).sessions
    assert {each.visitor_id for each in closed} == {
        who for who, at in expected["partitions"].items() if at == 1
    }


def test_redeliveries_and_an_erased_visitors_events_are_refused(engine, expected):
    for again, partition in expected["redelivered"]:
        assert engine.process([again], partition=partition).redeliveries == 1
    (reject,) = engine.process([event("erased", -1, item_id="tent-0")]).rejects
    assert reject.reason == "visitor was erased"


def test_what_was_hidden_stays_hidden(engine):
    def everything(visitor):
        return set(ids(answers(engine, event(visitor, 0, "request", options={"top": 100}))[0]))

    shown = everything("stranger")
    assert set(engine.catalog) - shown == {"lamp-2", "sold-out"} and "map-5" not in shown
    assert (engine.excluded("cy"), engine.excluded("bob")) == (["tent-1"], ["lamp-1", "lamp-3"])
    assert "tent-1" not in everything("cy") and not {"lamp-1", "lamp-3"} & everything("bob")


def test_rules_are_kept_and_in_force(engine, expected):
    assert plain(dict(engine.rules)) == expected["rules"]
    search, offers, home = answers(
        engine,
        event("new", 0, "search", query="bargain"),
        event("new", 0, "request", scenario="offers"),
        event("new", 0, "request", scenario="home"),
    )
    assert ("map-9", "sale") in [(item["item_id"], item.get("rule_id")) for item in search["items"]]
    assert (ids(offers)[0], len(ids(offers)), home["experiment"]) == ("lamp-9", 4, "trial")


def test_a_users_own_source_gets_its_state_back(expected, folder):
    # In a process of its own, as a source stays registered.
    program = """
import json, sys, msgspec, nextclick
engine = nextclick.Engine.restore(open("followers.snapshot", "rb"))
sys.stdout.buffer.write(msgspec.json.encode(engine.process(json.load(sys.stdin)).recommendations))
"""
    recorded = expected["followers"]
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=folder, input=json.dumps(recorded["events"]).encode()
    )
    assert_still_learned("followers", json.loads(output), recorded["lists"])


def test_the_small_snapshot_opens_whole():
    with lzma.open(FORMATS[0] / "small.snapshot.xz") as file:
        engine = Engine.restore(file, EngineSettings(partial_catalog=True))  # the changelog's upgrade step

    def view(visitor, second, **fields):
        return {
            "visitor_id": visitor,
            "item_id": "tent",
            "timestamp": f"2026-03-02T09:00:0{second}Z",
            **fields,
        }

    assert engine.stats()[:3] == (3, 6, 3)
    assert engine.catalog["tent"].attributes == {"category": "shelter"} and list(engine.rules) == ["sale"]
    assert engine.excluded("ann") == ["stove"]
    assert engine.keywords("tent")[0].clicks == pytest.approx(1, rel=1e-3)
    assert engine.session("ann").profile.items == {"tent": 1, "stove": 6}
    assert engine.process([view("ann", 1, event_id="1")]).redeliveries == 1
    assert engine.process([view("erased", 0)]).rejects
    campaign, neighbour = engine.process([view("cy", 9)]).recommendations[0].items
    assert (campaign.rule_id, neighbour.reason) == ("sale", "Visitors who viewed Tent also viewed this")
