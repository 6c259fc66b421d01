"""Filters on the item in view, the event and dates; paths and spellings; and what changes cost."""

import random
from collections import Counter
from datetime import timedelta

import pytest

from nextclick import CatalogRow, Engine
from nextclick.catalog.filters import Context, conditions
from nextclick.engine.plans import Planner
from nextclick.events.rules import Block, Boost, Campaign, Cap, Filter, ListOptions, Require, Scenario
from nextclick.rules.files import read_rules
from tests.engine.clicks import at, event, ids_for, items_for, restored, set_rules, visits

CATEGORIES = ("Outdoor > Tents > Dome", "Outdoor > Tents > Tunnel", "Outdoor>Stoves", "Books")


def row(n, **changes):
    attributes = {"Product Type": CATEGORIES[n % 4], "brand": f"brand{n % 5}", "store": ("oslo", f"s{n % 7}")}
    fields = {"price": 10.0 + n, "attributes": attributes, "published_at": at(-3600 * n)}
    return CatalogRow(f"i{n}", **fields | changes)


@pytest.fixture
def engine():
    engine = Engine()
    engine.update_catalog(map(row, range(600)))
    engine.learn(visits(*(f"i{n} i{n + 1}" for n in range(300))))
    return engine


def numbers(engine, item=None, scenario="here", seconds=10, **fields):
    asked = event("asker", item, seconds, "request", scenario=scenario, **fields)
    return [int(each[1:]) for each in ids_for(engine, asked)]


def passing(engine, *filters, **fields):
    set_rules(engine, here=Scenario(top=100, filters=filters))
    return sorted(numbers(engine, **fields))


def test_same_category_other_brand_and_dearer(engine):
    upsell = [("product_type", "same"), ("brand", "different"), ("price", "higher")]
    filters = [Filter(name, relative=relation) for name, relation in upsell]
    assert passing(engine, *filters, item="i500") == [n for n in range(504, 600, 4) if n % 5]
    assert passing(engine, *filters, item="i599") == []
    assert passing(engine, Filter("price", relative="lower"), item="i3") == [0, 1, 2]


def test_the_item_in_view_is_the_pages_own_or_else_the_last_opened(engine):
    set_rules(engine, here=Scenario(filters=(Filter("brand", relative="same"),)))
    assert numbers(engine) == []
    shown = ids_for(engine, event("ann", "i2", 9), event("ann", "i3", 10, "dismiss", scenario="here"))
    later = ids_for(engine, event("bob", "i2", 9), event("bob", None, 10, "request", scenario="here"))
    assert {int(each[1:]) % 5 for each in shown + later} == {2} and "i2" not in shown


def test_a_filter_takes_its_values_from_the_events_facet(engine):
    here = Filter("store", facet="shop"), Filter("productType", facet="category")
    facets = {"shop": ("S3",), "category": ("outdoor > tents",), "brand": ("brand0",)}
    assert passing(engine, *here, facets=facets) == [n for n in range(600) if n % 7 == 3 and n % 4 < 2]
    assert len(passing(engine, *here)) == 100


def test_a_block_on_a_facet_hides_nothing_where_the_event_lacks_it(engine):
    set_rules(engine, hide=Block(filters=(Filter("brand", facet="hide"),)))
    assert len(passing(engine)) == 100
    assert {n % 5 for n in passing(engine, facets={"hide": ("brand0",)})} == {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("facets", "wanted"),
    [
        ({"price": ("14",)}, range(5)),
        ({"price": ("up to $14",), "sort": ("newest",)}, range(5)),
        ({"price": ("12-14", "20 – 21")}, [2, 3, 4, 10, 11]),
        ({"Price": ("607+",)}, [597, 598, 599]),
        ({"min_price": ("12",), "priceMax": ("14",)}, [2, 3, 4]),
        ({"price": ("..30",), "brand": ("Brand1", "brand2")}, [1, 2, 6, 7, 11, 12, 16, 17]),
        ({"brand": ("nobody's",)}, []),
    ],
)
def test_the_search_scenario_obeys_facets_that_name_attributes(engine, facets, wanted):
    options = ListOptions(top=20)
    assert sorted(numbers(engine, scenario="search", facets=facets, options=options)) == list(wanted)
    assert len(numbers(engine, scenario="item", facets=facets, options=options)) == 20
    set_rules(engine, search=Scenario(match_facets=False))
    assert len(numbers(engine, scenario="search", facets=facets, options=options)) == 20


def test_a_maximum_age_moves_with_the_time(engine):
    fresh = Filter("published_at", max_age_days=0.25)
    assert passing(engine, fresh) == list(range(6))
    assert passing(engine, fresh, seconds=4 * 3600 - 1) == [0, 1, 2]
    set_rules(engine, embargo=Block(filters=(Filter("published_at", max_age_days=0.27),)))
    assert passing(engine, Filter("price", max=15), seconds=4 * 3600) == [3, 4, 5]


def test_dates_are_bounds_for_any_attribute_and_a_last_day_counts_whole(engine, tmp_path):
    assert passing(engine, Filter("published_at", min="2026-03-01", max="2026-03-01")) == list(range(10, 34))
    engine.update_catalog(row(n, attributes={"expires": f"2026-04-0{n}"}) for n in (1, 2, 3))
    toml = '[r]\nkind = "require"\nfilters = [{ attribute = "expires", min = 2026-04-02 }]'
    (tmp_path / "r.toml").write_text(toml)
    assert passing(engine, *read_rules(tmp_path / "r.toml")[0].rule.filters) == [2, 3]
    with pytest.raises(ValueError, match="a date like"):
        Filter("expires", min="soon")


