"""Matrix factorisation, returning visitors and cohorts."""

from datetime import timedelta
from math import sqrt
from random import Random

import numpy as np
from pytest import approx

from nextclick.events.contract import user_visitor, visitor_hash
from nextclick.methods import people
from nextclick_models.methods import factors
from tests.methods.shop import Shop, ids


def test_one_step_of_factorisation_by_hand(monkeypatch):
    monkeypatch.setattr(factors, "_dot", np.dot)
    monkeypatch.setattr(factors, "exp2", np.exp2)
    pair = np.zeros(2, factors.FACTORS).view(np.recarray)
    pair.vector[0, 0] = pair.vector[1, 1] = 1
    pair.squares = 0.75
    factors.train.py_func(pair[0], pair[1], 1)
    # The dot product was 0, so the error is 1/2 and the rate .5 / √(.75 + .25).
    assert pair.vector[0, :2] == approx([1 - 0.5 * 0.1, 0.5 * 0.5])
    assert pair.vector[1, :2] == approx([0.5 * 0.5, 1 - 0.5 * 0.1])


def test_factors_give_a_sparse_item_neighbours_that_it_never_met():
    shop, random = Shop("factors"), Random(0)
    for topic in ("tent", "book", "lamp", "shoe") * 100:
        shop.visit(" ".join(f"{topic}{number}" for number in random.sample(range(10), 4)))
    shop.visit("tent0 rare")
    found = shop.ask(item_id="rare")
    assert [(item.item_id[:4], item.source) for item in found] == [("tent", "factors")] * 5


def test_user_based_neighbours_by_hand():
    shop = Shop("similar_visitors")
    shop.sessions("a b x y", "a x z p q r s t u", "m n")
    shop.visit("a b", "me")
    scores = shop.scores("similar_visitors", "me", options={"top": 20})
    # The first shares two items of their four, the second one of their nine.
    first, second = 2 / sqrt(4), 1 / sqrt(9)
    assert scores == approx({"x": first + second, "y": first} | dict.fromkeys("zpqrstu", second), 1e-3)


def test_neighbours_are_of_the_last_thirty_days():
    shop = Shop("similar_visitors")
    shop.sessions("a old")
    shop.now += timedelta(days=31)
    shop.sessions("a new")
    assert shop.scores("similar_visitors", item_id="a").keys() == {"new"}


def test_a_returning_visitors_first_list_beats_the_popular_one():
    shop, random, hits = Shop("returning"), Random(0), {"returning": 0, "popular": 0}

    def taste(person):
        return f"genre{person % 10}-{random.randrange(8)}"

    for person in range(100):
        shop.visit(" ".join(taste(person) for _ in range(4)), f"person{person}")
    shop.now += timedelta(days=3)
    for person in range(100):
        wanted = taste(person)
        for name in hits:
            hits[name] += wanted in ids(shop.ask(f"person{person}", options={"strategy": name}))
    assert hits["returning"] > 50
    assert hits["popular"] < 15


def test_history_follows_a_user_across_devices_until_erased():
    shop = Shop("history")
    shop.visit("tent", "laptop", user_id="ann")
    shop.visit("stove", "tablet")
    shop.ask("tablet", type="enter", user_id="ann")  # what came before signing in is theirs too
    assert shop.scores("history", "phone", user_id="ann").keys() == {"tent", "stove"}
    assert not shop.scores("history", "another phone")
    assert not shop.scores("history", "phone", user_id="bob")
    assert not shop.scores("history", "laptop", user_id="ann", consent=False)

    shop.ask("laptop", type="sign_out")
    assert not shop.scores("history", "laptop")
    assert shop.scores("history", "tablet").keys() == {"tent", "stove"}

    shop.engine.erase(visitor_hash(user_visitor("ann")), shop.now)
    shop.now += timedelta(seconds=1)
    assert not shop.scores("history", "watch", user_id="ann")


def test_an_erased_visitor_is_nobodys_neighbour():
    shop = Shop("similar_visitors")
    shop.visit("a secret", "leaver")
    assert shop.scores("similar_visitors", item_id="a").keys() == {"secret"}
    shop.engine.erase(visitor_hash("leaver"), shop.now)
    assert not shop.scores("similar_visitors", item_id="a")


def test_a_shared_device_does_not_pass_one_users_history_to_the_next():
    shop = Shop("history")
    shop.sessions("ring", visitor="family", user_id="ann")
    shop.sessions("socks", visitor="family", user_id="bob")
    assert shop.scores("history", "bob's phone", user_id="bob").keys() == {"socks"}
    assert shop.scores("history", "ann's phone", user_id="ann").keys() == {"ring"}


def test_the_longest_idle_history_makes_room(monkeypatch):
    monkeypatch.setattr(people, "MOST_PEOPLE", 2)
    shop = Shop("history")
    for name in ("ann", "bob", "cem"):
        shop.sessions(f"{name}s", visitor=name, user_id=name)
    found = [set(shop.scores("history", "phone", user_id=name)) for name in ("ann", "bob", "cem")]
    assert found == [set(), {"bobs"}, {"cems"}]


def test_cohorts_by_hand():
    shop = Shop("cohorts")
    shop.sessions("skis", "skis", "skis sled skis", "sled", "once", traits={"country": "NO"})
    shop.sessions(*["towel"] * 9, traits={"country": "ES"})
    found = shop.ask(type="enter", traits={"Country": "no"})
    # Six counts and ten phantoms; the lasting share and the trending one are equal here.
    assert [(item.item_id, item.score) for item in found[:2]] == [
        ("skis", approx(6 / 16, 1e-3)),
        ("sled", approx(4 / 16, 1e-3)),
    ]
    assert [item.reason for item in found[1:3]] == ["Popular in your country", "Popular with other visitors"]


def test_cohorts_of_referrer_device_and_any_trait_last_the_session():
    shop = Shop("cohorts")
    signs = {
        "Popular with visitors who came from the same place": {
            "referrer": "https://www.forum.example/thread"
        },
        "Popular on devices like yours": {"user_agent": "Mozilla/5.0 (iPhone) Mobile/15E148 Safari/604.1"},
        "Popular with visitors like you": {"traits": {"plan": "pro"}},
    }
    for number, (reason, sign) in enumerate(signs.items()):
        for visitor in f"first{number}", f"second{number}":
            shop.ask(visitor, type="enter", **sign)
            shop.visit(f"item{number}", visitor)
        best = shop.ask(f"third{number}", type="enter", **sign)[0]
        assert (best.item_id, best.reason) == (f"item{number}", reason)
