"""What one event counts for. `nextclick.analytics.definitions` builds every figure's meaning on this.

It stands here because the engine needs it too, to keep the totals of a session that it trims.
"""

from collections import defaultdict
from collections.abc import Mapping

from nextclick.events.contract import FUNNEL, Event

LARGEST_VALUE = 1e12  # more would spoil every sum that it joins, whoever sent it
# A site sends these for a visitor who may be nowhere near it, or has done nothing.
NOT_ACTIONS = frozenset({"request", "impression", "refund", "sign_out"})


def kind_of(event: Event) -> str:
    """The event's type, except that a purchase of less than nothing is a refund."""
    return "refund" if event.type == "purchase" and (event.value or 0) < 0 else event.type


def is_action(event: Event) -> bool:
    return kind_of(event) not in NOT_ACTIONS


def opens_item(event: Event) -> bool:
    """A step of the funnel, or an arrival on an item's page."""
    return kind_of(event) in FUNNEL or (event.type == "enter" and event.item_id is not None)


def items_of(event: Event) -> tuple[str, ...]:
    own = (event.item_id,) if event.item_id else ()
    return tuple(dict.fromkeys((*event.item_ids, *own))) if event.item_ids else own


def revenue_of(event: Event) -> float:
    """What a purchase brings, or below 0 what a refund takes back."""
    kind, amount = kind_of(event), round(abs(event.value or 0.0), 4)
    return amount if kind == "purchase" else -amount if kind == "refund" else 0.0


def revenue_by_item(event: Event, prices: Mapping[str, float]) -> dict[str, float]:
    """Shares the revenue out by line, else by the catalog's `prices`. An item with neither gets the mean.

    >>> order = Event("ann", "purchase", item_ids=("phone", "charger"), value=404)
    >>> revenue_by_item(order, {"phone": 377, "charger": 27})
    {'phone': 377.0, 'charger': 27.0}
    """
    lines = [(line.item_id, line.quantity, line.price) for line in event.lines or ()]
    in_lines = {item for item, _, _ in lines}
    lines += [(item, 1, None) for item in items_of(event) if item not in in_lines]
    lines = [(item, count, prices.get(item) if price is None else price) for item, count, price in lines]
    known = [max(price, 0) for _, _, price in lines if price is not None]
    mean = sum(known) / len(known) if known else 0
    weights: defaultdict[str, float] = defaultdict(float)
    for item, count, price in lines:
        weights[item] += count * (1 if not mean else mean if price is None else max(price, 0))
    revenue, whole = revenue_of(event), sum(weights.values())
    if not 0 < whole < float("inf"):
        return {item: round(revenue / len(weights), 4) for item in weights}
    return {item: round(revenue * (weight / whole), 4) for item, weight in weights.items()}
