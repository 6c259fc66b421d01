from nextclick import CatalogRow, Engine, EngineSettings
from nextclick.engine.sessions import visitors
from nextclick.events.rules import Block, Filter
from tests.engine.clicks import event, set_rules

DAY = 86400


def blocking(attribute, value):
    return Block(filters=(Filter(attribute, any_of=(value,)),))


def test_the_dismissals_of_the_longest_absent_make_room(monkeypatch):
    monkeypatch.setattr(visitors, "MOST_WITH_EXCLUSIONS", 30)
    engine = Engine()
    engine.process([event(f"picky{day}", "tent", day * DAY, "dismiss") for day in range(200)])
    assert len(engine._state.exclusions.by_visitor) == 30
    assert (engine.excluded("picky169"), engine.excluded("picky170")) == ([], ["tent"])


def test_the_heir_of_a_swept_number_does_not_inherit_its_attributes():
    engine = Engine(EngineSettings(partial_catalog=True))
    set_rules(engine, gone=blocking("available", False), red=blocking("colour", "red"))
    engine.update_catalog([CatalogRow("old"), CatalogRow("rose", attributes={"colour": "red"})])
    engine.process([event("ann", "old"), event("ann", "rose")])
    engine.remove_from_catalog(["old"])
    engine.process([event("bob", "x", 100 * DAY), event("bob", "x", 108 * DAY)])
    output = engine.process([event("cy", "heir", 108 * DAY), event("dee", "x", 108 * DAY)])
    assert engine.stats().items == 3
    assert output.lists[-1].item_ids == ("heir",)
