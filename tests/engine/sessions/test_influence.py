"""What one caller without a key can do to everyone's lists."""

import random

import pytest
from msgspec.structs import replace

from nextclick import Engine
from nextclick.events.rules import ListOptions
from tests.engine.clicks import event, ids_for, items_for

STRANGER = "f" * 12
DAY = 86_400


@pytest.fixture(params=["no catalog", "catalog"])
def engine(request):
    """Twenty items are popular, and `rare` ones have had two clicks each."""
    engine, chance = Engine(), random.Random(0)
    if request.param == "catalog":
        engine.update_catalog({"item_id": f"{kind}{n}"} for kind in ("i", "rare") for n in range(20))
    for number in range(300):
        items = [f"rare{number // 2}"] if number < 16 else [f"i{n}" for n in chance.sample(range(20), 3)]
        engine.process(event(f"v{number}", item, number * 10, sender=f"{number:012x}") for item in items)
    return engine


def home(engine):
    return ids_for(engine, event("ann", seconds=4000, type="request", scenario="home"))


def test_made_up_ids_reach_no_list_and_take_no_room(engine):
    items = engine.stats().items
    for number in range(30):
        ids = tuple(f"fake{number}-{n}" for n in range(1000 if number else 8))
        engine.process([event(f"s{number}", None, 3000 + number, "purchase", item_ids=ids, sender=STRANGER)])
    assert engine.stats().items == items and not any("fake" in item for item in home(engine))


@pytest.mark.parametrize("take", [Engine.process, Engine.learn], ids=["owner", "replica"])
def test_many_purchases_under_new_ids_take_one_place_at_most(engine, take):
    take(engine, (event(f"s{n}", f"rare{n % 8}", 3700 + n, "purchase", sender=STRANGER) for n in range(200)))
    assert sum("rare" in item for item in home(engine)) <= 1
    assert engine.stats().held_back >= 190


def test_a_reason_never_holds_what_only_others_typed(engine):
    for number in range(5):
        facets = {"rude name": ("rude value",), "colour": ("red",)}
        engine.process(
            [
                event(f"s{number}", None, 3100, facets=facets, sender=f"{number:012x}"),
                event(f"s{number}", "i1", 3101),
            ]
        )
    asking = [
        event("ann", None, 3200, facets={"colour": ("red",)}),
        event("bob", "i1", 3200),
        event("cy", None, 3200, query="rude value"),
    ]
    assert not any("rude name" in item.reason for each in asking for item in items_for(engine, each))


def test_a_site_behind_one_proxy_still_learns():
    engine = Engine()
    engine.process(event(f"v{n}", item, n, sender=STRANGER) for n in range(200) for item in "ab")
    assert engine.stats().held_back == 0 and engine.neighbours("a")[0].after > 190


def test_and_does_so_under_each_new_days_name():
    engine = Engine()
    for day in range(3):
        engine.process(
            event(f"v{n}", item, day * DAY + n, sender=f"{day:012x}") for n in range(200) for item in "ab"
        )
    assert engine.stats().held_back == 0


def test_and_also_when_its_server_sends_their_orders_with_a_key():
    engine = Engine()
    for n in range(200):
        engine.process([event(f"v{n}", item, n, sender=STRANGER) for item in "ab"])
        engine.process([event(f"v{n}", "b", n, "purchase")])
    assert engine.stats().held_back == 0


def flood_taught(engine, seconds):
    before = engine.stats().held_back
    engine.process(event(f"s{n}", f"x{n}", seconds, sender=STRANGER) for n in range(1000))
    return 1000 - (engine.stats().held_back - before)


@pytest.mark.parametrize(("a_day", "pause_days"), [(1, 0), (200, 0), (200, 30)])
def test_a_site_that_sends_all_with_a_key_leaves_no_stranger_alone_or_with_months_of_allowance(
    a_day, pause_days
):
    engine = Engine()
    engine.process([event("early", "a", 0, sender=STRANGER)])
    engine.process(event(f"v{n}", "a", n * DAY // a_day) for n in range(60 * a_day))
    assert 60 <= flood_taught(engine, (60 + pause_days) * DAY) < 70


def test_one_days_flood_buys_no_influence_on_the_next(engine):
    for day, sender in enumerate([STRANGER, "e" * 12]):
        before = engine.stats().held_back
        engine.process(event(f"s{n}", f"x{n}", day * DAY + 4000, sender=sender) for n in range(10_000))
        assert engine.stats().held_back - before > 9900


def test_a_page_is_listed_only_once_several_visitors_have_opened_it():
    engine, shown = Engine(), []
    for number in range(3):
        engine.process([event(f"v{number}", "/orders/123", number)] * 5)
        shown.append(ids_for(engine, event(f"other{number}", None, number, "enter")))
    assert shown == [[], [], ["/orders/123"]]


def test_made_up_results_come_back_whole_and_are_not_kept(engine):
    def rerank(ids):
        asked = event("x", None, 3500, "request", item_ids=ids, sender=STRANGER)
        return ids_for(engine, replace(asked, options=ListOptions(strategy="rerank")))

    rerank(tuple(f"first{n}" for n in range(201)))
    items = engine.stats().items
    for number in range(5):
        ids = ("i3", *(f"fake{number}-{n}" for n in range(200)))
        assert sorted(rerank(ids)) == sorted(ids)
        engine.process([event("x", item, 3500, sender=STRANGER) for item in (ids[1], f"i{number}")])
    assert engine.stats().items == items
    assert not any(each.item_id.startswith("fake") for n in range(5) for each in engine.neighbours(f"i{n}"))
    engine.process([event("x", ids[5], 3500, "dismiss", sender=STRANGER)])
    assert set(ids) - set(rerank(ids)) == {ids[5]}
