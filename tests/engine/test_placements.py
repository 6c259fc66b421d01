"""Carts, home pages and pages of results."""

import random

import pytest

from nextclick import CatalogRow, Engine, EngineSettings
from nextclick.events.rules import ListOptions
from tests.engine.clicks import event, ids_for, items_for, restored, visits

DAY = 86400


def order(buyer, items, day):
    return event(buyer, seconds=day * DAY, type="purchase", item_ids=tuple(items.split()))


def home(visitor, day):
    return event(visitor, seconds=day * DAY, type="request", scenario="home")


def cart(visitor, items, day):
    return event(visitor, seconds=day * DAY, type="request", scenario="cart", item_ids=tuple(items.split()))


def results(visitor, items, seconds):
    options = ListOptions(strategy="rerank")
    return event(visitor, seconds=seconds, type="request", item_ids=tuple(items), options=options)


def test_results_come_back_under_the_ids_that_they_were_given_by():
    engine = Engine()
    engine.update_catalog(
        CatalogRow(f"{group}-{size}", group=group) for group in ("coat", "hat") for size in "SM"
    )
    given = ["coat", "unknown", "hat-M"]
    assert sorted(ids_for(engine, results("ann", given, 0))) == sorted(given)


@pytest.fixture(scope="module")
def grocer():
    """Everyone buys their own milk each week. A television is bought once."""
    engine, chance = Engine(), random.Random(1)
    engine.update_catalog(
        CatalogRow(f"{kind}{n}", attributes={"category": kind})
        for kind in ("milk", "tv", "jam")
        for n in range(12)
    )
    for week in range(20):
        for buyer in range(40):
            once = f"tv{buyer % 12}" if buyer % 20 == week else ""
            engine.process(
                [
                    order(
                        f"b{buyer}",
                        f"milk{buyer % 11} jam{chance.randrange(12)} {once}",
                        week * 7 + buyer / 10,
                    )
                ]
            )
    return engine


def test_a_cart_gets_what_is_bought_with_it_and_not_what_is_in_every_large_order():
    engine, chance = Engine(), random.Random(0)
    for number in range(60):
        bulk = " ".join(f"x{n}" for n in chance.sample(range(80), 40))
        engine.process(
            [
                order(f"small{number}", "pasta sauce", number / 10),
                order(f"large{number}", f"pasta bags {bulk}", number / 10),
            ]
        )
    best = items_for(engine, cart("ann", "pasta", 7))[0]
    assert (best.item_id, best.reason) == ("sauce", "Bought together with pasta")


def test_the_cart_scenario_follows_the_visitors_own_cart():
    engine = Engine()
    engine.process([order(f"b{n}", ["tent pegs", "stove gas"][n % 2], 0) for n in range(20)])
    engine.process(
        [
            event("ann", "tent", 5, "add_to_cart"),
            event("ann", "stove", 6, "add_to_cart"),
            event("ann", "tent", 7, "remove_from_cart"),
        ]
    )
    shown = ids_for(engine, event("ann", seconds=8, type="request", scenario="cart"))
    assert shown[0] == "gas" and "stove" not in shown


def test_home_leads_with_what_the_buyer_often_buys(grocer):
    best = items_for(restored(grocer), home("b3", 141))[0]
    assert (best.item_id, best.reason) == ("milk3", "You often buy this")


def test_home_learns_that_what_is_bought_alone_is_what_a_visit_is_for():
    """Each buyer has bought all their items equally often, and one of them by itself."""
    engine, chance = Engine(), random.Random(2)
    own = {f"b{n}": [f"i{item}" for item in chance.sample(range(40), 7)] for n in range(60)}
    for week in range(12):
        orders = [
            (week * 7 + chance.uniform(0, 6), buyer, lines)
            for buyer, (alone, *bulk) in own.items()
            for lines in (alone, " ".join(bulk))
        ]
        engine.process([order(buyer, lines, day) for day, buyer, lines in sorted(orders)])
    engine = restored(engine)
    assert sum(ids_for(engine, home(buyer, 85))[0] == items[0] for buyer, items in own.items()) >= 54


def test_a_bought_item_comes_back_only_if_its_kind_is_bought_again(grocer):
    engine = restored(grocer)
    engine.process([order("ann", "milk11 tv5", 140)])
    same_visit = ids_for(
        engine, event("ann", seconds=140 * DAY + 60, type="request", options=ListOptions(top=36))
    )
    later = ids_for(engine, event("ann", seconds=147 * DAY, type="request", options=ListOptions(top=36)))
    assert not {"milk11", "tv5"} & set(same_visit)
    assert "milk11" in later and "tv5" not in later


