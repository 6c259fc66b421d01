"""Recognises the format of a record, and applies the site's own mapping."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, get_args

from nextclick.events import limits
from nextclick.events.contract import EventType, OrderLine
from nextclick.events.fields import Contract
from nextclick.events.names import normalised
from nextclick.events.pages import Pages
from nextclick.events.settings import InputSettings
from nextclick.events.trackers import ga4, segment, snowplow
from nextclick.events.trackers.tracked import PAGE_VIEW, TrackerEvent, follow, items
from nextclick.events.values import Invalid, Unused, shown

_TRACKERS = (segment, snowplow, ga4)
_OF_A_LINE = OrderLine.__struct_fields__
_NO_ITEM = {"item_id": None, "item_ids": None}


def mapped_paths(settings: InputSettings) -> dict[str, tuple[str, ...]]:
    return {name: (paths,) if isinstance(paths, str) else paths for name, paths in settings.fields.items()}


def is_remapped(settings: InputSettings) -> bool:
    """Whether the settings can change the meaning of an event that already keeps to the contract."""
    return bool(settings.fields or settings.urls or settings.types.keys() & set(get_args(EventType)))


def batch(record: Mapping[str, Any]) -> list[Any] | None:
    """The events of a tracker's request, if that is what the record is."""
    if "visitor_id" in record:
        return None
    return segment.batch(record) if "batch" in record else snowplow.batch(record)


class Translator:
    def __init__(self, settings: InputSettings, contract: Contract, pages: Pages) -> None:
        self._paths = mapped_paths(settings)
        self._contract = contract
        self._pages = pages

    def fields(self, record: Mapping[str, Any], received: datetime | None = None) -> Mapping[str, Any]:
        if "visitor_id" not in record:
            for tracker in _TRACKERS:
                if tracker.recognises(record):
                    return self._tracked(tracker.translate(record, received))
        fields = {**record, **self._mapped(record)} if self._paths else record
        url = fields.get("url") if self._pages.has_patterns else None
        if isinstance(url, str) and not any(fields.get(name) for name in ("item_id", "item_ids", "query")):
            given = {name: value for name, value in fields.items() if value not in (None, "")}
            return {**(self._pages.matched(url) or {"type": "enter"}), **given}
        return fields

    def _tracked(self, tracked: TrackerEvent) -> dict[str, Any]:
        fields = tracked.fields | self._mapped(tracked.record) if self._paths else tracked.fields
        name = fields["type"]
        kind = None
        if isinstance(name, str) and len(name) <= limits.NAME_LENGTH:
            kind = self._contract.type_named(name) or tracked.types.get(normalised(name))
        if name == PAGE_VIEW:
            url = fields.get("url")
            matched = self._pages.matched(url) if self._pages.has_patterns and isinstance(url, str) else None
            # The page's product, if it has one, comes in an event of its own.
            return fields | (matched or ({"type": kind} if kind else {"type": "enter", **_NO_ITEM}))
        if kind is None:
            raise Unused(Unused.REASON, f"{shown(name)}; to use it, map it in input.types")
        fields["type"] = kind
        return fields

    def _mapped(self, record: Mapping[str, Any]) -> dict[str, Any]:
        fields = {}
        for name, paths in self._paths.items():
            for path in paths:
                if (value := follow(record, path, name in _OF_A_LINE)) is not None and value != "":
                    fields[name] = value
                    break
        if isinstance(fields.get("item_id"), list):
            columns = {name: fields.pop(name) for name in _OF_A_LINE if isinstance(fields.get(name), list)}
            # The list that the ids came from may itself be named `lines`.
            fields = {"lines": _lines(columns)} | fields | _NO_ITEM | items(columns["item_id"])
        return fields


def _lines(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]] | None:
    if len(columns) == 1:
        return None
    if len(set(map(len, columns.values()))) > 1:
        raise Invalid("lines do not match", "map item_id, quantity and price through the same list")
    lines = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return [line for line in lines if line["item_id"] is not None]
