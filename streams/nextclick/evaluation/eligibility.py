"""What a list may hold. The engine keeps to it by itself; all other lists are held to the same here."""

import numpy as np
import polars as pl

from nextclick.engine.steps import VISITORS_TO_LIST_A_PAGE
from nextclick.evaluation.encoding import EncodedLog, Ints, Mask
from nextclick.evaluation.products import NO_ITEM
from nextclick.events.contract import FUNNEL


class ListingRules:
    """A product must be `listable` by the catalog, not dismissed by the person, nor bought in the visit.

    A page that no catalog has must first have been opened by several people.
    """

    def __init__(self, encoded: EncodedLog) -> None:
        self.listable = encoded.products.listable()
        self._unknown, self._own_items = len(encoded.products), encoded.column("item")
        self._public_from = _public_from(encoded)
        bought = encoded.clicks.filter(pl.col("depth") == FUNNEL["purchase"])
        self._barred = [
            _Barred(encoded, clicks, owner)
            for clicks, owner in ((bought, "session"), (encoded.dismissals, "person"))
            if clicks.height
        ]

    def allows(self, rows: Ints, items: Ints, *, before: bool = False) -> Mask:
        """For a list made after each row's event, or `before` it. The arrays are broadcast together."""
        allowed: Mask = self.listable[items] & (self._public_from[items] <= rows - before)
        for barred in self._barred:
            allowed &= barred.since(rows, items) > rows - before
        return allowed

    def apply(self, rows: Ints, lists: Ints, *, before: bool = False) -> Ints:
        """Each row's list without what it may not hold or the event's own item; each product once."""
        by_code = np.argsort(lists, axis=1, kind="stable")
        in_order, repeats = np.take_along_axis(lists, by_code, 1), np.zeros(lists.shape, dtype=bool)
        np.put_along_axis(repeats, by_code[:, 1:], in_order[:, 1:] == in_order[:, :-1], 1)
        kept = self.allows(rows[:, None], lists, before=before) & (~repeats | (lists == self._unknown))
        if not before:
            kept &= lists != self._own_items[rows, None]
        result = np.full_like(lists, NO_ITEM)
        result[np.arange(lists.shape[1]) < kept.sum(axis=1)[:, None]] = lists[kept]
        return result


def _public_from(encoded: EncodedLog) -> Ints:
    """By code, the row from which a product may be listed for others."""
    pages, row = encoded.products.pages, pl.col("row")
    rows = np.full(len(encoded.products) + 2, -1, np.int32)
    rows[pages] = len(encoded)
    openings = pl.concat(
        [frame.select("row", "person", "item") for frame in (encoded.events, encoded.clicks)]
    )
    confirmed = (
        openings.filter(pl.col("item").is_in(pages))
        .group_by("item", "person")
        .agg(row.min())
        .filter(row.rank("ordinal").over("item") == VISITORS_TO_LIST_A_PAGE)
    )
    rows[confirmed["item"].to_numpy()] = confirmed["row"].to_numpy()
    return rows


class _Barred:
    """The row from which each product is barred for a session or a person."""

    def __init__(self, encoded: EncodedLog, clicks: pl.DataFrame, owner: str) -> None:
        self._owners = encoded.column(owner).astype(np.int64) << 32
        keys = self._owners[clicks["row"].to_numpy()] + clicks["item"].to_numpy()
        self._keys, first = np.unique(keys, return_index=True)
        self._rows = clicks["row"].to_numpy()[first]

    def since(self, rows: Ints, items: Ints) -> Ints:
        keys = self._owners[rows] + items
        at = np.searchsorted(self._keys[:-1], keys)
        return np.where(self._keys[at] == keys, self._rows[at], len(self._owners))
