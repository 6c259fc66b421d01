"""Recognises the format of a record, and applies the site's own mapping."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, get_args

from nextclick.events import limits
from nextclick.events.contract import EventType
from nextclick.events.fields import Contract
from nextclick.events.names import normalised
from nextclick.events.orders import LINE_FIELDS, WITH_LINES
from nextclick.events.pages import Pages
from nextclick.events.settings import InputSettings
from nextclick.events.trackers import ga4, segment, snowplow
from nextclick.events.trackers.mapping import FieldMapping
from nextclick.events.trackers.tracked import PAGE_VIEW, Product, TrackerEvent, amounts, first_given, items
from nextclick.events.values import Invalid, Unused, shown

_TRACKERS = (segment, snowplow, ga4)
_NO_ITEM = {"item_id": None, "item_ids": None}


def is_remapped(settings: InputSettings) -> bool:
    """Whether the settings can change the meaning of an event that already keeps to the contract."""
    return bool(settings.fields or settings.urls or settings.types.keys() & set(get_args(EventType)))


def is_batch(record: Mapping[str, Any]) -> bool:
    return isinstance(record.get("batch"), list) or snowplow.batch(record) is not None


def batch(record: Mapping[str, Any]) -> list[Any] | None:
    """The events of a tracker's request, if that is what the record is."""
    if "visitor_id" in record:
        return None
    return segment.batch(record) if "batch" in record else snowplow.batch(record)


class Translator:
    def __init__(self, settings: InputSettings, contract: Contract, pages: Pages) -> None:
        self.mapping = FieldMapping(settings)
        self._contract = contract
        self._pages = pages

    def fields(self, record: Mapping[str, Any], received: datetime | None = None) -> Mapping[str, Any]:
        if tracked := _tracker_event(record, received):
            return self._tracked(tracked)
        fields = record
        if self.mapping.paths:
            fields = {**record, **_with_lines(self.mapping.fields(record, record))}
        url = fields.get("url") if self._pages.has_patterns else None
        if isinstance(url, str) and not any(map(fields.get, ("item_id", "item_ids", "lines", "query"))):
            given = {name: value for name, value in fields.items() if value not in (None, "")}
            matched = self._pages.matched(url) or {"type": "enter"}
            if self._contract.type_given(given):
                del matched["type"]
            return matched | given
        return fields

    def consent(self, record: Mapping[str, Any]) -> object:
        """What a record says of consent, even if the rest of it is not valid."""
        tracked = _tracker_event(record, None)
        own = tracked.fields if tracked else record
        return self.mapping.value("consent", tracked.record if tracked else record, own.get("consent"))

    def _tracked(self, tracked: TrackerEvent) -> dict[str, Any]:
        fields = tracked.fields
        mapped = self.mapping.fields(tracked.record, fields) if self.mapping.paths else {}
        name = mapped.pop("type", fields["type"])
        kind = None
        if isinstance(name, str) and len(name) <= limits.NAME_LENGTH:
            kind = self._contract.type_named(name) or tracked.types.get(normalised(name))
        if name == PAGE_VIEW:
            fields |= _with_lines(mapped)
            url = fields.get("url")
            matched = self._pages.matched(url) if self._pages.has_patterns and isinstance(url, str) else None
            if matched or not kind:  # the page's product, if it has one, comes in an event of its own
                return fields | (matched or {"type": "enter", **_NO_ITEM})
            mapped = {name: fields[name] for name in mapped if name in fields}
        if kind is None:
            raise Unused(Unused.REASON, f"{shown(name)}; to use it, map it in input.types")
        products = tracked.products
        if kind == "search":  # its products are results, not the visitor's choice
            products = []
        if not products:
            fields = tracked.search | fields
        elif "item_ids" not in mapped and "lines" not in mapped:
            mapped = _over_products(mapped, products, kind in WITH_LINES)
        return fields | _with_lines(mapped) | {"type": kind}


def _tracker_event(record: Mapping[str, Any], received: datetime | None) -> TrackerEvent | None:
    if "visitor_id" not in record:
        for tracker in _TRACKERS:
            if tracker.recognises(record):
                tracked: TrackerEvent = tracker.translate(record, received)
                return tracked
    return None


def _over_products(mapped: dict[str, Any], products: list[Product], has_lines: bool) -> dict[str, Any]:
    """A site that maps the products' ids, say to their SKUs, keeps the tracker's quantities and prices."""
    ids = [product.item_id for product in products]
    ids = mapped.setdefault("item_id", ids if has_lines or len(ids) > 1 else ids[0])
    if has_lines and len(products) == (len(ids) if isinstance(ids, list) else 1):
        for name, column in zip(LINE_FIELDS, amounts(products), strict=True):
            if any(each is not None for each in column):
                mapped.setdefault(name, column if isinstance(ids, list) else column[0])
    return mapped


def _with_lines(fields: dict[str, Any]) -> dict[str, Any]:
    """Paths through a list give a list of ids, and perhaps of quantities and prices."""
    if not isinstance(fields.get("item_id"), list):
        return fields
    ids = fields["item_id"]
    columns = {name: fields[name] for name in LINE_FIELDS if isinstance(fields.get(name), list)}
    if any(len(column) != len(ids) for column in columns.values()):
        raise Invalid("lines do not match", "map item_id, quantity and price through the same list")
    lines = [
        {"item_id": item_id} | {name: column[place] for name, column in columns.items()}
        for place, item_id in enumerate(ids if columns else ())
        if first_given(item_id) is not None
    ]
    # The list that the ids came from may itself be named `lines`.
    return {"lines": lines or None} | fields | dict.fromkeys(columns) | _NO_ITEM | items(ids)
