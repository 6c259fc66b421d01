"""Segment's calls and e-commerce events, which RudderStack shares."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from nextclick.events.contract import EventType
from nextclick.events.formats.tracked import PAGE_VIEW, Tracked, items, on_our_clock, own_fields
from nextclick.events.paths import an_object, first_given, objects

_CALLS = ("track", "page", "screen", "identify", "group", "alias")
# Version 2 of the e-commerce spec, then the names of version 1.
_TYPES: dict[str, EventType] = {
    "productssearched": "search",
    "productlistfiltered": "search",
    "productviewed": "view",
    "productadded": "add_to_cart",
    "checkoutstarted": "checkout",
    "ordercompleted": "purchase",
    "viewedproduct": "view",
    "addedproduct": "add_to_cart",
    "startedorder": "checkout",
    "completedorder": "purchase",
}


def recognises(record: Mapping[str, Any]) -> bool:
    if "type" in record:
        return record["type"] in _CALLS and any(
            key in record for key in ("anonymousId", "userId", "messageId")
        )
    return "event" in record and "properties" in record and ("anonymousId" in record or "userId" in record)


def batch(record: Mapping[str, Any]) -> list[Any] | None:
    calls = record.get("batch")
    if not isinstance(calls, list):
        return None
    sent, context = record.get("sentAt"), an_object(record.get("context"))
    return [
        {"sentAt": sent, **call, "context": {**context, **an_object(call.get("context"))}}
        if isinstance(call, dict)
        else call
        for call in calls
    ]


def translate(record: Mapping[str, Any], received: datetime | None) -> Tracked:
    properties, context = an_object(record.get("properties")), an_object(record.get("context"))
    call = record.get("type", "track")
    page = an_object(context.get("page"))
    # On a product's event, `properties.url` is the product's address and not the visitor's.
    if call == "page":
        page = {**page, **properties}
    created = record.get("timestamp") or record.get("originalTimestamp")
    fields = {
        "visitor_id": first_given(record.get("anonymousId"), record.get("userId")),
        "type": record.get("event") if call == "track" else PAGE_VIEW if call in ("page", "screen") else call,
        "timestamp": on_our_clock(created, record.get("sentAt"), received) or record.get("receivedAt"),
        "event_id": record.get("messageId"),
        "user_id": record.get("userId"),
        "url": page.get("url") or page.get("path"),
        "referrer": None if page.get("referrer") == "$direct" else page.get("referrer"),
        "user_agent": context.get("userAgent"),
        "trait.country": an_object(context.get("location")).get("country"),
    }
    if call == "track":
        fields |= _commerce(properties)
    return Tracked(fields | own_fields(properties), _TYPES, record)


def _commerce(properties: Mapping[str, Any]) -> dict[str, Any]:
    query = properties.get("query")
    facets = dict(query) if isinstance(query, dict) else {}
    for each in objects(properties.get("filters")):
        name = str(each.get("type") or "filter")
        if not isinstance(facets.get(name), list):
            facets[name] = []
        facets[name].append(each.get("value"))
    if query is not None or "filters" in properties:  # its products are results, not the visitor's choice
        return {"query": None if isinstance(query, dict) else query, "facets": facets or None}
    products = objects(properties.get("products")) or [dict(properties)]
    ids = (first_given(*map(each.get, ("product_id", "productId", "sku", "id"))) for each in products)
    return {**items(ids), "value": first_given(*map(properties.get, ("revenue", "total", "value")))}
