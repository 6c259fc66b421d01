"""Missions, and the linked pages that augment them."""

from random import Random

from pytest import approx

from nextclick import CatalogRow
from tests.methods.shop import Shop, ids


def goals(items):
    return [item.item_id[:4] for item in items]


def test_two_interleaved_goals_are_separated_by_co_visits():
    shop, random = Shop("missions"), Random(0)
    for topic in ("tent", "book") * 30:
        shop.visit(" ".join(f"{topic}{number}" for number in random.sample(range(8), 3)))
    shop.sessions("tent0 book0 tent1", "book1 tent2")  # others mix their goals too, now and then
    assert goals(shop.visit("book0 tent0 book1 tent1")) == ["tent", "tent", "book", "tent", "tent"]
    assert goals(shop.visit("book0 tent0 tent1 book1")) == ["book", "book", "tent", "book", "book"]
    assert goals(shop.visit("tent0 tent1 tent2")) == ["tent"] * 5


def test_two_interleaved_goals_are_separated_by_content():
    rows = [
        CatalogRow(f"{topic}{n}", attributes={"category": topic})
        for topic in ("tent", "book")
        for n in range(8)
    ]
    shop = Shop("missions", rows)
    shop.sessions("book0 book5")
    found = shop.visit("book0 tent0 book1 tent1")
    assert goals(found) == ["tent", "tent", "book", "tent", "tent"]
    assert found[2].reason == "Visitors who viewed book0 also viewed this"


def page(item_id, topic=None, links=None):
    return CatalogRow(item_id, attributes={k: v for k, v in {"topic": topic, "links": links}.items() if v})


def test_hits_by_hand():
    shop = Shop("linked", [page("guide", "camp", ("tents", "stoves")), page("review", "camp", ("tents",))])
    shop.engine.update_catalog([page("tents", "camp"), page("stoves", "camp")])
    shop.visit("stoves tents", "reader")
    # The guide links to both authorities and the review to the better one: hubs 1 and 1/φ, plus .01.
    assert shop.scores("linked", "reader") == approx({"guide": 1.01, "review": 0.628}, abs=1e-3)


def test_a_new_linked_page_is_shown_and_an_unlike_one_is_not():
    shop = Shop("linked", [page("tents", "camp", "terms, gone"), page("terms", "legal")])
    shop.sessions(*["tents a b c d e f"] * 5)
    shop.engine.update_catalog([page("new guide", "camp", ("tents",))])
    found = shop.visit("tents")
    assert [(item.item_id, item.reason) for item in found if item.source == "linked"] == [
        ("new guide", "Links to tents")
    ]

    shop.engine.update_catalog([page("new guide", "camp")])
    assert not shop.scores("linked", item_id="tents")


def test_only_the_current_goal_is_augmented():
    shop = Shop(
        "linked", [page("a", "camp", ("a2",)), page("a2", "camp"), page("b", "cook", ("b2",)), page("b2")]
    )
    shop.visit("b a", "reader")
    assert shop.scores("linked", "reader").keys() == {"a2"}


def test_referrers_within_the_site_are_links():
    shop = Shop("linked")
    shop.visit("home", "reader", url="https://shop.example/")
    shop.visit(
        "buried", "reader", url="https://shop.example/x/y", referrer="https://shop.example/?utm_source=z"
    )
    shop.visit("found", "reader", url="https://shop.example/z", referrer="https://search.example/")
    found = shop.ask(item_id="home")
    assert (ids(found), found[0].reason, found[1].source) == (
        ["buried", "found"],
        "Linked from home",
        "popular",
    )
