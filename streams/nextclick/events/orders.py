"""The lines of carts and orders, and what follows from them."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict

from nextclick.events import limits, values
from nextclick.events.contract import Event, OrderLine
from nextclick.events.names import Names
from nextclick.events.values import Invalid, shown

# An event of these types with one item may give its line as fields of its own.
WITH_LINES = frozenset({"add_to_cart", "remove_from_cart", "booking", "checkout", "purchase", "refund"})
LINE_FIELDS = ("quantity", "price")
USUAL_LINE_NAMES = {"qty": "quantity", "unit_price": "price"}
_line_name = Names([*OrderLine.__struct_fields__, *USUAL_LINE_NAMES])


def read_lines(name: str, value: object, most: int) -> tuple[OrderLine, ...] | None:
    listed = values.unpacked(value)
    if not isinstance(listed, (list, tuple)):
        raise Invalid(f"{name} must be a list", shown(value))
    values.check_count(name, len(listed), most)
    return tuple(map(read_line, listed)) or None


def read_line(given: object) -> OrderLine:
    if isinstance(given, OrderLine):
        given = asdict(given)
    if not isinstance(given, Mapping):
        raise Invalid("a line must be an object", shown(given))
    line: dict[str, Any] = {_line_name(str(key)): value for key, value in given.items()}
    line = {meant: line.get(usual) for usual, meant in USUAL_LINE_NAMES.items()} | line
    return order_line(line.get("item_id"), *(values.number(name, line[name]) for name in LINE_FIELDS))


def order_line(given_id: object, quantity: float | None, price: float | None) -> OrderLine:
    item_id = values.identifier("a line's item_id", given_id)
    if item_id is None:
        raise Invalid("a line's item_id is missing", "a line has item_id, quantity and price")
    return OrderLine(item_id, 1 if quantity is None or quantity == 1 else quantity, price)


def complete_order(event: Event) -> None:
    """Fills in the items and value from the lines, and leaves every amount of an order or refund positive."""
    lines = event.lines or ()
    if event.value is None and any(line.price is not None for line in lines):
        total = math.fsum(line.quantity * (line.price or 0) for line in lines)
        event.value = values.number("value", round(total, 6))
    negative = [line for line in lines if line.quantity < 0 or (line.price or 0) < 0]
    is_negative = event.value < 0 if event.value else bool(lines) and len(negative) == len(lines)
    if is_negative and event.type in ("purchase", "refund", "remove_from_cart"):
        event.type = "refund" if event.type == "purchase" else event.type
        event.value = event.value and -event.value
        kept = [OrderLine(each.item_id, *_positive(each)) for each in negative or lines]
    else:  # a discount or an exchanged item lowers the value, and is not bought
        kept = [line for line in lines if line.quantity >= 0 and (line.price or 0) >= 0]
    event.lines = tuple(line for line in kept if line.quantity) or None
    if lines:
        _name_items(event, lines)


def _positive(line: OrderLine) -> tuple[float, float | None]:
    return 1 if abs(line.quantity) == 1 else abs(line.quantity), line.price and abs(line.price)


def _name_items(event: Event, given: tuple[OrderLine, ...]) -> None:
    in_lines = {line.item_id for line in given}
    others = [each for each in event.item_ids or () if each not in in_lines]
    # Some sites give a removal the quantity that is left.
    lines = (*(event.lines or ()), *(given if event.type == "remove_from_cart" else ()))
    named = dict.fromkeys([*(line.item_id for line in lines), *others])
    values.check_count("item_ids", len(named), limits.ITEM_IDS)
    if event.item_id in in_lines and list(named) != [event.item_id]:
        event.item_id = None
    event.item_ids = None if list(named) == [event.item_id] else tuple(named) or None
