"""What one caller without a key can do to everyone's lists."""

import io
import random

import pytest
from msgspec.structs import replace

from nextclick import Engine
from nextclick.events.rules import ListOptions
from tests.engine.clicks import at, event, ids_for, items_for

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


def with_history():
    engine = Engine()
    engine.learn(event(f"old{n}", "a", n * 30) for n in range(3000))
    return engine


def held_back_by_hour(engine, hours, besides=lambda hour, seconds: ()):
    """Each hour, thirty visitors come from one address. The engine is restored once a day."""
    counts = []
    for hour in range(hours):
        seconds, before = 2.5 * DAY + hour * 3600, engine.stats().held_back
        sender = f"{at(seconds).toordinal():012x}"
        engine.process(
            event(f"v{hour}-{n}", item, seconds, sender=sender) for n in range(30) for item in "ab"
        )
        counts.append(engine.stats().held_back - before)
        engine.process(besides(hour, seconds))
        if hour % 24 == 20:
            engine.snapshot(file := io.BytesIO())
            engine = Engine.restore(io.BytesIO(file.getvalue()))
    return counts


def refund(hour, seconds):
    return [event(f"earlier{hour}", "a", seconds, "refund")]


def test_after_an_upload_of_history_a_proxy_teaches_in_full_from_its_second_day():
    counts = held_back_by_hour(with_history(), 96)
    assert min(counts[:24]) >= 58 and not any(counts[24:])


def test_and_does_so_beside_other_events_of_a_server_that_confirms_its_orders():
    def orders(hour, seconds):
        return [event(f"v{hour}-{n}", "b", seconds, "purchase") for n in range(2)] + refund(hour, seconds)

    assert not any(held_back_by_hour(with_history(), 96, orders)[24:])


@pytest.mark.parametrize(
    "besides",
    [
        refund,
        lambda hour, seconds: [event(f"other{hour}", "a", seconds, sender=f"a{hour:011x}")],
        lambda hour, seconds: [
            event(f"other{hour}", "a", seconds, sender=f"a{hour:011x}"),
            *(event(f"other{hour}", item, seconds, "purchase") for item in "abc"),
        ],
        lambda hour, seconds: [
            *refund(hour, seconds),
            *(event(f"v{hour}-0", item, seconds) for item in "xyz"),
        ],
    ],
    ids=["keyed events", "other senders", "other senders' orders", "its own keyed views"],
)
def test_a_patient_stranger_stays_bounded_beside_one_other_visitor_an_hour(besides):
    assert min(held_back_by_hour(with_history(), 96, besides)) >= 58


def test_a_stranger_who_was_alone_is_bounded_as_soon_as_the_site_goes_live():
    def live(hour, seconds):
        return [event(f"o{n}", "a", seconds, sender=f"a{n:011x}") for n in range(10 if hour == 30 else 0)]

    counts = held_back_by_hour(with_history(), 48, live)
    assert not any(counts[24:31]) and min(counts[31:]) >= 58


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
