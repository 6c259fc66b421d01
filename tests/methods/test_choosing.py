"""Re-ranking, critique and utility, and business goals."""

import pytest
from pytest import approx

from nextclick import CatalogRow
from nextclick.events.rules import Boost, RuleChange
from tests.methods.shop import Shop, ids

TENTS = [
    CatalogRow(item_id, price=price, attributes={"kind": kind, "brand": brand, "rating": rating})
    for item_id, price, kind, brand, rating in [
        ("this", 300.0, "dome", "north", 4.0),
        ("twin", 200.0, "dome", "north", 3.0),
        ("rival", 100.0, "dome", "south", 5.0),
        ("tarp", 50.0, "tarp", "south", 3.5),
        ("dear", 900.0, "dome", "north", 4.0),
    ]
]
RERANK = {"strategy": "rerank"}


def test_a_stranger_gets_the_sites_own_order_back_whole():
    shop, results = Shop("learned"), [f"result{number}" for number in range(60)]
    shop.sessions("result50 other", "result50")
    found = shop.ask(item_ids=results, options=RERANK)
    assert ids(found) == results
    assert found[0].reason == "Among your results" and abs(sum(item.score for item in found) - 1) < 1e-3


def test_results_are_reordered_by_what_the_session_viewed():
    shop = Shop("learned", TENTS)
    shop.sessions(*["map compass"] * 3)
    shop.visit("map", "walker")
    assert ids(shop.ask("walker", item_ids=["new", "tarp", "compass"], options=RERANK))[0] == "compass"
    shop.visit("this", "camper")
    assert ids(shop.ask("camper", item_ids=["new", "tarp", "dear"], options=RERANK)) == [
        "dear",
        "new",
        "tarp",
    ]


def test_a_search_may_carry_its_results():
    shop = Shop("learned")
    shop.sessions(*["?dome b"] * 3)
    found = shop.ask(type="search", query="dome", item_ids=["a", "b"], options=RERANK)
    assert (ids(found), found[0].source) == (["b", "a"], "keywords")


def critiqued(*critiques, **options):
    wishes = [{"attribute": attribute, "want": want} for attribute, want in critiques]
    return Shop("learned", TENTS).ask(item_id="this", options={"critiques": wishes, **options})


def test_like_this_but_cheaper():
    found = critiqued(("price", "lower"))
    # Of its kind, brand, rating and price range, they share two, one and none.
    assert [(item.item_id, item.score) for item in found] == [("twin", 0.5), ("rival", 0.25), ("tarp", 0)]
    assert [item.reason for item in found[1:]] == [
        "Like this, with the changes you asked for",
        "Chosen by what you asked for",
    ]


@pytest.mark.parametrize(
    ("critiques", "expected"),
    [
        ([("price", "lower"), ("Rating", "higher")], ["rival"]),
        ([("kind", "same"), ("brand", "different")], ["rival"]),
        ([("price", "higher"), ("kind", "different")], []),
        ([("weight", "lower")], []),
        ([("brand", "lower")], []),
    ],
)
def test_every_critique_holds_even_if_the_list_is_short(critiques, expected):
    assert ids(critiqued(*critiques)) == expected


def test_equally_good_items_come_in_the_catalogs_order():
    prices = [10.0 if number % 3 else 20.0 for number in range(1500)]
    rows = [CatalogRow(f"item{number}", price=price) for number, price in enumerate(prices)]
    options = {"preferences": [{"attribute": "price", "weight": -1}], "top": 4}
    assert ids(Shop("critique", rows).ask(options=options)) == ["item1", "item2", "item4", "item5"]


def test_utility_by_hand():
    preferences = [
        {"attribute": "price", "weight": -2},
        {"attribute": "rating"},
        {"attribute": "brand", "any_of": ["North"], "weight": 0.5},
    ]
    options = {"preferences": preferences, "filters": [{"attribute": "price", "max": 300}]}
    assert Shop("learned", TENTS).scores("critique", options=options) == approx(
        {"rival": 2 * 0.8 + 1, "tarp": 2 + 0.25, "twin": 2 * 0.4 + 0.5, "this": 0.5 + 0.5}
    )


def test_critiques_with_another_strategy_are_refused():
    options = {"strategy": "popular", "critiques": [{"attribute": "price", "want": "lower"}]}
    [reject] = (
        Shop("learned").engine.process([{"visitor_id": "v", "type": "request", "options": options}]).rejects
    )
    assert "need the strategy critique" in reject.detail


def test_a_boost_by_margin():
    margins = {"thin": 0.0, "fair": 1.0, "fat": 7.0}
    shop = Shop("popular", [CatalogRow(item_id, attributes={"margin": m}) for item_id, m in margins.items()])
    shop.sessions(*["thin"] * 4, *["fair"] * 3, *["fat"] * 2)
    shop.engine.update_rules([RuleChange("margin", Boost(by="margin", factor=1.5))])
    assert shop.scores("popular") == approx({"fat": 2 * 1.5**3, "fair": 3 * 1.5, "thin": 4}, 1e-3)
