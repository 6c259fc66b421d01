"""Exports with a row for each line of an order."""

import math

from msgspec.structs import replace

from nextclick.events import limits, values
from nextclick.events.contract import Event, OrderLine
from nextclick.events.orders import WITH_LINES
from nextclick.events.values import Invalid


class OrderRows:
    """Joins the rows that stand together and share a visitor, order, type and time into one event."""

    def __init__(self) -> None:
        self._rows: list[Event] = []
        self._values_repeat: set[bool] = set()  # among the orders that have no prices

    def add(self, events: list[Event]) -> list[Event]:
        """Holds back a last order, which may go on."""
        if not self._rows and not any(event.order_id for event in events):
            return events
        done = []
        for event in events:
            order = _order_of(event)
            if self._rows and (order != _order_of(self._rows[0]) or len(self._rows) == limits.ITEM_IDS):
                done += self.finish()
            (self._rows if order else done).append(event)
        return done

    def finish(self) -> list[Event]:
        rows, self._rows = self._rows, []
        distinct = list({(row.item_id, row.lines, row.value): row for row in rows}.values())
        if len(distinct) < 2:
            return rows
        values_given = {row.value for row in distinct}
        value, is_summed = _value(distinct)
        lines = tuple(_line(row, is_summed and None not in values_given) for row in distinct if row.item_id)
        item_ids = tuple(dict.fromkeys(line.item_id for line in lines))
        order = replace(rows[0], item_id=None, item_ids=item_ids or None, lines=lines or None)
        try:
            order.value = values.number("value", value)
            values.check_size("event", order, limits.EVENT_BYTES)
        except Invalid:
            return rows
        if value and not any(map(_amount, distinct)):
            self._values_repeat.add(len(values_given) == 1)
        return [order]

    def advice(self) -> list[str]:
        if self._values_repeat != {True}:
            return []
        return [
            "The rows of each order all have the same value, and were summed. If that is the order's total, "
            "map price in input.fields too, or keep the total on one row."
        ]


def _order_of(row: Event) -> tuple[object, ...] | None:
    if row.order_id is None or row.type not in WITH_LINES or row.item_ids or len(row.lines or ()) > 1:
        return None
    return row.visitor_id, row.order_id, row.type, row.timestamp


def _line(row: Event, is_own_value: bool) -> OrderLine:
    line = row.lines[0] if row.lines else OrderLine(row.item_id or "")
    if (
        is_own_value
        and line.price is None
        and row.value is not None
        and 0 <= row.value < line.quantity * values.LARGEST_NUMBER
    ):
        return replace(line, price=row.value / line.quantity)
    return line


def _value(rows: list[Event]) -> tuple[float | None, bool]:
    """The order's value, and whether it is the sum of the rows' values.

    Those may instead be the order's total, on every row or on the first. The prices tell.
    """
    given = [row.value for row in rows if row.value is not None]
    if not given:
        return None, False
    summed = round(math.fsum(given), 6)
    amounts = [_amount(row) for row in rows]
    is_derived = [row.value == amount for row, amount in zip(rows, amounts, strict=True)]
    if not any(amounts) or not (len(set(given)) == 1 or all(is_derived[1:])):
        return summed, True
    priced = math.fsum(amount or 0 for amount in amounts)
    return min((summed, True), (given[0], False), key=lambda each: abs(each[0] - priced))


def _amount(row: Event) -> float | None:
    line = row.lines[0] if row.lines else None
    return None if line is None or line.price is None else round(line.quantity * line.price, 6)