def test_latest_lists_what_has_been_published_under_the_filters(engine):
    engine.update_catalog([row(1, available=False), row(900, published_at=at(0) + timedelta(1))])
    set_rules(engine, here=Scenario(strategy="latest"))
    assert numbers(engine, "i2") == [0, 3, 4, 5, 6]
    for test, wanted in [
        (Filter("brand", none_of=("brand0",)), [2, 3, 4, 6, 7]),
        (Filter("price", min=500, max=510), [490, 491, 492, 493, 494]),
    ]:
        assert numbers(engine, options=ListOptions(filters=(test,))) == wanted
    set_rules(engine, cap=Cap(attribute="brand", most=1), no=Block(item_id="i3"))
    assert numbers(engine) == [0, 2, 4, 6, 8]


def test_a_path_also_matches_its_beginnings(engine):
    def kinds(value):
        return {
            n % 4 for n in passing(engine, Filter("product type", any_of=(value,)), Filter("price", max=50))
        }

    assert kinds("Outdoor") == {0, 1, 2} and kinds("outdoor>tents") == {0, 1}
    assert kinds("Outdoor > Stoves") == {2} and kinds("Tents") == kinds("Out") == set()


def test_an_attribute_has_one_spelling(engine):
    spellings = ("category", "Category", " CATEGORY_")
    engine.update_catalog(row(n, attributes={name: "knives"}) for n, name in enumerate(spellings))
    set_rules(engine, no=Block(filters=(Filter("category", any_of=("Knives",)),)))
    assert passing(engine, Filter("price", max=14)) == [3, 4]


def test_a_cap_holds_for_each_of_several_values(engine):
    tags = {n: ("sale", f"t{n}") if n < 500 else (f"t{n % 9}",) for n in range(600)}
    engine.update_catalog(row(n, attributes={"tags": each}) for n, each in tags.items())
    set_rules(engine, cap=Cap(attribute="Tags", most=2), here=Scenario(top=8))
    shown = numbers(engine, "i5")
    assert len(shown) == 8 and max(Counter(tag for n in shown for tag in tags[n]).values()) == 2


def test_a_boost_may_compare_with_the_item_in_view(engine):
    set_rules(engine, up=Boost(filters=(Filter("brand", relative="same"),), factor=1000))
    assert numbers(engine, "i10")[0] % 5 == 0 and numbers(engine, "i11")[0] % 5 == 1


def test_under_a_narrow_filter_the_ranker_orders_a_full_list(engine):
    set_rules(engine, narrow=Require(filters=(Filter("price", min=560),)))
    items = items_for(engine, event("ann", "i3", 9))
    assert len(items) == 5 and all(item.score > 0 for item in items)


def test_a_change_of_rows_makes_no_plan_anew(engine, monkeypatch):
    campaigns = {
        f"c{n}": Campaign(filters=(Filter("price", min=n, max=n),), importance=-n) for n in range(5, 106)
    }
    set_rules(engine, **campaigns)
    numbers(engine)
    monkeypatch.setattr(Planner, "plan", None)
    engine.update_catalog([row(77, price=5.0)])
    assert numbers(engine)[0] == 77


def test_the_index_follows_any_changes_and_a_restore():
    draw, engine = random.Random(1), Engine()
    for turn in range(12):
        few = 3 if turn % 4 == 3 else 400  # now and then most values go, which empties leaves
        engine.update_catalog(
            CatalogRow(
                f"i{n}",
                price=float(draw.randrange(-5, few)),
                attributes={
                    "tags": tuple(f"t{draw.randrange(few)} > x" for _ in range(draw.randrange(few) % 9))
                },
            )
            for n in draw.sample(range(1500), 1200)
        )
        engine.remove_from_catalog(f"i{n}" for n in draw.sample(range(1500), 50))
        engine = restored(engine) if turn % 5 == 4 else engine
        low = draw.randrange(-5, 300)
        for test in (
            Filter("price", min=low, max=low + 9),
            Filter("tags", any_of=(f"t{low}", f"t{low + 7} > x")),
        ):
            [condition] = conditions([test], Context())
            wanted = {each for each, row in engine.catalog.items() if condition.holds(each, row)}
            found = {f"i{n}" for n in passing(engine, test)}
            assert found <= wanted and len(found) == min(len(wanted), 100)


def test_values_that_no_item_has_any_more_take_no_room():
    engine = Engine()
    for turn in range(8):
        engine.update_catalog(CatalogRow(f"i{n}", attributes={"batch": f"b{turn}-{n}"}) for n in range(1000))
    values, leaves = engine._state.model.filters.entries.used
    assert values == 2000 and leaves < 16


def test_an_embedding_is_kept_in_single_precision():
    engine, given = Engine(), CatalogRow("a", embedding=(0.1, -2.5) * 192)
    engine.update_catalog([given])
    catalog = engine.catalog
    assert (
        catalog["a"].embedding == pytest.approx(given.embedding) and len(catalog.packed["a"]) < 4 * 384 + 40
    )
    assert catalog.holds(given) and catalog.holds(catalog["a"]) and not catalog.holds(CatalogRow("a"))
