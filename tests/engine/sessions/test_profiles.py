import pytest

from nextclick import CatalogRow, Engine
from tests.engine.clicks import event, ids_for, items_for, visits


def weights(engine, visitor):
    return {(each.parameter, each.value): each.weight for each in engine.session(visitor).profile.keywords}


def test_a_parameter_weighs_by_its_use_and_the_steadiest_is_the_visitors_type():
    engine = Engine()
    engine.process(
        [event("ann", facets={"Price": ("120",), "city": (city,)}) for city in ("Oslo", "Riga", "ROME")]
    )
    cities = {("city", city): 1 / 6 for city in ("oslo", "riga", "rome")}
    assert weights(engine, "ann") == pytest.approx({("price", "100–150"): 1 / 2, **cities})
    assert engine.session("ann").profile.visitor_type == "price"


def test_interest_is_the_deepest_funnel_step():
    engine = Engine()
    steps = [
        ("a", "view"),
        ("a", "booking"),
        ("a", "view"),
        ("b", "price_check"),
        ("c", "view"),
        ("c", "dismiss"),
    ]
    engine.process([event("ann", item, type=kind) for item, kind in steps])
    profile = engine.session("ann").profile
    assert (profile.items, profile.clicks, profile.searches) == ({"a": 4, "b": 2}, 5, 0)


def test_each_click_adds_one_to_the_keywords_of_the_search_before_it():
    engine = Engine()
    engine.process(
        [event("ann", query="Red  TENT"), event("ann", "a"), event("ann", query="stove"), event("ann", "b")]
    )
    counts = {(each.parameter, each.value): each.clicks for each in engine.keywords("a")}
    assert counts == pytest.approx({("query", "red tent"): 1, ("word", "red"): 1, ("word", "tent"): 1})


def test_a_referrers_term_is_a_query_once():
    engine, referrer = Engine(), "https://find.example/?hl=en&q=red+tent"
    engine.process([event("ann", "a", referrer=referrer), event("ann", "b", referrer=referrer)])
    profile = engine.session("ann").profile
    assert (profile.referrer, profile.searches) == (referrer, 1) and ("query", "red tent") in weights(
        engine, "ann"
    )


def test_a_query_matches_an_equal_facet_value():
    engine = Engine()
    engine.process([*visits("x", "x", "x"), event("ann", facets={"city": ("Rome",)}), event("ann", "a")])
    best = items_for(engine, event("bob", query="rome"))[0]
    assert (best.item_id, best.reason) == ("a", "Chosen by visitors who searched for “rome”")


def test_a_misspelled_query_finds_what_the_right_one_did():
    engine = Engine()
    engine.process([*visits("x", "x", "x"), event("ann", query="battlefield"), event("ann", "a")])
    assert ids_for(engine, event("bob", query="batlefeild"))[0] == "a"


def test_the_catalog_answers_searches_and_views_before_any_click_on_its_items():
    engine = Engine()
    places = {"a": "Rome", "b": "Oslo", "c": "Rome", "d": "Oslo"}
    engine.update_catalog(CatalogRow(item_id, attributes={"city": city}) for item_id, city in places.items())
    engine.process(visits("z"))
    assert set(ids_for(engine, event("ann", facets={"city": ("oslo",)}))[:2]) == {"b", "d"}
    best = items_for(engine, event("bob", "a"))[0]
    assert (best.item_id, best.reason) == ("c", "Similar to a")


def test_any_text_comes_back_unchanged():
    engine, odd = Engine(), ["a/b:c", "007", "7", " x ", "ü\0'\"{}"]
    engine.process([event("a/b:c", query="a/b:c"), *(event("a/b:c", item) for item in odd)])
    assert sorted(ids_for(engine, event("007", query="a/b:c"))) == sorted(odd)
    assert engine.session("a/b:c").events[0].query == "a/b:c" and engine.session("7") is None
