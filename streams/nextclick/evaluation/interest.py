"""The measures of the classic hybrid (Çubuk, 2009), which ask whether lists lead to items of interest.

Each method takes the items shown (`row`, `session`, `item`) and gives a `session` and `value` for each case.
"""

import polars as pl

from nextclick.evaluation.encoding import EncodedLog
from nextclick.evaluation.tasks import Tasks
from nextclick.events.contract import FUNNEL

# Pairs of a session's items grow with the square of its length, and such sessions are seldom people.
MOST_CLICKS = 200


class Interest:
    """An item is of interest if it reached the goal, or went beyond a view with more clicks than the mean."""

    def __init__(self, encoded: EncodedLog, tasks: Tasks, goal: str) -> None:
        row, depth = pl.col("row"), pl.col("depth")
        beyond_view = encoded.clicks.filter(depth >= min(FUNNEL[goal], FUNNEL["price_check"]))
        # Without such clicks nothing is of interest, and a log of plain views costs nothing here.
        clicks = encoded.clicks if beyond_view.height else encoded.clicks.clear()
        weights = (
            clicks.filter(pl.len().over("session") <= MOST_CLICKS)
            .group_by("session", "item")
            .agg(depth.max(), clicks=pl.len(), last_click=row.max())
            .with_columns(weight=pl.col("clicks") - pl.col("clicks").mean().over("session"))
        )
        self._liked = weights.filter((depth >= FUNNEL[goal]) | (depth > 1) & (pl.col("weight") > 0)).select(
            "session", "last_click", liked="item"
        )
        self._cases = (
            tasks.steps.select("session", row="last_row", current="item")
            .filter(row >= encoded.first_scored)
            .join(self._liked, left_on=["session", "current"], right_on=["session", "liked"], how="semi")
        )
        history = weights.filter(pl.col("last_click").max().over("session") < encoded.first_scored)
        self._similar = _similar_pairs(history, self._liked.join(self._cases, on="session", how="semi"))
        self._goal_sessions = _GoalSessions(encoded, goal)

    def hits(self, shown: pl.DataFrame) -> pl.DataFrame:
        """After an item of interest: does the list hold another that the session goes on to click?"""
        return (
            self._cases.join(self._liked, on="session")
            .filter(pl.col("last_click") > pl.col("row"), pl.col("liked") != pl.col("current"))
            .join(shown.select("row", liked="item", value=True), on=["row", "liked"], how="left")
            .group_by("row", "session")
            .agg(pl.col("value").any())
        )

    def similar_items(self, shown: pl.DataFrame) -> pl.DataFrame:
        """For each item shown after an item of interest: is it similar to any of the session's?"""
        return (
            shown.join(self._cases, on="row", how="semi")
            .join(self._liked, on="session")
            .join(self._similar, on=["liked", "item"], how="left")
            .group_by("row", "session", "item")
            .agg(value=pl.col("dot").is_not_null().any())
        )

    def searches_saved(self, shown: pl.DataFrame) -> pl.DataFrame:
        """For each session that reaches the goal after `searches` searches: how many of them came after its
        item was first shown.
        """
        goals, searches = self._goal_sessions.goals, self._goal_sessions.searches
        first_shown = (
            shown.join(goals, on=["session", "item"]).group_by("session").agg(shown=pl.col("row").min())
        )
        return (
            searches.join(first_shown, on="session", how="left")
            .group_by("session")
            .agg(value=(pl.col("row") > pl.col("shown")).sum(), searches=pl.len())
        )


class _GoalSessions:
    """Sessions that start in the scored part: their first goal's items, and the searches before it."""

    def __init__(self, encoded: EncodedLog, goal: str) -> None:
        row = pl.col("row")
        earlier = encoded.events["session"].head(encoded.first_scored).max()
        self.goals = (
            encoded.clicks.filter(pl.col("depth") >= FUNNEL[goal])
            .filter(pl.col("session") > (-1 if earlier is None else earlier))
            .filter(row == row.min().over("session"))
            .select("session", "item", goal_row="row")
        )
        self.searches = (
            encoded.events.filter("search")
            .join(self.goals.unique("session"), on="session")
            .filter(row < pl.col("goal_row"))
            .select("session", "row")
        )


def _similar_pairs(history: pl.DataFrame, liked: pl.DataFrame) -> pl.DataFrame:
    """The pairs whose adjusted cosine is positive. Its sign is that of the dot product."""
    weights = history.filter(pl.col("weight") != 0).select("session", "item", "weight").lazy()
    return (
        weights.select("session", liked="item", own_weight="weight")
        .join(liked.lazy(), on="liked", how="semi")
        .join(weights, on="session")
        .group_by("liked", "item")
        .agg(dot=(pl.col("own_weight") * pl.col("weight")).sum())
        .filter(pl.col("dot") > 1e-9)
        .collect(engine="streaming")
    )
