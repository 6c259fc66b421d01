from nextclick import CatalogRow, Engine, EngineSettings
from nextclick.events.rules import Block, Filter
from tests.engine.clicks import event, set_rules

DAY = 86400


def blocking(attribute, value):
    return Block(filters=(Filter(attribute, any_of=(value,)),))


def test_visitors_whose_exclusions_have_run_out_are_forgotten():
    engine = Engine()
    engine.process([event(f"buyer{day}", "tent", day * DAY, "purchase") for day in range(200)])
    assert len(engine._state.exclusions.by_visitor) < 35
    assert engine.excluded("buyer171") == ["tent"]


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


def test_values_that_no_item_has_any_more_are_forgotten():
    engine = Engine()
    set_rules(engine, block=blocking("batch", "b0"))
    for week in range(60):
        engine.update_catalog(CatalogRow(f"i{n}", attributes={"batch": f"b{week}-{n}"}) for n in range(10))
        engine.process([event("ann", "i0", week * 8 * DAY)])
    assert len(engine._state.model.filters.column("batch")._class_of) < 50
