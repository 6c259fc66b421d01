"""Features, as the ranker saw them for the latest list."""

import pytest

from nextclick import Engine
from nextclick_models.ranker.features import AT
from tests.engine.clicks import event, restored, visits

DAY = 86400


def home_features(engine, visitor, seconds):
    """By item, then by name."""
    engine.process([event(visitor, seconds=seconds, type="request", scenario="home")])
    model = engine._state.model
    example = model.ranker.examples[0]
    return {
        model.items.keys[item]: dict(zip(AT._fields, example["features"][:, lane].tolist(), strict=True))
        for lane, item in enumerate(example["items"][: example["size"]])
    }


def order(items, seconds):
    return event("ann", seconds=seconds, type="purchase", item_ids=tuple(items.split()))


def test_a_visit_begins_with_its_first_event_whose_lines_share_one_count():
    engine = Engine()
    engine.process([*visits("door room"), order("a b c d", 0)])
    found = home_features(restored(engine), "bob", 1)
    counts = {item: 4 * features["entries_2_weeks"] for item, features in found.items()}
    assert counts == pytest.approx({"door": 1, "room": 0} | dict.fromkeys("abcd", 0.25), abs=1e-3)
    assert found["door"]["clicks_ever"] == found["room"]["clicks_ever"] > 0


def test_a_purchase_recurs_by_weekday_and_by_hour():
    engine = Engine()
    engine.process(order(item, day * DAY) for item, day in [("a", 0), ("b", 1), ("a", 7), ("b", 10.5)])
    engine.process([order("b", 11.5 * DAY)])
    found = home_features(engine, "ann", 14 * DAY)
    assert [found[item]["bought_on_this_weekday"] for item in "ab"] == [1, 0]
    assert [found[item]["bought_at_this_hour"] for item in "ab"] == pytest.approx([0.5, -0.5])