def test_after_a_phone_home_shows_what_buyers_came_back_for():
    engine, chance = Engine(), random.Random(3)
    engine.update_catalog(
        CatalogRow(f"{kind}{n}", f"{kind} {n}", attributes={"category": kind})
        for kind in ("phone", "case", "lamp")
        for n in range(10)
    )
    for day in range(300):
        phones = [f"phone{n}" for n in chance.sample(range(10), 4)]
        engine.process(
            [
                *(event(f"b{day}", phone, day * DAY + at) for at, phone in enumerate(phones)),
                order(f"b{day}", phones[-1], day + 0.001),
                event(f"b{day - 2}", f"case{chance.randrange(10)}", day * DAY + 200),
                event(f"other{day}", f"lamp{chance.randrange(10)}", day * DAY + 300),
            ]
        )
    shown = ids_for(engine, home("b299", 301))
    assert sum(item.startswith("case") for item in shown) >= 6


def test_results_keep_their_order_but_for_what_the_visitor_has_seen():
    engine, page = Engine(), [f"r{n}" for n in range(10)]
    assert ids_for(engine, results("ann", page, 0)) == page
    engine.process([event("ann", "r6", 5)])
    assert ids_for(engine, results("ann", page, 9)).index("r6") < 2


def test_results_learn_which_are_clicked():
    """These visitors take the result after the one that they took last."""
    engine, chance, hits = Engine(), random.Random(4), []
    for number in range(400):
        page, at = [f"r{n}" for n in chance.sample(range(300), 12)], chance.randrange(3, 10)
        engine.process(
            [results(f"v{number}", page, number * 60), event(f"v{number}", page[at], number * 60 + 1)]
        )
        hits.append(ids_for(engine, results(f"v{number}", page, number * 60 + 2))[0] == page[at + 1])
        engine.process([event(f"v{number}", page[at + 1], number * 60 + 3)])
    assert sum(hits[-100:]) >= 90


def test_an_items_page_learns_where_visitors_go_by_where_they_came_from():
    """Neither the door nor the hall alone says anything of the room."""
    engine, chance = Engine(), random.Random(6)
    paths = [f"door{door} hall{hall} room{(door + hall) % 2}" for door in range(2) for hall in range(2)]
    for number in range(300):
        engine.process(visits(chance.choice(paths), seconds=number * 60))
    engine = restored(engine)
    for number, (door, hall, room) in enumerate(map(str.split, paths)):
        best = items_for(engine, event(f"asker{number}", door, DAY), event(f"asker{number}", hall, DAY + 1))[
            0
        ]
        assert best.item_id == room and best.score > 0.9


def test_imported_clicks_count_at_their_age():
    engine = Engine(EngineSettings(strategy="popular"))
    engine.process(visits("fresh", "fresh", "fresh", seconds=60 * DAY))
    engine.process(visits(*["stale"] * 50))
    assert engine.popular(1)[0].item_id == "fresh"


def examples(engine, placement):
    return engine.ranker_stats()[placement][0]


def test_the_ranker_trains_however_many_visit_at_once():
    engine, crowd = Engine(), range(17_000)
    engine.learn(visits("a b", "b a"))
    for seconds, item in (10, "a"), (40, "b"):
        engine.process([event(f"v{number}", item, seconds) for number in crowd])
    assert examples(engine, "item") >= len(crowd)


def test_an_engine_that_only_learned_ranks_as_the_one_that_answered():
    owner, standby, chance = Engine(), Engine(), random.Random(5)
    events = []
    for number in range(200):
        path = [str(n) for n in chance.sample(range(30), 4)]
        events += visits(" ".join(path), seconds=number * 60)
        events += [
            results(f"b{number % 9}", path, number * 60 + 9),
            event(f"b{number % 9}", path[2], number * 60 + 10),
        ]
        events.append(order(f"b{number % 9}", " ".join(path[:3]), (number * 60 + 11) / DAY))
    owner.process(events)
    standby.learn(events)
    assert all(examples(owner, placement) for placement in ("item", "home", "cart", "results"))
    assert standby.ranker_stats() == owner.ranker_stats()
    asking = [event("ann", "1", DAY), home("b1", 1), cart("b2", "3 4", 1), results("b3", "56789", DAY)]
    assert restored(standby).process(asking).recommendations == owner.process(asking).recommendations
