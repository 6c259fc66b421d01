"""What the engine believes of orders and refunds, seen in the figures of its sessions."""

import io
from datetime import timedelta

import pytest

from nextclick import Engine
from nextclick.events.contract import Event, OrderLine
from tests.analytics.visits import NOON, summarise

STRANGER = "f" * 16


def order(visitor, value, minutes=0, item="tent", **fields):
    return Event(visitor, "purchase", NOON + timedelta(minutes=minutes), item, value=value, **fields)


def honest(count, scale=1):
    """Each from an address of their own."""
    return [order(f"v{n}", scale * (20 + n % 60), sender=f"{n:016x}") for n in range(count)]


def total_of(events, catalog=()):
    """With a restore halfway."""
    engine, half, file = Engine(), len(events) // 2, io.BytesIO()
    engine.update_catalog(catalog)
    sessions = engine.process(events[:half]).sessions
    engine.snapshot(file)
    engine = Engine.restore(io.BytesIO(file.getvalue()))
    sessions += engine.process(events[half:]).sessions + engine.close_sessions().sessions
    return summarise(sessions)


@pytest.mark.parametrize("before", [0, 100])
def test_a_strangers_huge_order_is_set_aside(before):
    clean = total_of(honest(before)).total()
    total = total_of([*honest(before), order("mallory", 9e11, sender=STRANGER)]).total()
    assert (total.revenue, total.purchase, total.sessions, total.implausible) == (
        clean.revenue,
        before,
        before,
        1,
    )


@pytest.mark.parametrize(
    ("kind", "value"), [("purchase", 1), ("purchase", 50), ("purchase", 700), ("refund", 700)]
)
def test_one_sender_has_a_small_effect_under_any_number_of_ids(kind, value):
    flood = [
        Event(f"m{n}", kind, NOON, "tent", value=value, order_id=str(n % 2), sender=STRANGER)
        for n in range(200)
    ]
    clean, total = total_of(honest(300)).total(), total_of(honest(300) + flood).total()
    assert abs(total.revenue - clean.revenue) < 0.08 * clean.revenue
    assert total.purchase - clean.purchase <= 13 and total.implausible >= 187


def test_honest_orders_are_believed():
    shared = [order(f"office{n}", 45, sender=STRANGER) for n in range(8)]
    keyed = [order("wholesale", 250_000)]
    television = [order("ann", 2400, item="tv", sender="a" * 16)]
    total = total_of(honest(50) + shared + keyed + television, [{"item_id": "tv", "price": 2400}]).total()
    assert (total.purchase, total.implausible) == (60, 0)


def test_a_currency_of_large_numbers_is_learned_from_five_orders():
    assert total_of(honest(100, scale=20_000)).total().implausible == 5


def test_a_sender_is_believed_again_the_next_day():
    days = [order(f"m{day}-{n}", 30, 1440 * day, sender=STRANGER) for day in range(3) for n in range(12)]
    assert total_of(days).total().purchase == 30


@pytest.mark.parametrize(
    ("refunds", "left"),
    [
        ([{}], 0),
        ([{"item_id": "peg"}], 103),
        ([{"lines": (OrderLine("peg", 2),), "item_id": "peg"}], 100),
        ([{"value": 120}], 0),
        ([{"item_id": "tent"}, {}], 0),
    ],
)
def test_a_refund_by_the_orders_id_takes_back_what_was_paid(refunds, left):
    lines = (OrderLine("tent", 1, 100), OrderLine("peg", 2, 3))
    bought = order("ann", 106, item=None, item_ids=("tent", "peg"), lines=lines, order_id="o1")
    later = [Event("user:7", "refund", NOON + timedelta(days=3), order_id="o1", **each) for each in refunds]
    assert total_of([bought, *later]).total().revenue == left


def test_without_lines_the_catalogs_prices_share_an_order():
    engine = Engine()
    engine.update_catalog([{"item_id": "phone", "price": 377}, {"item_id": "charger", "price": 27}])
    shown = engine.process([Event("ann", "view", NOON, "phone")]).lists[0]
    click = Event("ann", "view", NOON, "charger", recommendation_id=shown.recommendation_id)
    engine.process([click, order("ann", 404, item=None, item_ids=("phone", "charger"))])
    assert summarise(engine.close_sessions().sessions).results_by()[()].revenue == 27


def test_the_sites_server_can_confirm_orders_that_were_not_believed_of_a_page():
    from_pages = [order(f"office{n}", 30, order_id=str(n), sender=STRANGER) for n in range(25)]
    from_server = [order(f"office{n}", 30, order_id=str(n)) for n in range(25)]
    total = total_of(from_pages + from_server + from_pages).total()
    assert (total.purchase, total.revenue, total.implausible) == (25, 750, 15)
