"""Features, as the ranker saw them for the latest list."""

import pytest

from nextclick import Engine
from nextclick_models.ranker.features import AT
from tests.engine.clicks import event, restored, visits

DAY = 86400


def features_of(engine, visitor, seconds, scenario="home", **fields):
    """By item, then by name."""
    engine.process([event(visitor, seconds=seconds, type="request", scenario=scenario, **fields)])
    model = engine._state.model
    example = model.ranker.examples[0]
    return {
        model.items.keys[item]: dict(zip(AT._fields, example["features"][:, lane].tolist(), strict=True))
        for lane, item in enumerate(example["items"][: example["size"]])
    }


def order(items, seconds, buyer="ann"):
    return event(buyer, seconds=seconds, type="purchase", item_ids=tuple(items.split()))


def test_a_visit_begins_with_its_first_event_whose_lines_share_one_count():
    engine = Engine()
    engine.process([*visits("door room"), order("a b c d", 0)])
    found = features_of(restored(engine), "bob", 1)
    counts = {item: 4 * features["entries_2_weeks"] for item, features in found.items()}
    assert counts == pytest.approx({"door": 1, "room": 0} | dict.fromkeys("abcd", 0.25), abs=1e-3)
    assert found["door"]["clicks_ever"] == found["room"]["clicks_ever"] > 0


def test_a_purchase_recurs_by_weekday_and_by_hour():
    engine = Engine()
    engine.process(order(item, day * DAY) for item, day in [("a", 0), ("b", 1), ("a", 7), ("b", 10.5)])
    engine.process([order("b", 11.5 * DAY)])
    found = features_of(engine, "ann", 14 * DAY)
    assert [found[item]["bought_on_this_weekday"] for item in "ab"] == [1, 0]
    assert [found[item]["bought_at_this_hour"] for item in "ab"] == pytest.approx([0.5, -0.5])


def test_confidence_is_the_share_of_a_cart_items_orders_that_hold_the_candidate():
    engine = Engine()
    engine.process(order(f"tent {'pegs' if n % 4 else 'lamp'}", 0, f"b{n}") for n in range(200))
    engine.process(order("lamp oil", 0, f"c{n}") for n in range(200))
    found = features_of(engine, "bob", 1, "cart", item_ids=("tent",))
    shares = {item: features["order_best_confidence"] / 2 for item, features in found.items()}
    assert shares == pytest.approx({"pegs": 0.75, "lamp": 0.25, "oil": 0}, abs=0.01)


def test_a_carts_items_are_familiar_only_from_an_earlier_visit():
    engine = Engine()
    engine.process(order(items, 0, f"{items}{n}") for items in ("tea cup", "pen ink") for n in range(5))
    engine.process([order("tea", DAY), order("pen", 9 * DAY)])
    found = features_of(engine, "ann", 9 * DAY + 60, "cart", item_ids=("tea", "pen"))
    assert found["cup"]["cosines_with_familiar"] < 0 == found["cup"]["cosines_with_unfamiliar"]
    assert found["ink"]["cosines_with_familiar"] == 0 < found["ink"]["cosines_with_unfamiliar"]


def test_a_cart_recalls_what_its_buyer_last_ordered_with_it():
    engine = Engine()
    engine.process(order(["tea milk jam", "soap rice"][day % 2], day * DAY) for day in range(4))
    one, two = (features_of(engine, "ann", 9 * DAY, "cart", item_ids=("tea", it)) for it in ("soap", "milk"))
    assert two["jam"]["last_bought_with_cart"] > one["jam"]["last_bought_with_cart"] > 0
    assert two["rice"]["last_bought_with_cart"] == 0


def test_a_carts_bias_follows_the_hidden_lines_and_is_restored():
    engine = Engine()
    engine.process(order("tent", n, f"a{n}") for n in range(5))
    engine.process(order("pen ink", 10 + n, f"b{n}") for n in range(20))
    found = features_of(restored(engine), "bob", 60, "cart", item_ids=("pen",))
    assert found["tent"]["cart_bias"] < 0 < found["ink"]["cart_bias"]
