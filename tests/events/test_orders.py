"""Orders, refunds and cart removals, in our own form and in each tracker's."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.events.contract import Event, OrderLine
from nextclick.events.cost import event_cost
from nextclick.events.files.order_rows import OrderRows
from nextclick.events.log import read_log
from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from tests.events import written
from tests.events.generated import seeded
from tests.events.written import SNOWPLOW, START

TENT, PEGS = OrderLine("tent", 1, 149), OrderLine("peg", 8, 0.5)
LINES = msgspec.to_builtins([TENT, PEGS])


def parse(record, **settings):
    return Parser(InputSettings(**settings)).parse(json.dumps(record), "here")


def bought(**fields):
    return parse({"visitor_id": "v", "type": "purchase", **fields})


def gist(event):
    return event.type, event.order_id, event.lines, event.value


def test_lines_give_the_items_and_a_value_that_is_absent():
    assert (bought(lines=LINES).item_ids, bought(lines=LINES).value) == (("tent", "peg"), 153)
    assert bought(lines=LINES, value=140).value == 140
    assert bought(lines=[{"itemId": 7, "qty": "2", "unit_price": "1,50"}]).lines == (OrderLine("7", 2, 1.5),)
    assert bought(item_id="peg", quantity=8, price=0.5).lines == (PEGS,)
    assert bought(type=None, order_id="o", item_id="peg").type == "purchase"
    assert bought(type="view", item_id="peg", price="on request").lines is None


def test_a_negative_purchase_is_a_refund_and_a_discount_is_no_item():
    for value in (-30, "($30.00)", "30,00-", "-30 EUR"):
        assert gist(bought(value=value)) == ("refund", None, None, 30)
    assert gist(bought(item_id="peg", quantity=-8, price=0.5)) == ("refund", None, (PEGS,), 4)
    assert bought(item_id="peg", quantity=-1).type == "refund"
    discounted = bought(lines=[*LINES, {"item_id": "coupon", "price": -3}, {"item_id": "x", "quantity": 0}])
    assert (gist(discounted), discounted.item_ids) == (("purchase", None, (TENT, PEGS), 150), ("tent", "peg"))


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("tent", "lines must be a list"),
        (["tent"], "a line must be an object"),
        ([{"sku": "tent"}], "a line's item_id is missing"),
        ([{"item_id": "a", "quantity": "some"}], "quantity must be a number"),
        ([{"item_id": "a", "quantity": 1e14, "price": 1e14}], "value is out of range"),
    ],
)
def test_wrong_lines(lines, reason):
    assert bought(lines=lines).reason == reason


amounts = st.none() | st.sampled_from([0, 1, -1, 2, -3, 0.1, 19.99])
ids = st.sampled_from("abc")


@seeded
@given(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["purchase", "refund", "remove_from_cart", "checkout"]), "value": amounts},
        optional={
            "lines": st.lists(st.fixed_dictionaries({"item_id": ids, "quantity": amounts, "price": amounts})),
            "item_id": ids,
            "item_ids": st.lists(ids, max_size=3),
            "quantity": amounts,
        },
    )
)
def test_any_order_has_no_negative_amount_and_reads_back_unchanged(fields):
    event = bought(**fields)
    if isinstance(event, Event):
        assert event.type == "checkout" or (event.value or 0) >= 0
        assert all(line.quantity > 0 and (line.price or 0) >= 0 for line in event.lines or ())
        assert {line.item_id for line in event.lines or ()} <= {event.item_id, *(event.item_ids or ())}
        assert Parser().parse(msgspec.json.encode(event), "") == event
    else:
        assert event.reason == "item_id is missing"


def test_a_large_order_costs_what_its_lines_do():
    largest = bought(lines=[{"item_id": number} for number in range(1000)])
    assert (event_cost(bought(lines=LINES)), event_cost(largest)) == (1, 56)
    assert event_cost(bought(url="x" * 60_000)) == 16
    assert bought(lines=[{"item_id": number} for number in range(1001)]).reason == "too many lines"


def segment(name, **properties):
    return {"type": "track", "anonymousId": "v", "event": name, "properties": properties}


def ga4(name, items, **ecommerce):
    row = written.ga4(Event("v", "view", START))
    return row | {
        "event_name": name,
        "items": items,
        "ecommerce": {"transaction_id": "(not set)"} | ecommerce,
    }


def snowplow(action, products, **entities):
    def described(name, data):
        return {"schema": f"{SNOWPLOW}.ecommerce/{name}/jsonschema/1-0-0", "data": data}

    contexts = [described("product", each) for each in products] + [
        *map(described, entities, entities.values())
    ]
    event = described("snowplow_ecommerce_action", {"type": action})
    common = {"e": "ue", "tv": "js-4", "duid": "v"}
    return common | {"ue_pr": json.dumps({"data": event}), "co": json.dumps({"data": contexts})}


def products(key):
    return [{key: "tent", "price": 149}, {key: "peg", "quantity": 8, "price": 0.5}]


@pytest.mark.parametrize(
    "record",
    [
        segment("Order Completed", order_id="o", revenue=150, total=160, products=products("product_id")),
        segment("Completed Order", orderId="o", total=150, products=products("id")),
        ga4("purchase", products("item_id"), transaction_id="o", purchase_revenue=150),
        snowplow("transaction", products("id"), transaction={"transaction_id": "o", "revenue": 150}),
    ],
)
def test_each_trackers_order(record):
    event = parse(record)
    assert (gist(event), event.item_ids) == (("purchase", "o", (TENT, PEGS), 150), ("tent", "peg"))


@pytest.mark.parametrize(
    "record",
    [
        segment("Order Refunded", order_id="o", total=4, products=products("product_id")[1:]),
        segment("Order Cancelled", order_id="o", products=products("sku")[1:]),
        ga4("refund", products("item_id")[1:], transaction_id="o", refund_value=4, purchase_revenue=None),
        snowplow("refund", products("id")[1:], refund={"transaction_id": "o", "refund_amount": 4}),
    ],
)
def test_each_trackers_refund(record):
    assert gist(parse(record)) == ("refund", "o", (PEGS,), 4)


def test_a_whole_order_is_refunded_by_its_id_alone():
    for record in (segment("Order Refunded", order_id="o"), ga4("refund", [], transaction_id="o")):
        assert gist(parse(record)) == ("refund", "o", None, None)


OLDER_REMOVAL = {
    "schema": f"{SNOWPLOW}/remove_from_cart/jsonschema/1-0-0",
    "data": {"sku": "peg", "quantity": 8, "unitPrice": 0.5},
}


@pytest.mark.parametrize(
    "record",
    [
        segment("Product Removed", **products("product_id")[1]),
        ga4("remove_from_cart", [{"item_id": "peg", "quantity": "8", "price": 0.5}]),
        snowplow("remove_from_cart", products("id")[1:]),
        {"e": "ue", "tv": "js-2", "duid": "v", "ue_pr": json.dumps({"data": OLDER_REMOVAL})},
    ],
)
def test_each_trackers_cart_removal(record):
    event = parse(record)
    assert (gist(event), event.item_id, event.item_ids) == (
        ("remove_from_cart", None, (PEGS,), 4),
        "peg",
        None,
    )


def test_a_trackers_odd_amounts_lose_no_event_and_a_view_has_no_lines():
    assert parse(segment("Product Added", sku="a", price="free", quantity=2)).lines == (OrderLine("a", 2),)
    assert parse(segment("Product Removed", sku="a", quantity=0)).item_id == "a"
    assert gist(parse(segment("Product Viewed", sku="a", price=5, quantity=1))) == ("view", None, None, None)


def test_lines_by_a_mapping():
    listed = [each | {"product_id": number} for number, each in enumerate(products("sku"))]
    call = segment("Order Completed", products=listed)
    assert parse(call, fields={"item_id": "properties.products.sku"}).lines == (TENT, PEGS)
    record = {"visitor_id": "v", "type": "purchase", "rows": listed}
    fields = {"item_id": "rows.sku", "quantity": "rows.quantity", "price": "rows.price"}
    assert parse(record, fields=fields).lines == (TENT, PEGS)


@pytest.mark.parametrize(
    ("columns", "tent", "pegs", "value"),
    [
        ("Qty,Unit Price", "1,149", "8,0.5", 153),
        ("quantity,value", "1,149", "8,4", 153),
        ("quantity,price,value", "1,149,140", "8,0.5,3", 143),
        ("quantity,price,value", "1,149,150", "8,0.5,150", 150),
        ("quantity,price,value", "1,149,160", "8,0.5,", 160),
    ],
)
def test_an_export_with_a_row_for_each_line(read, columns, tent, pegs, value):
    rows = [f"u,1,o,tent,{tent}", f"u,1,o,peg,{pegs}", f"u,1,o,peg,{pegs}", f"u,1,next,tent,{tent}"]
    (order, other), _ = read("\n".join([f"User ID,timestamp,Order ID,item_id,{columns}", *rows]))
    assert (order.visitor_id, gist(order)) == ("user:u", ("purchase", "o", (TENT, PEGS), value))
    assert (order.item_ids, other.order_id, other.item_id) == (("tent", "peg"), "next", "tent")


def test_a_total_is_never_taken_for_a_lines_price_and_a_doubt_is_told(tmp_path):
    def read(header, *cells):
        rows = [f"v,1,o,item{number},{each}" for number, each in enumerate(cells)]
        (tmp_path / "orders").write_text(
            "\n".join([f"visitor_id,timestamp,order_id,item_id,{header}", *rows])
        )
        with read_log(tmp_path / "orders") as log:
            [[order]] = log.events()
            assert "2 rows: 2 accepted" in log.summary()
            return order.value, [line.price for line in order.lines], "order's total" in log.summary()

    assert read("price,value", ",30", "20,30") == (30, [None, 20], False)
    assert read("value", "30", "") == (30, [None, None], False)
    assert read("value", "10", "20") == (30, [10, 20], False)
    assert read("value", "30", "30") == (60, [30, 30], True)


def test_snowplows_older_items_make_one_order(read):
    common = {"e": "ti", "tv": "js-2", "duid": "v", "dtm": "1710410400000", "ti_id": "o"}
    items = [{"ti_sk": "tent", "ti_pr": "149"}, {"ti_sk": "peg", "ti_pr": "0.5", "ti_qu": "8"}]
    [order], _ = read("\n".join(json.dumps(common | item) for item in items))
    assert gist(order) == ("purchase", "o", (TENT, PEGS), 153)


@seeded
@given(st.lists(st.tuples(st.sampled_from([None, "o", "p"]), ids)), st.integers(0, 9))
def test_joining_does_not_depend_on_where_a_block_ends(rows, cut):
    events = [Event("v", "purchase", START, item, order_id=order, value=2.0) for order, item in rows]
    whole, parts = OrderRows(), OrderRows()
    joined = whole.add(events) + whole.finish()
    assert parts.add(events[:cut]) + parts.add(events[cut:]) + parts.finish() == joined
    assert {(each.order_id, item) for each in joined for item in each.item_ids or [each.item_id]} == set(rows)
