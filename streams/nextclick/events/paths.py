"""Paths into nested records, such as `user.id` or `cart.products.sku`."""

from collections.abc import Mapping
from typing import Any

from nextclick.events import values

_NOTHING: Mapping[str, Any] = {}


def follow(value: object, path: str) -> Any:
    """A number picks from a list; any other step is taken from each of its elements.

    >>> cart = {"cart": {"products": [{"sku": "a"}, {"sku": "b"}]}}
    >>> follow(cart, "cart.products.sku"), follow(cart, "cart.products.0.sku"), follow(cart, "user.id")
    (['a', 'b'], 'a', None)
    """
    value = values.unpacked(value)
    step, _, rest = path.partition(".")
    if isinstance(value, Mapping):
        if path in value or not rest:
            return value.get(path)
        return follow(value.get(step), rest)
    if not isinstance(value, list):
        return None
    if step.isdecimal():
        picked = value[int(step)] if int(step) < len(value) else None
        return follow(picked, rest) if rest else picked
    return [found for each in objects(value) if (found := follow(each, path)) is not None] or None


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
