"""Markov chains, click-stream trees and search paths."""

from random import Random

from pytest import approx

from nextclick.methods.sequences import Paths
from nextclick_models.base.signal import Sizes
from tests.methods.shop import Shop, ids


def test_a_smoothed_chain_by_hand():
    shop = Shop("markov")
    shop.engine._state.sources[Paths].arrays(Sizes(0, 0))["mixture"][:] = 1, 0, 0
    shop.sessions("a b", "a b", "a b", "a c")
    # After a, b came 3 times and c once. The node (start, a) was made a session later: b twice and c once.
    pooled = {"b": 3 / 6, "c": 1 / 6}
    first_order = {"b": (3 + 2 * pooled["b"]) / 6, "c": (1 + 2 * pooled["c"]) / 6}
    second_order = {"b": (2 + 2 * first_order["b"]) / 5, "c": (1 + 2 * first_order["c"]) / 5}
    assert shop.scores("paths", item_id="a") == approx(second_order, 0.01)
    assert shop.ask(item_id="a")[0].reason == "Visitors went on to this from a"


def test_a_longer_history_decides_what_the_last_page_cannot():
    shop = Shop("markov")
    # Seven ways through one hub are more than the kinds could tell apart.
    shop.sessions(*[f"from{way} hall hub to{way}" for way in range(7)] * 8)
    for way in range(7):
        assert shop.visit(f"from{way} hall hub")[0].item_id == f"to{way}"


def test_em_finds_kinds_of_behaviour_that_outlast_the_chains_memory():
    shop, random = Shop("markov"), Random(0)
    ways = {"tents": "pegs", "books": "lamps"}
    shop.sessions(*(f"{first} 1 2 3 4 {ways[first]}" for first in random.choices(list(ways), k=200)))
    for first, last in ways.items():
        best, second = shop.visit(f"{first} 1 2 3 4")[:2]
        assert best.item_id == last
        assert best.score > 2 * second.score


def test_time_on_page_chooses_between_paths_with_the_same_pages():
    shop, random = Shop("best_path"), Random(0)
    ways = {3: "prices", 240: "manual"}
    for pause in random.choices(list(ways), k=120):
        shop.visit(f"home product {ways[pause]}", pause=pause)
    for pause, last in ways.items():
        assert shop.visit("home product", pause=pause)[0].item_id == last


def test_the_best_matching_path_is_followed_ahead():
    shop = Shop("best_path")
    shop.sessions(*["home tents dome pegs till"] * 12, *["home books atlas"] * 12)
    found = shop.visit("home tents")
    assert ids(found)[:3] == ["dome", "pegs", "till"]
    assert found[2].reason == "Visitors went on to this from pegs"


def test_top_paths_start_where_visits_do():
    shop = Shop("top_paths")
    shop.sessions(*["home tents dome"] * 20, "blog post")
    found = shop.ask()
    assert ids(found)[:3] == ["home", "tents", "dome"]
    assert found[0].reason == "Other visits began here"


def test_the_next_search_to_try():
    shop = Shop("next_search")
    shop.sessions(*["?tent ?dome igloo"] * 6, *["?tent ?tarp sheet"] * 3, "?tent ?my-own-name x")
    found = [(item.item_id, item.reason, item.score) for item in shop.visit("?tent")]
    assert found == [
        ("igloo", "Try searching for “dome”", approx(0.6, 1e-3)),
        ("sheet", "Try searching for “tarp”", approx(0.3, 1e-3)),
    ]
    assert ids(shop.visit("?dome ?tent")) == ["sheet"]


def test_one_session_cannot_make_a_search_a_suggestion():
    shop = Shop("next_search")
    shop.sessions("?tent ?spam x " * 10)
    assert not shop.visit("?tent")


def test_a_facet_is_suggested_as_a_refinement():
    shop = Shop("next_search")
    for visitor in "abc":
        shop.ask(visitor, type="search", facets={"city": "Rome"})
        shop.ask(visitor, type="search", facets={"city": "Rome", "stars": "4"})
        shop.visit("palazzo", visitor)
    assert [item.reason for item in shop.ask(facets={"city": "Rome"})] == ["Try searching for stars: 4"]
