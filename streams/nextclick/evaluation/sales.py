"""What was later bought, and for how much: the lines of orders, and whether a list had held them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

import polars as pl

from nextclick.evaluation.encoding import EncodedLog, Mask
from nextclick.events.contract import FUNNEL, Event
from nextclick.events.counting import items_of, kind_of, revenue_by_item, revenue_of


@dataclass(slots=True)
class _SoldLine:
    session: int
    item: int
    revenue: float


def sold_lines(events: Iterable[Event], encoded: EncodedLog, prices: Mapping[str, float]) -> pl.DataFrame:
    """The `revenue`, less refunds, of each `session` and `item` bought in the scored part.

    `chosen` is the row at which the visitor put it in the cart, or else bought it.
    """
    lines: list[_SoldLine] = []
    by_order: dict[str, list[_SoldLine]] = defaultdict(list)
    latest: dict[tuple[int, int], _SoldLine] = {}  # by person and product
    codes, first = encoded.products.codes, encoded.first_scored
    owners = encoded.events[first:].select("session", "person").iter_rows()
    for event, (session, person) in zip(islice(events, first, None), owners, strict=True):
        if (kind := kind_of(event)) == "purchase":
            for item_id, revenue in revenue_by_item(event, prices).items():
                lines.append(line := _SoldLine(session, codes[item_id], revenue))
                latest[person, line.item] = line
                if event.order_id:
                    by_order[event.order_id].append(line)
        elif kind == "refund":
            named = {codes.get(item_id, -1) for item_id in items_of(event)}
            if event.order_id:
                _refund(event, [each for each in by_order[event.order_id] if not named or each.item in named])
            else:
                _refund(event, [latest[person, item] for item in named if (person, item) in latest])
    schema = {"session": pl.Int32, "item": pl.Int32, "revenue": pl.Float64}
    sold = pl.DataFrame([(each.session, each.item, each.revenue) for each in lines], schema, orient="row")
    carted = encoded.clicks.filter(pl.col("depth") >= FUNNEL["add_to_cart"])
    return (
        sold.group_by("session", "item")
        .agg(pl.col("revenue").sum())
        .join(carted.group_by("session", "item").agg(chosen=pl.col("row").min()), on=["session", "item"])
        .sort("session", "item")
    )


def _refund(event: Event, lines: list[_SoldLine]) -> None:
    """Without a value, the lines are refunded whole."""
    if whole := sum(line.revenue for line in lines):
        kept = 0 if event.value is None else max(0, 1 + revenue_of(event) / whole)
        for line in lines:
            line.revenue *= kept


def foreseeable(lines: pl.DataFrame, encoded: EncodedLog, has_list: Mask, listable: Mask) -> pl.DataFrame:
    """The lines that a list may hold, and that were chosen after a scored list of their visit."""
    listed = encoded.events.filter(has_list).filter(pl.col("row") >= encoded.first_scored)
    return (
        lines.filter(listable[lines["item"].to_numpy()])
        .join(listed.group_by("session").agg(pl.col("row").min()), on="session", maintain_order="left")
        .filter(pl.col("row") < pl.col("chosen"))
        .drop("row")
    )


def foreseen(lines: pl.DataFrame, shown: pl.DataFrame) -> Mask:
    """For each line: did a list of its visit hold it before it was chosen? Several count as one."""
    first = shown.group_by("session", "item").agg(pl.col("row").min())
    joined = lines.join(first, on=["session", "item"], how="left", maintain_order="left")
    return (joined["row"] < joined["chosen"]).fill_null(False).to_numpy()
