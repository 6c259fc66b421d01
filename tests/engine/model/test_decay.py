"""The clock that item–item counts decay by."""

import pytest

from nextclick import Engine
from tests.engine.clicks import event, ids_for, restored, visits

DAY = 86400


def test_a_quiet_site_keeps_what_it_learned_months_ago():
    engine = Engine()
    engine.process(visits(*["tent pegs"] * 4))
    for month in range(1, 7):  # often enough that no item is forgotten as idle
        engine.process(visits("tent", "pegs", seconds=month * 30 * DAY))
    engine.process(visits("tent stove", seconds=181 * DAY))
    for each in engine, restored(engine):
        counts = {found.item_id: found.after for found in each.neighbours("tent")}
        assert counts == pytest.approx({"pegs": 4, "stove": 1}, rel=1e-3)
        assert ids_for(each, event("ann", "tent", 190 * DAY))[0] == "pegs"


def test_a_busy_site_forgets_by_the_calendar_though_its_nights_are_quiet():
    engine = Engine()
    engine.learn(visits("tent pegs"))
    for day in range(3):
        engine.learn([event(f"v{n}", "lamp", day * DAY + n * 10) for n in range(4000)])
    engine.learn([event("ann", "lamp", 3 * DAY)])
    assert engine.neighbours("tent")[0].after == pytest.approx(0.5 ** (3 / 30), rel=1e-3)
