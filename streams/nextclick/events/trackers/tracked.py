"""What the formats of trackers have in common, and paths into their nested records."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from nextclick.events import values
from nextclick.events.contract import EventType
from nextclick.events.fields import FIELDS
from nextclick.events.times import moment

PAGE_VIEW = "page_view"
_CUSTOM_FIELDS = frozenset(field.name for field in FIELDS if field.spec.custom)
_NOTHING: Mapping[str, Any] = {}
_MINUTE = timedelta(minutes=1)


class Product(NamedTuple):
    item_id: object
    quantity: object = None
    price: object = None


class TrackerEvent(NamedTuple):
    """One event of a tracker.

    `fields` are the contract's, but for a `type` in the tracker's words, which `types` maps once they are
    normalised. `record` is what the paths of `input.fields` lead into. Whether the `products` or the
    fields of a `search` count depends on the type.
    """

    fields: dict[str, Any]
    types: Mapping[str, EventType]
    record: Mapping[str, Any]
    products: list[Product]
    search: dict[str, Any]


def follow(value: object, path: str, gaps: bool = False) -> Any:
    """A number picks from a list; any other step is taken from each of its elements.

    With `gaps`, an element that lacks the step gives None, so that two paths through one list stay aligned.

    >>> cart = {"cart": {"products": [{"sku": "a"}, {"sku": "b"}]}}
    >>> follow(cart, "cart.products.sku"), follow(cart, "cart.products.0.sku"), follow(cart, "user.id")
    (['a', 'b'], 'a', None)
    """
    value = values.unpacked(value)
    step, _, rest = path.partition(".")
    if isinstance(value, Mapping):
        if path in value or not rest:
            return value.get(path)
        return follow(value.get(step), rest, gaps)
    if not isinstance(value, list):
        return None
    if step.isdecimal():
        picked = value[int(step)] if int(step) < len(value) else None
        return follow(picked, rest, gaps) if rest else picked
    found = [follow(each, path, gaps) for each in objects(value)]
    given = [each for each in found if each is not None]
    return (found if gaps else given) if given else None


def an_object(value: object) -> Mapping[str, Any]:
    """Trackers leave optional parts out, or fill them with anything."""
    if isinstance(value, dict):
        return value
    if value and isinstance(inner := values.unpacked(value), dict):
        return inner
    return _NOTHING


def objects(value: object) -> list[dict[str, Any]]:
    if isinstance(value, str):
        value = values.unpacked(value)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def first_given(*candidates: object) -> Any:
    for candidate in candidates:
        if candidate is not None and not (isinstance(candidate, str) and candidate.strip() in values.NO_ID):
            return candidate
    return None


def items(ids: Iterable[object]) -> dict[str, Any]:
    given = [each for each in ids if each is not None]
    return {"item_id": given[0]} if len(given) == 1 else {"item_ids": given or None}


def amounts(products: list[Product]) -> tuple[list[float | None], list[float | None]]:
    """The quantities and the prices. Text such as "free" among them is no reason to lose the event."""
    return [_amount(each.quantity) for each in products], [_amount(each.price) for each in products]


def _amount(value: object) -> float | None:
    try:
        return values.number("", value)
    except values.Invalid:
        return None


def traits(**given: object) -> dict[str, Any] | None:
    return {name: value for name, value in given.items() if value and value != "(not set)"} or None


def custom_fields(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of the contract that no tracker has, and a site may add to an event's properties."""
    if _CUSTOM_FIELDS.isdisjoint(properties):
        return {}
    return {name: value for name, value in properties.items() if name in _CUSTOM_FIELDS and value is not None}


def epoch(value: object) -> object:
    """Trackers write numbers as text."""
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 20 else value


def corrected_time(created: object, sent: object, received: datetime | None) -> object:
    """Corrects a device's clock, in whole minutes so that a retried event keeps its time and counts once."""
    if not (received and created and sent):
        return created
    skew = round((received - moment(sent)) / _MINUTE) * _MINUTE
    try:
        return moment(created) + skew
    except OverflowError:
        return received
