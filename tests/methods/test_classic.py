"""The classic hybrid and its parts."""

from collections import Counter, defaultdict
from datetime import timedelta
from math import sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from nextclick import CatalogRow
from nextclick.evaluation import evaluate
from nextclick.events.contract import FUNNEL
from nextclick.events.rules import Campaign, RuleChange
from nextclick.simulator import TravelSite
from nextclick_models.base.steps import SESSION_STATE
from nextclick_models.methods.interest import like_levels
from tests.methods.shop import Shop, ids


def test_like_levels():
    visits = np.zeros(1, SESSION_STATE)
    visits["current"] = 5  # 12 clicks, so the mean is 2.4; the sixth item is of an earlier session
    visits["hits"][0, :6] = 1, 3, 4, 2, 2, 9
    visits["levels"][0, :6] = 6, 2, 1, 2, 1, 6
    assert like_levels(visits)[0, :6].tolist() == [2, 1, 0, 0, 0, 0]


def test_adjusted_cosine_by_hand():
    shop = Shop("cosine")
    # The weights of a, b, c and d are (1, 1, -1, -1) in the first session and (2, 1, -1, -2) in the second.
    shop.sessions("a a a b b b c d", "a a a a a b b b b c c d")
    # a·b = 1 + 2, |a|² = 1 + 4 and |b|² = 1 + 1. With c and d the product is negative.
    assert shop.scores("cosine", item_id="a") == approx({"b": 3 / sqrt(5 * 2)}, abs=1e-4)


def test_plain_cosine_stands_in_where_every_item_is_clicked_once():
    shop = Shop("cosine")
    shop.sessions("a b:add_to_cart", "a c", "b c")
    assert shop.scores("cosine", item_id="a") == approx({"b": 3 / sqrt(2 * 10), "c": 1 / 2}, abs=1e-4)


def test_sessions_teach_when_they_close_unless_they_are_too_short():
    shop = Shop("cosine", shortest_session=3)
    shop.visit("a b")
    shop.visit("a c d")
    assert not shop.scores("cosine", item_id="a")
    shop.engine.close_sessions()
    assert shop.scores("cosine", item_id="a").keys() == {"c", "d"}


def batch_cosine(sessions, ages):
    """Every pair's similarity, straight from the definition."""
    dots = defaultdict(Counter), defaultdict(Counter)
    for session, age in zip(sessions, ages, strict=True):
        clicks = {item: min(count, 8) for item, count in Counter(item for item, _ in session).items()}
        mean = sum(clicks.values()) / len(clicks)
        adjusted = {item: count - mean for item, count in clicks.items() if count != mean}
        plain = {item: max(FUNNEL[kind] for each, kind in session if each == item) for item in clicks}
        for weights, sums in zip((adjusted, plain), dots, strict=True):
            for a in weights if len(clicks) > 1 else ():
                for b in weights:
                    sums[a][b] += weights[a] * weights[b] * 0.5 ** (age / 30)
    found = defaultdict(dict)
    for sums in reversed(dots):
        for a, row in sums.items():
            found[a] |= {b: dot / sqrt(sums[a][a] * sums[b][b]) for b, dot in row.items() if b != a}
    return found


@settings(max_examples=30)
@given(
    st.lists(
        st.lists(
            st.tuples(st.sampled_from("abcdefg"), st.sampled_from(list(FUNNEL))), min_size=1, max_size=14
        ),
        min_size=4,
        max_size=20,
    )
)
def test_the_incremental_cosine_equals_the_batch_formula(sessions):
    shop = Shop("cosine", top=10)
    for session in sessions:
        shop.now += timedelta(days=3)
        shop.sessions(" ".join(map(":".join, session)))
    expected = batch_cosine(sessions, range(3 * len(sessions) - 3, -1, -3))
    for a in "abcdefg":
        found = shop.scores("cosine", item_id=a)
        for b in "abcdefg":
            assert found.get(b, 0) == approx(max(expected[a].get(b, 0), 0), abs=1e-3)


