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
        lines = tuple(_line(row) for row in distinct if row.item_id)
        item_ids = tuple(dict.fromkeys(line.item_id for line in lines))
        order = replace(rows[0], item_id=None, item_ids=item_ids or None, lines=lines or None)
        try:
            order.value = values.number("value", _value(distinct))
            values.check_size("event", order, limits.EVENT_BYTES)
        except Invalid:
            return rows
        return [order]


def _order_of(row: Event) -> tuple[object, ...] | None:
    if row.order_id is None or row.type not in WITH_LINES or row.item_ids or len(row.lines or ()) > 1:
        return None
    return row.visitor_id, row.order_id, row.type, row.timestamp


def _line(row: Event) -> OrderLine:
    line = row.lines[0] if row.lines else OrderLine(row.item_id or "")
    if (
        line.price is None
        and row.value is not None
        and 0 <= row.value < line.quantity * values.LARGEST_NUMBER
    ):
        return replace(line, price=row.value / line.quantity)
    return line


def _value(rows: list[Event]) -> float | None:
    """A row's value is its line's, or the order's total: on every row, or on the first. The prices tell."""
    given = [row.value for row in rows if row.value is not None]
    if not given:
        return None
    summed = round(math.fsum(given), 6)
    amounts = [_amount(row) for row in rows]
    is_derived = [row.value == amount for row, amount in zip(rows, amounts, strict=True)]
    if not any(amounts) or not (len(set(given)) == 1 or all(is_derived[1:])):
        return summed
    priced = math.fsum(amount or 0 for amount in amounts)
    return min(summed, given[0], key=lambda total: abs(total - priced))


def _amount(row: Event) -> float | None:
    line = row.lines[0] if row.lines else None
    return None if line is None or line.price is None else round(line.quantity * line.price, 6)
