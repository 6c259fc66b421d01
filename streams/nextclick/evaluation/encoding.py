"""A log encoded as a few numbers for each event, which is all that scoring lists needs."""

from array import array
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextclick.errors import NextclickError
from nextclick.evaluation.counting import ABOUT_LISTS, CountedLog
from nextclick.evaluation.products import NO_ITEM, Products
from nextclick.events.contract import FUNNEL, Event, user_visitor
from nextclick.events.counting import items_of, kind_of

Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

SCORED_FROM = 0.8
# The funnel's steps are positive. Other types, such as a refund, are no move to an item.
_ENTER, _SEARCH, _DISMISS, _OTHER = 0, -1, -2, -3
_DEPTHS = {**FUNNEL, "enter": _ENTER, "search": _SEARCH, "dismiss": _DISMISS}


@dataclass(frozen=True)
class EncodedLog:
    """`events` has `row`, `session`, `person`, `item` (or null), `depth` in the funnel (or 0), `search`,
    whether it `browses`, a purchase's `order`, local `time`, and `weekend` by the session's start.

    `clicks` has a row for each product of each funnel event, in the log's order, and `dismissals` likewise.
    """

    events: pl.DataFrame
    clicks: pl.DataFrame
    dismissals: pl.DataFrame
    products: Products

    def __len__(self) -> int:
        return self.events.height

    @property
    def first_scored(self) -> int:
        return int(len(self) * SCORED_FROM)

    def column(self, name: str) -> Ints:
        return self.events[name].fill_null(NO_ITEM).cast(pl.Int32).to_numpy(writable=True)

    def seconds(self) -> Floats:
        return (self.events["time"].dt.epoch("ms") / 1000).to_numpy(writable=True)


def order_of(event: Event) -> object:
    """What tells a visit's orders apart, where a site sends an event for each line. None for other types."""
    return (event.order_id or event.timestamp) if kind_of(event) == "purchase" else None


def encode_log(log: CountedLog, products: Products, time_zone: str = "UTC") -> EncodedLog:
    """Adds the log's items to `products`."""
    visits, people, items, depths, times = array("i"), array("i"), array("i"), array("b"), array("d")
    named_rows, named_items, orders = array("i"), array("i"), array("i")
    order_numbers: dict[object, int] = {None: 0}
    person_of, add = _PersonNumbers().number, products.add
    for visit, event in log:
        if event.type in ABOUT_LISTS:
            continue
        assert event.timestamp is not None
        depth, row = _DEPTHS.get(kind_of(event), _OTHER), len(times)
        item = NO_ITEM if event.item_id is None or depth < _SEARCH else add(event.item_id)
        times.append(event.timestamp.timestamp())
        visits.append(visit)
        people.append(person_of(event))
        items.append(item)
        depths.append(depth)
        orders.append(order_numbers.setdefault(order_of(event), len(order_numbers)))
        if depth > 0 or depth == _DISMISS:
            for code in dict.fromkeys(map(add, items_of(event))):
                named_rows.append(row)
                named_items.append(code)
    if not times:
        causes = ", ".join(f"{count:,} are {cause}" for cause, count in log.left_out.most_common())
        raise NextclickError(
            f"There are no events to evaluate: {causes or 'all are requests or impressions'}. Check the log."
        )

    micros = np.rint(np.asarray(times) * 1e6).astype(np.int64)
    time = pl.Series(micros).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(time_zone)
    row_number, kind = pl.col("row"), pl.col("depth")
    frame = pl.DataFrame(
        {
            "row": np.arange(len(times), dtype=np.int32),
            "session": np.asarray(visits),
            "person": np.asarray(people),
            "item": pl.Series(np.asarray(items)).replace(NO_ITEM, None),
            "depth": np.asarray(depths),
            "order": np.asarray(orders),
            "time": time,
        }
    ).with_columns(
        # Sessions are numbered in the order of their first rows.
        session=(row_number.min().over("session").rank("dense") - 1).cast(pl.Int32),
        search=kind == _SEARCH,
        browses=kind >= _SEARCH,
        weekend=pl.col("time").first().over("session").dt.weekday() > 5,
    )
    named = frame.select("row", "session", "person", "depth", "order")[np.asarray(named_rows)]
    named = named.with_columns(item=np.asarray(named_items))
    return EncodedLog(
        frame.with_columns(kind.clip(0)), named.filter(kind > 0), named.filter(kind == _DISMISS), products
    )


class _PersonNumbers:
    """A device stands for its signed-in user, until another signs in or this one signs out."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._users: dict[str, str] = {}

    def number(self, event: Event) -> int:
        device = event.visitor_id
        if event.type == "sign_out":
            self._users.pop(device, None)
        elif event.user_id:
            self._users[device] = user_visitor(event.user_id)
        return self._numbers.setdefault(self._users.get(device, device), len(self._numbers))
