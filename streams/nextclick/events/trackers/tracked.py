"""What the formats of trackers have in common."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from nextclick.events.contract import EventType
from nextclick.events.fields import FIELDS
from nextclick.events.times import moment

PAGE_VIEW = "page_view"
_OWN_FIELDS = frozenset(field.name for field in FIELDS if field.spec.custom)
_MINUTE = timedelta(minutes=1)


class TrackerFormat(NamedTuple):
    """One event of a tracker.

    `fields` are the contract's, but for a `type` in the tracker's words, which `types` explains once they are
    squeezed. `record` is what the paths of `input.fields` lead into.
    """

    fields: dict[str, Any]
    types: Mapping[str, EventType]
    record: Mapping[str, Any]


def items(ids: Iterable[object]) -> dict[str, Any]:
    given = [each for each in ids if each is not None]
    return {"item_id": given[0]} if len(given) == 1 else {"item_ids": given or None}


def traits(**given: object) -> dict[str, Any] | None:
    return {name: value for name, value in given.items() if value and value != "(not set)"} or None


def own_fields(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of the contract that no tracker has, and a site may add to an event's properties."""
    if _OWN_FIELDS.isdisjoint(properties):
        return {}
    return {name: value for name, value in properties.items() if name in _OWN_FIELDS and value is not None}


def epoch(value: object) -> object:
    """Trackers write numbers as text."""
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 20 else value


def on_our_clock(created: object, sent: object, received: datetime | None) -> object:
    """Corrects a device's clock, in whole minutes so that a retried event keeps its time and counts once."""
    if not (received and created and sent):
        return created
    skew = round((received - moment(sent)) / _MINUTE) * _MINUTE
    try:
        return moment(created) + skew
    except OverflowError:
        return received
