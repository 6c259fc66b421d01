"""Rows of the BigQuery export of Google Analytics 4."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from nextclick.events.contract import EventType
from nextclick.events.trackers.tracked import (
    Product,
    TrackerEvent,
    an_object,
    custom_fields,
    epoch,
    first_given,
    objects,
    traits,
)

KEY_COLUMN = "user_pseudo_id"
# `search`, `add_to_cart`, `remove_from_cart`, `purchase` and `refund` have the contract's own names.
_TYPES: dict[str, EventType] = {
    "viewsearchresults": "search",
    "viewitem": "view",
    "begincheckout": "checkout",
    "screenview": "enter",
}


def recognises(record: Mapping[str, Any]) -> bool:
    return (
        "event_name" in record
        and "event_timestamp" in record
        and (KEY_COLUMN in record or "event_params" in record)
    )


def translate(record: Mapping[str, Any], received: datetime | None) -> TrackerEvent:
    parameters = {
        str(pair.get("key")): value
        for pair in objects(record.get("event_params"))
        for value in an_object(pair.get("value")).values()
        if value is not None  # a value has a field for each type, and fills one
    }
    order = an_object(record.get("ecommerce"))
    amount = order.get("refund_value" if record["event_name"] == "refund" else "purchase_revenue")
    fields = {
        "visitor_id": record.get(KEY_COLUMN),
        "type": record["event_name"],
        "timestamp": epoch(record["event_timestamp"]),
        "user_id": record.get("user_id"),
        "url": parameters.get("page_location"),
        "referrer": parameters.get("page_referrer"),
        "value": first_given(amount, parameters.get("value")),
        "order_id": first_given(order.get("transaction_id"), parameters.get("transaction_id")),
        "traits": traits(
            country=an_object(record.get("geo")).get("country"),
            device=an_object(record.get("device")).get("category"),
        ),
        **custom_fields(parameters),
    }
    products = [
        Product(first_given(item.get("item_id")), item.get("quantity"), item.get("price"))
        for item in objects(record.get("items"))
    ]
    if an_object(record.get("privacy_info")).get("analytics_storage") in ("No", False):
        fields["consent"] = False
    search = {"query": parameters.get("search_term")}
    return TrackerEvent(fields, _TYPES, {**record, "event_params": parameters}, products, search)
