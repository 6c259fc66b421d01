"""Segment's calls and e-commerce events, which RudderStack shares."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from nextclick.events import limits, values
from nextclick.events.contract import EventType
from nextclick.events.trackers.tracked import (
    PAGE_VIEW,
    Product,
    TrackerEvent,
    an_object,
    corrected_time,
    custom_fields,
    first_given,
    objects,
    traits,
)

_CALLS = ("track", "page", "screen", "identify", "group", "alias")
# Version 2 of the e-commerce spec, then the names of version 1.
_TYPES: dict[str, EventType] = {
    "productssearched": "search",
    "productlistfiltered": "search",
    "productviewed": "view",
    "productadded": "add_to_cart",
    "productremoved": "remove_from_cart",
    "checkoutstarted": "checkout",
    "ordercompleted": "purchase",
    "orderrefunded": "refund",
    "ordercancelled": "refund",
    "signedout": "sign_out",
    "viewedproduct": "view",
    "addedproduct": "add_to_cart",
    "removedproduct": "remove_from_cart",
    "startedorder": "checkout",
    "completedorder": "purchase",
    "refundedorder": "refund",
}


def recognises(record: Mapping[str, Any]) -> bool:
    if "type" in record:
        return record["type"] in _CALLS and (
            "anonymousId" in record or "userId" in record or "messageId" in record
        )
    return "event" in record and "properties" in record and ("anonymousId" in record or "userId" in record)


def batch(record: Mapping[str, Any]) -> list[Any] | None:
    calls = record.get("batch")
    if not isinstance(calls, list):
        return None
    values.check_count("events in a batch", len(calls), limits.BATCH_EVENTS)
    sent, context = record.get("sentAt"), an_object(record.get("context"))
    values.check_size("batch's context", [sent, context], limits.BATCH_SHARED_BYTES // (len(calls) or 1))
    return [
        {"sentAt": sent, **call, "context": {**context, **an_object(call.get("context"))}}
        if isinstance(call, dict)
        else call
        for call in calls
    ]


def translate(record: Mapping[str, Any], received: datetime | None) -> TrackerEvent:
    properties, context = an_object(record.get("properties")), an_object(record.get("context"))
    call = record.get("type", "track")
    page = an_object(context.get("page"))
    # On a product's event, `properties.url` is the product's address and not the visitor's.
    if call == "page":
        page = {**page, **properties}
    created = record.get("timestamp") or record.get("originalTimestamp")
    fields = {
        "visitor_id": record.get("anonymousId"),
        "type": record.get("event") if call == "track" else PAGE_VIEW if call in ("page", "screen") else call,
        "timestamp": corrected_time(created, record.get("sentAt"), received) or record.get("receivedAt"),
        "event_id": record.get("messageId"),
        "user_id": record.get("userId"),
        "url": page.get("url") or page.get("path"),
        "referrer": None if page.get("referrer") == "$direct" else page.get("referrer"),
        "user_agent": context.get("userAgent"),
        "traits": traits(country=an_object(context["location"]).get("country"))
        if "location" in context
        else None,
    }
    products, search = [], {}
    if call == "track":
        fields["value"] = first_given(*map(properties.get, ("revenue", "total", "value")))
        fields["order_id"] = properties.get("orderId")
        products = _products(properties)
        if "query" in properties or "filters" in properties:
            search = _search(properties.get("query"), objects(properties.get("filters")))
    return TrackerEvent(fields | custom_fields(properties), _TYPES, record, products, search)


def _products(properties: Mapping[str, Any]) -> list[Product]:
    if listed := objects(properties.get("products")):
        return list(map(_product, listed))
    product = _product(properties)
    return [] if product.item_id is None else [product]


def _product(given: Mapping[str, Any]) -> Product:
    item_id = first_given(*map(given.get, ("product_id", "productId", "sku", "id")))
    return Product(item_id, given.get("quantity"), given.get("price"))


def _search(query: object, filters: list[dict[str, Any]]) -> dict[str, Any]:
    facets: dict[str, Any] = {}
    for each in filters:
        facets.setdefault(str(each.get("type") or "filter"), []).append(each.get("value"))
    if isinstance(query, dict):
        return {"facets": query | facets}
    return {"query": query, "facets": facets or None}
