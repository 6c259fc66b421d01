"""Association rules and the cart scenario."""

from random import Random

from pytest import approx

from nextclick.events.rules import RuleChange, Scenario
from tests.methods.shop import Shop, ids


def order(shop, *baskets):
    for basket in baskets:
        shop.sessions(" ".join(f"{item}:add_to_cart {item}:purchase" for item in basket.split()))


def test_support_confidence_and_lift_by_hand():
    shop = Shop("bought_together")
    order(shop, "tent pegs bag", "tent pegs", "tent pegs map", "tent bag", *["bag"] * 4)
    # Pegs: confidence 3/4 against 3/8 of all baskets.
    # The bag's lift is (2/4) / (6/8), and the map's support is 1.
    assert shop.scores("bought_together", item_id="tent") == approx({"pegs": 3 / 4 - 0.99 * 3 / 8}, 1e-3)


def test_views_make_no_basket():
    shop = Shop("bought_together")
    shop.sessions(*["tent:add_to_cart map pegs:price_check"] * 5)
    assert not shop.scores("bought_together", item_id="tent")


def test_the_shipped_cart_finds_a_planted_bundle_beside_a_bestseller():
    shop, random = Shop("learned"), Random(0)
    for number in range(300):
        basket = [f"noise{each}" for each in random.sample(range(40), 2)] + ["bag"] * (random.random() < 0.8)
        basket += ["camera", "card", "strap"] * (number % 15 == 0)
        shop.ask(f"buyer{number}", type="purchase", item_ids=basket)

    given = shop.ask(scenario="cart", item_ids=["camera"])
    assert set(ids(given)[:3]) == {"card", "strap", "bag"}  # four in five camera buyers do take a bag
    assert given[0].reason == "Bought together with camera"
    by_rules = shop.ask(scenario="cart", item_ids=["camera"], options={"strategy": "bought_together"})
    assert set(ids(by_rules)[:2]) == {"card", "strap"}

    shop.visit("camera:add_to_cart card:add_to_cart noise1", "shopper")
    remembered = ids(shop.ask("shopper", scenario="cart"))
    assert "strap" in remembered[:2] and len(remembered) == 4
    assert not {"camera", "card"} & set(remembered)


def test_the_cart_leaves_out_its_own_items_whatever_its_strategy():
    shop = Shop("learned")
    shop.engine.update_rules([RuleChange("cart", Scenario(strategy="popular"))])
    shop.visit("tent:add_to_cart stove", "shopper")
    assert ids(shop.ask("shopper", scenario="cart")) == ["stove"]
    assert set(ids(shop.ask("shopper"))) == {"tent", "stove"}
