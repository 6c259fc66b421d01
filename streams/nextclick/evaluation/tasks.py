"""The tasks, and for those of the next click: which events are cases, their answers, and a list's ranks."""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from nextclick.evaluation.eligibility import ListingRules
from nextclick.evaluation.encoding import EncodedLog, Ints
from nextclick.evaluation.products import NO_ITEM
from nextclick.evaluation.questions import CART, HOME, RESULTS

TASKS = {
    "next": "After a click: the next different item of the visit",
    "new": "After a click: the next item, when it is new to the visit",
    "search": "After a search: the item that is clicked straight away",
    CART: "For a cart: another item that joins it",
    HOME: "When a visitor returns: the first item that they open or order",
    RESULTS: "For a page of results, re-ranked: the one that is clicked",
}
CLICK_TASKS = ("next", "new", "search")
DEEPEST_RANK = 20
_NEW = CLICK_TASKS.index("new")

Ranks = NDArray[np.uint8]


class Tasks:
    """`targets[task, row]` is the item to predict, or `NO_ITEM` where the row is no case of the task.
    An item that no list may hold is no target.

    A step is a run of a session's events on one item. `steps` has the `row` and `last_row` of each, and
    `opened` the step at which each session first reached each item.
    """

    def __init__(self, encoded: EncodedLog, eligibility: ListingRules) -> None:
        item, session = pl.col("item"), pl.col("session")
        same_session_follows = session == session.shift(-1)
        by_session = encoded.events.filter("browses").select("row", "session", "item", "search")
        by_session = by_session.sort("session", "row")
        self.steps = (
            by_session.drop_nulls("item")
            .with_columns(
                step=((item != item.shift()) | (session != session.shift())).fill_null(True).cum_sum()
            )
            .with_columns(ends=pl.col("step").ne_missing(pl.col("step").shift(-1)))
            .select(
                pl.col("row", "session", "item", "step").filter(pl.col("ends").shift().fill_null(True)),
                last_row=pl.col("row").filter("ends"),
            )
            .with_columns(first=(session.cast(pl.Int64) * len(encoded.products) + item).is_first_distinct())
        )
        self.opened = (
            self.steps.filter("first").select("session", "item", "row", "step").sort("session", "item")
        )

        following = pl.when(same_session_follows).then(item.shift(-1))
        cases = (
            self.steps.select("row", following),
            self.steps.select("row", pl.when(pl.col("first").shift(-1)).then(following)),
            by_session.select("row", pl.when("search").then(following)),
        )
        self.targets = np.full((len(CLICK_TASKS), len(encoded)), NO_ITEM, dtype=np.int32)
        for targets, frame in zip(self.targets, cases, strict=True):
            rows, items = (column.to_numpy() for column in frame.drop_nulls())
            targets[rows] = np.where(eligibility.allows(rows, items), items, NO_ITEM)

        self._sessions = encoded.column("session")
        self._opened_from = np.searchsorted(self.opened["session"], np.arange(self._sessions.max() + 2))
        self._opened_items, self._opened_rows = (
            self.opened[name].to_numpy(writable=True) for name in ("item", "row")
        )

    def rank(self, rows: Ints, lists: Ints) -> Ranks:
        """Where each row's list puts its target, by task: from 1, or 0 for a miss."""
        opened = (self._opened_from, self._opened_items, self._opened_rows)
        return _rank(rows, lists, self.targets, self._sessions, *opened)


@njit(cache=True)
def _rank(
    rows: Ints,
    lists: Ints,
    targets: Ints,
    sessions: Ints,
    opened_from: NDArray[np.intp],
    opened_items: Ints,
    opened_rows: Ints,
) -> Ranks:
    ranks = np.zeros((len(targets), len(rows)), dtype=np.uint8)
    for index, row in enumerate(rows):
        start, end = opened_from[sessions[row]], opened_from[sessions[row] + 1]
        for task in range(len(targets)):
            rank = 0
            for item in lists[index]:
                if targets[task, row] == NO_ITEM or item == NO_ITEM or rank == DEEPEST_RANK:
                    break
                if task == _NEW:
                    at = start + np.searchsorted(opened_items[start:end], item)
                    if at < end and opened_items[at] == item and opened_rows[at] <= row:
                        continue
                rank += 1
                if item == targets[task, row]:
                    ranks[task, index] = rank
                    break
    return ranks
