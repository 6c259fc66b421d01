"""Shopify's product CSV, under its older and its newer column names. A product's rows share a handle."""

import re
from collections.abc import Collection
from functools import partial
from itertools import groupby
from urllib.parse import quote

from nextclick.catalog.feeds.cells import FeedClock, amount, availability, category_path, plain_text
from nextclick.catalog.feeds.dialect import Dialect, Record, Records, apply_sale, option_name
from nextclick.events import values
from nextclick.events.values import Invalid, shown

KEY_COLUMNS = ("Handle", "URL handle")
_OPTIONS = [(f"options:name{number}", f"options:value{number}") for number in (1, 2, 3)]
_SOURCES = {
    "item_id": ("Variant SKU", "SKU"),
    "group:handle": KEY_COLUMNS,
    "title": ("Title",),
    "image": ("Variant Image", "Variant image URL"),
    "image:product": ("Image Src", "Product image URL"),
    "price": ("Variant Price", "Price"),
    "available:published": ("Published", "Published on online store"),
    "available:status": ("Status",),
    "available:tracker": ("Variant Inventory Tracker", "Inventory tracker"),
    "available:count": ("Variant Inventory Qty", "Inventory quantity"),
    "available:policy": ("Variant Inventory Policy", "Continue selling when out of stock"),
    "regular_price": ("Variant Compare At Price", "Compare-at price"),
    "category": ("Product Category", "Standardized Product Type"),
    "type": ("Type", "Custom Product Type"),
    "brand": ("Vendor",),
    "tags": ("Tags",),
    "description": ("Body (HTML)", "Description"),
    **{name: (f"Option{name[-1]} Name",) for name, _ in _OPTIONS},
    **{value: (f"Option{value[-1]} Value",) for _, value in _OPTIONS},
}
_METAFIELD = re.compile(r"(.+?) \(product\.metafields\..*\)")
_GOOGLE = re.compile(r"Google Shopping / (Gender|Age Group|Condition|Custom Label \d)", re.IGNORECASE)
_OF_A_VARIANT = frozenset({"item_id", "price", *(value for _, value in _OPTIONS)})
_NOT_INHERITED = ("item_id", "image", "regular_price", *(value for _, value in _OPTIONS))
_SHOWN = {"active": True, "draft": False, "archived": False, "unlisted": False}


def is_shopify(keys: Collection[str]) -> bool:
    return not {"handle", "urlhandle"}.isdisjoint(keys) and "id" not in keys


def _attribute(column: str) -> str | None:
    found = _METAFIELD.fullmatch(column) or _GOOGLE.fullmatch(column)
    return found[1].lower().replace(" ", "_") if found else None


def _assemble(records: Records, _: FeedClock, knows_tracking: bool) -> Records:
    for handle, rows in groupby(_checked(records, knows_tracking), lambda each: each[1]["group:handle"]):
        yield from _variants(handle, list(rows))


def _checked(records: Records, knows_tracking: bool) -> Records:
    """All that can be wrong with a row is found while its line is the one being read."""
    handles: set[str] = set()
    last = None
    for line, record in records:
        if (handle := record.get("group:handle")) is None:
            raise Invalid("group:handle is missing")
        if handle != last and handle in handles:
            raise Invalid("group:handle comes again after other products", f"{shown(handle)}; sort by it")
        handles.add(last := handle)
        yield line, _read(record, knows_tracking)


def _read(record: Record, knows_tracking: bool) -> Record:
    regular = amount("regular_price", record.pop("regular_price", None))
    apply_sale(record)
    if regular and regular > record.get("price", 0):
        record["regular_price"] = regular
    if "available:published" in record:
        record["available:published"] = availability("available:published", record["available:published"])
    if "available:status" in record:
        if (status := record["available:status"].lower()) not in _SHOWN:
            raise Invalid(f"available:status must be one of {', '.join(_SHOWN)}", shown(status))
        record["available:status"] = _SHOWN[status]
    count = values.number("available:count", record.pop("available:count", None))
    is_tracked = record.pop("available:tracker", None) or not knows_tracking
    sells_on = record.pop("available:policy", "").lower() in ("continue", "true", "yes")
    record["available:stock"] = count is None or count > 0 or sells_on or not is_tracked
    if "available" in record:
        record["available"] = availability("available", record["available"])
    return record


def _variants(handle: str, rows: list[tuple[int, Record]]) -> Records:
    product: Record = {}
    for _, row in reversed(rows):
        product |= row
    for name in _NOT_INHERITED:
        product.pop(name, None)
    described = _described(product, handle)
    # The other rows only add pictures.
    variants = [each for each in rows if not _OF_A_VARIANT.isdisjoint(each[1])] or rows[:1]
    for line, row in variants:
        item = product | row | described
        options = [(item.pop(name, None), item.pop(value, None)) for name, value in _OPTIONS]
        for number, (name, value) in enumerate(options, 1):
            if value and value != "Default Title":
                item[option_name(name or f"option{number}")] = value
        by_options = [value for _, value in options if value] if len(variants) > 1 else []
        # An apostrophe keeps a spreadsheet from reading a SKU as a number.
        item["item_id"] = item.get("item_id", "").removeprefix("'") or ":".join([handle, *by_options])
        if item.pop("group:handle") != item["item_id"]:
            item.setdefault("group", handle)
        item.setdefault("image", item.get("image:product"))
        item.pop("image:product", None)
        shown_if = [item.pop(f"available:{part}", True) for part in ("published", "status", "stock")]
        item["available"] = item.get("available", True) and all(shown_if)
        yield line, item


def _described(product: Record, handle: str) -> Record:
    category = product.get("category", "Uncategorized")
    return {
        "url": product.get("url") or f"/products/{quote(handle)}",
        "category": category_path(product.get("type", "") if category == "Uncategorized" else category),
        "tags": product.get("tags", "").split(","),
        "description": plain_text(product.get("description", "")),
    }


def shopify(keys: Collection[str]) -> Dialect:
    knows_tracking = not {"variantinventorytracker", "inventorytracker"}.isdisjoint(keys)
    return Dialect(
        "a Shopify export", _SOURCES, _attribute, partial(_assemble, knows_tracking=knows_tracking)
    )
