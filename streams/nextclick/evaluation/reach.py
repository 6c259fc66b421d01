"""How widely lists range over the catalog, and how far ahead they reach.

`shown` has a `row`, `session` and `item` for each item shown in the scored part of the log.
"""

import math

import polars as pl

from nextclick.evaluation.tasks import Tasks
from nextclick.evaluation.trail import Trail

HEAD_SHARE = 0.2


def coverage(shown: pl.DataFrame, trail: Trail) -> float | None:
    """The share of the log's and the catalog's items that were shown at least once."""
    known = len(trail.item_codes)
    return shown.filter(pl.col("item") < known)["item"].n_unique() / known if known else None


def long_tail_share(shown: pl.DataFrame, trail: Trail) -> float | None:
    """The share of slots that went to items outside the most clicked fifth."""
    counts = trail.clicks.group_by("item").len().sort("len", "item", descending=[True, False])
    head = counts.head(math.ceil(HEAD_SHARE * len(trail.item_codes)))
    return shown.join(head, on="item", how="anti").height / shown.height if shown.height else None


def shortcuts(shown: pl.DataFrame, tasks: Tasks) -> pl.DataFrame:
    """For each click whose list holds items first opened later: the most steps that it could skip."""
    return (
        shown.join(tasks.steps.select("row", "step"), on="row")
        .join(tasks.opened.select("session", "item", opened="step"), on=["session", "item"])
        .filter(pl.col("opened") > pl.col("step"))
        .group_by("row", "session")
        .agg(value=(pl.col("opened") - pl.col("step") - 1).max())
    )
