"""Variants are one product, and with a catalog only its items are listed."""

import pytest

from nextclick import CatalogRow, Engine, EngineSettings
from nextclick.events.rules import Filter, ListOptions
from tests.engine.clicks import event, ids_for, restored, visits

SHIRTS = [CatalogRow(f"shirt-{size}", "Shirt", group="shirt", attributes={"size": size}) for size in "sml"]
OTHERS = [CatalogRow(item_id) for item_id in ("tie", "sock", "hat")]


@pytest.fixture
def engine():
    engine = Engine()
    engine.update_catalog([*SHIRTS, *OTHERS])
    return engine


def shirts(item_ids):
    return [item_id for item_id in item_ids if item_id.startswith("shirt")]


@pytest.mark.parametrize("named", ["shirt-m", "shirt"])
@pytest.mark.parametrize("kind", ["view", "purchase", "dismiss"])
def test_whatever_bars_a_variant_bars_its_group(engine, kind, named):
    assert not shirts(ids_for(engine, event("ann", named, type=kind)))
    assert bool(shirts(ids_for(engine, event("ann", "tie", 1)))) == (kind == "view")


def test_variants_share_what_is_learned(engine):
    engine.process(visits("shirt-s tie", "shirt tie", "hat", "hat", "hat", "hat"))
    assert ids_for(engine, event("ann", "shirt-l", 9))[0] == "tie"
    assert [(each.item_id, round(each.before)) for each in engine.neighbours("tie")] == [("shirt-s", 2)]


def test_a_list_shows_one_eligible_variant(engine):
    engine.process(visits("tie shirt-s", "tie shirt-l"))
    assert ids_for(engine, event("ann", "tie", 9))[0] == "shirt-s"
    medium = ListOptions(filters=(Filter("size", any_of=("m",)),))
    assert ids_for(engine, event("ann", "tie", 9, options=medium)) == ["shirt-m"]
    engine.remove_from_catalog(["shirt-s", "shirt-m"])
    assert shirts(ids_for(restored(engine), event("bob", "tie", 9))) == ["shirt-l"]
    engine.remove_from_catalog(["shirt-l"])
    assert not shirts(ids_for(engine, event("cy", "tie", 9)))


@pytest.mark.parametrize("clicked", ["shirt-m", "shirt"])
def test_what_was_learned_before_the_catalog_came_goes_to_the_product(clicked):
    engine = Engine()
    engine.process(visits(f"{clicked} tie", f"{clicked} tie", "hat", "hat", "hat"))
    engine.update_catalog([*SHIRTS, *OTHERS])
    assert ids_for(engine, event("ann", "shirt-l", 9))[0] == "tie"
    assert len(shirts(ids_for(engine, event("bob", "tie", 9)))) == 1


def test_a_group_and_an_item_may_have_the_same_number():
    engine = Engine()
    engine.update_catalog(
        [CatalogRow("1", group="2"), CatalogRow("2", group="1"), CatalogRow("3", group="1")]
    )
    assert ids_for(engine, event("ann", "2")) == ["1"]


def test_a_variant_may_leave_its_group(engine):
    engine.update_catalog([CatalogRow("shirt-s")])
    assert shirts(ids_for(engine, event("ann", "shirt-m"))) == ["shirt-s"]


@pytest.mark.parametrize("partial", [False, True])
def test_with_a_catalog_only_its_items_are_listed(partial):
    engine = Engine(EngineSettings(partial_catalog=partial))
    engine.update_catalog(OTHERS)
    engine.process(visits(*["tie /about"] * 3))
    assert ("/about" in ids_for(engine, event("ann", "tie", 9))) == partial
