"""Notes on a session what its revenue depends on and only the engine knows.

That is catalog prices, the value of an order that is refunded by its id, and how much one sender has claimed.
"""

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from nextclick.catalog.store import Catalog
from nextclick.engine.sessions.allowance import ORDERS, DailyUse
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.events.contract import Event
from nextclick.events.counting import LARGEST_VALUE, items_of, kind_of, revenue_by_item, revenue_of

LARGE_AT_FIRST = 1000.0  # a large order, until there are enough to tell

_SAMPLE, _FEWEST = 200, 5
_MOST_AMOUNTS = 100_000  # in each of two generations
_MOST_PRICES = 1000  # of one session


class Claims(Struct, array_like=True, gc=False):
    """What one sender was believed for today. The lines of the `last` order may come one by one."""

    orders: int = 0
    value: float = 0.0
    last: str = ""


class RevenueCheck(DailyUse[Claims]):
    orders: int = 0  # believed today
    sample: list[float] = field(default_factory=list)  # the latest orders; of a sender, one a day
    # By a hash of the order's id: what is left of its value. With an item's id too: the price of one.
    amounts: dict[str, float] = field(default_factory=dict)
    older_amounts: dict[str, float] = field(default_factory=dict)

    def check(self, current: OpenSession, event: Event, time: float, catalog: Catalog) -> tuple[Event, bool]:
        """Takes the session's latest event, a new purchase or refund.

        Gives it with its true value, and False if its sender is not believed.
        """
        if current.bot or not abs(revenue_of(event)) <= LARGEST_VALUE:
            return event, True
        if event.type == "refund" and event.order_id:
            event = replace(event, value=self._refunded(event, event.order_id))
        if self.advance(time) is not None:
            self.orders = 0
        prices = catalog.prices(items := items_of(event))
        revenue, telling = revenue_of(event), event.sender not in self.senders
        believed = not event.sender or self._believe(event.sender, current, event, max([0, *prices.values()]))
        if telling and revenue > 0:
            self.sample = [*self.sample[1 - _SAMPLE :], revenue]
        if not believed:
            current.details().implausible = [*(current.details().implausible or ()), current.event_count]
            return event, False
        self.orders += kind_of(event) == "purchase"
        if prices and len(items) > 1 and len(known := current.details().prices or {}) < _MOST_PRICES:
            current.details().prices = prices | known
        if event.order_id and revenue:
            self._remember(event, event.order_id, prices)
        return event, True

    def _believe(self, sender: str, current: OpenSession, event: Event, dearest: float) -> bool:
        """A sender is believed for so many orders, and for as much as so many large orders are worth."""
        self.put(sender, claims := self.senders.get(sender) or Claims())
        order = _key(current.session_id, event.order_id or str(current.event_count))
        orders, value = claims.orders + (order != claims.last), claims.value + abs(revenue_of(event))
        allowed = ORDERS.beside(self.orders)
        if orders > allowed or value > allowed * self._large_order(dearest) + dearest:
            return False
        self.put(sender, Claims(orders, value, order))
        return True

    def _large_order(self, dearest: float) -> float:
        """The 95th percentile. It is never the largest or far above the median, so no one sender sets it."""
        if len(self.sample) < _FEWEST:
            return max(LARGE_AT_FIRST, dearest)
        ordered = sorted(self.sample)
        return min(ordered[-2 - len(ordered) // 20], 10 * ordered[len(ordered) // 2])

    def _refunded(self, event: Event, order_id: str) -> float | None:
        """Its own value, else that of its items, else all. Never more than the order has left."""
        left, value = self._amount(_key(order_id)), event.value
        if left is None:
            return value
        if value is None and (counts := _quantities(event)):
            value = sum(count * (self._amount(_key(order_id, item)) or 0) for item, count in counts.items())
        return left if value is None else min(value, left)

    def _remember(self, event: Event, order_id: str, prices: Mapping[str, float]) -> None:
        if len(self.amounts) >= _MOST_AMOUNTS:
            self.older_amounts, self.amounts = self.amounts, {}
        self.amounts[_key(order_id)] = max((self._amount(_key(order_id)) or 0) + revenue_of(event), 0)
        counts = _quantities(event)
        for item, revenue in revenue_by_item(event, prices).items():
            if revenue > 0 and counts[item]:
                self.amounts[_key(order_id, item)] = revenue / counts[item]

    def _amount(self, key: str) -> float | None:
        return self.amounts.get(key, self.older_amounts.get(key))


def _quantities(event: Event) -> dict[str, float]:
    counts: dict[str, float] = {}
    for line in event.lines or ():
        counts[line.item_id] = counts.get(line.item_id, 0) + line.quantity
    return dict.fromkeys(items_of(event), 1.0) | counts


def _key(*ids: str) -> str:
    return xxh3_64_hexdigest("\0".join(ids).encode())