def test_weekdays_and_weekends_are_kept_apart_in_the_sites_time_zone():
    shop = Shop("day_cosine", time_zone="Pacific/Auckland", also_run=("cosine",))
    shop.sessions("hotel museum")
    shop.now += timedelta(days=4, hours=6)  # Friday in UTC, Saturday there
    shop.sessions("hotel beach")
    assert shop.scores("day_cosine", item_id="hotel").keys() == {"beach"}
    assert shop.scores("cosine", item_id="hotel", options={"strategy": "cosine"}).keys() == {
        "beach",
        "museum",
    }
    shop.now += timedelta(days=2)
    assert shop.scores("day_cosine", item_id="hotel").keys() == {"museum"}


def test_an_item_of_interest_outweighs_the_latest():
    shop = Shop("cosine")
    shop.sessions("liked x", "latest y")
    found = shop.visit("liked liked:price_check latest")
    assert [(item.item_id, item.score) for item in found[:2]] == [
        ("x", approx(1.5, 1e-3)),
        ("y", approx(1, 1e-3)),
    ]


def test_content_is_averaged_with_item_to_item():
    rows = {"a": "red tent", "twin": "red tent", "half": "red stove", "other": "blue map"}
    shop = Shop("classic", [CatalogRow(item_id, title) for item_id, title in rows.items()])
    shop.sessions("a half", "a other", "a other")
    # Item to item: half .58, other .82. Content: twin 1, half .5. The means are .54, .5 and .41.
    assert ids(shop.ask(item_id="a")) == ["half", "twin", "other"]


def taught():
    shop = Shop("classic")
    shop.sessions(*["a a1 a2 a3"] * 2, "b b1 b2 b3", "c c1 c2 c3")
    shop.sessions(*(f"?{word} {word}{number}" for word in ("sea", "ski", "spa") for number in range(4)))
    return shop


def test_five_slots_follow_the_last_action_then_clicks_and_searches():
    shop = taught()
    shop.engine.update_rules([RuleChange("sale", Campaign(item_id="offer", keywords=("ski",)))])

    clicking = shop.visit("?sea a b c")
    assert clicking[0].reason == "Visitors who viewed c also viewed this"
    assert Counter(item.source for item in clicking[1:]) == {"cosine": 3, "keywords": 1}

    searching = shop.visit("a ?sea ?sea ?ski")
    assert [item.reason for item in searching[:2]] == [
        "Featured",
        "Chosen by visitors who searched for “ski”",
    ]
    assert Counter(item.source for item in searching[2:]) == {"keywords": 2, "cosine": 1}


def test_the_first_slot_of_a_landing_page_follows_the_referrer():
    shop = taught()
    shop.sessions("z", "z", referrer="https://blog.example/post")
    assert shop.ask(type="enter", referrer="https://blog.example/other")[0].item_id == "z"
    assert shop.ask("other", type="enter", referrer="https://find.example/?q=spa")[0].item_id.startswith(
        "spa"
    )


def test_the_cascade_runs_both_ways():
    shop = Shop("classic")
    shop.sessions(*["a first"] * 4, *["a second"] * 3, *["a third"] * 2, "a fourth")
    shop.sessions(*["?sea top"] * 3, *["?sea third"] * 2, "?sea fourth")
    # Keywords lift "third" over "second", and similarity lifts "fourth" over "top".
    found = [(item.item_id, item.source) for item in shop.visit("?sea a")]
    assert found[:3] == [("first", "cosine"), ("third", "cosine"), ("fourth", "keywords")]


@pytest.mark.soak
def test_learned_beats_classic_by_classics_own_measures():
    site = TravelSite()
    results = evaluate(list(site.events(2500)), ["learned", "classic"], catalog=site.catalog()).results
    learned, classic = results["learned"].scores, results["classic"].scores
    assert learned.hit_accuracy.value > classic.hit_accuracy.value > 0.2
    assert learned.step_reduction.value > classic.step_reduction.value > 1
