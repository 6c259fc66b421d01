"""Takes one strategy's lists, batch by batch, and turns them into measures."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nextclick.errors import NextclickError
from nextclick.evaluation.encoding import NO_ITEM, EncodedLog, Ints, Mask
from nextclick.evaluation.interest import Interest
from nextclick.evaluation.metrics import METRICS, Estimate, estimate, hit
from nextclick.evaluation.results import DAY_TYPES, Result, Scores
from nextclick.evaluation.tasks import TASKS, Ranks, Tasks

SHOWN = 5
HEAD_SHARE = 0.2
_CURVE_POINTS = 20
_CURVE_CASES = 100_000


class RunRanks(NamedTuple):
    """What is kept of a run: ranks by task and row, and each scored `row`, `session` and `item` shown."""

    ranks: Ranks
    shown: pl.DataFrame


class ListScorer:
    """`wanted` marks the rows whose lists it needs: the scored ones, and a sample for the curves."""

    def __init__(self, encoded: EncodedLog, goal: str) -> None:
        self.encoded, self.tasks = encoded, Tasks(encoded)
        if (self.tasks.targets[:, encoded.first_scored :] == NO_ITEM).all():
            raise NextclickError(
                "There is nothing to score: in the last fifth of the log, no visitor goes from an item or a "
                "search to another item. Use a longer log, and check that visitors keep their ids."
            )
        self._interest = Interest(encoded, self.tasks, goal)
        self._sessions = encoded.column("session")
        self._cases = self.tasks.targets != NO_ITEM
        self._scored = np.arange(len(encoded)) >= encoded.first_scored
        self._weekend = np.zeros(self._sessions.max() + 1, dtype=bool)
        self._weekend[self._sessions] = encoded.events["weekend"].to_numpy()

        any_case = self._cases.any(axis=0)
        self.wanted: Mask = self._scored | any_case & (
            self._sessions % (1 + any_case.sum() // _CURVE_CASES) == 0
        )
        ends = np.linspace(0, len(encoded), _CURVE_POINTS + 1)[1:].astype(int)
        self.curve_ends: list[int] = np.unique(ends).tolist()

    def history(self, day_type: str) -> Mask:
        """The rows given to a model for this type of day: its days' sessions, then the scored part."""
        return self._scored | self._on(day_type)[self._sessions]

    def encode(self, lists: Sequence[Sequence[str]]) -> Ints:
        """Lists of ids as rows of item codes. An unknown id takes a rank and hits nothing."""
        codes = self.encoded.item_codes
        lengths = np.fromiter(map(len, lists), dtype=np.int32, count=len(lists))
        ids = itertools.chain.from_iterable(lists)
        matrix = np.full((len(lists), lengths.max(initial=SHOWN)), NO_ITEM, dtype=np.int32)
        filled = np.arange(matrix.shape[1]) < lengths[:, None]
        matrix[filled] = np.fromiter(map(codes.get, ids, itertools.repeat(len(codes))), dtype=np.int32)
        return matrix

    def collect(self, batches: Iterable[tuple[Ints, Ints]]) -> RunRanks:
        """Takes rows with their encoded lists. A row that gets no list is a miss."""
        first = self.encoded.first_scored
        ranks = np.zeros(self._cases.shape, dtype=np.uint8)
        top = np.full((len(self.encoded) - first, SHOWN), NO_ITEM, dtype=np.int32)
        for rows, lists in batches:
            ranks[:, rows] = self.tasks.rank(rows, lists)
            top[rows[rows >= first] - first] = lists[rows >= first, :SHOWN]
        rows = (np.nonzero(top != NO_ITEM)[0] + first).astype(np.int32)
        shown = {"row": rows, "session": self._sessions[rows], "item": top[top != NO_ITEM]}
        return RunRanks(ranks, pl.DataFrame(shown))

    def result(self, answers: RunRanks, microseconds: float | None = None) -> Result:
        return Result(
            day_types={"all": self.scores(answers)},
            coverage=_coverage(answers.shown, self.encoded),
            long_tail_share=_long_tail_share(answers.shown, self.encoded),
            shortcut_gain=_mean(_shortcuts(answers.shown, self.tasks)),
            microseconds=microseconds,
            curves={task: self._curve(answers.ranks, index) for index, task in enumerate(TASKS)},
        )

    def scores(self, answers: RunRanks) -> dict[str, Scores]:
        """By the type of day tested on."""
        measures = (self._interest.hits, self._interest.similar_items, self._interest.searches_saved)
        classic = [measure(answers.shown) for measure in measures]
        scores = {}
        for day_type in DAY_TYPES:
            sessions = self._on(day_type)
            hits, similar, saved = (cases.filter(sessions[cases["session"].to_numpy()]) for cases in classic)
            scores[day_type] = Scores(
                tasks=self._task_scores(answers.ranks, self._scored & sessions[self._sessions]),
                hit_accuracy=_mean(hits),
                similar_item_accuracy=_mean(similar),
                step_reduction=_mean(saved),
                searches=float(saved["searches"].to_numpy().mean()) if saved.height else None,
            )
        return scores

    def gap(self, task: str, ahead: Ranks, behind: Ranks) -> Estimate | None:
        """The difference in HR@5, case by case, which is far more precise than two intervals side by side."""
        index = list(TASKS).index(task)
        rows = self._cases[index] & self._scored
        return estimate(
            hit(ahead[index, rows], SHOWN) - hit(behind[index, rows], SHOWN), self._sessions[rows]
        )

    def _on(self, day_type: str) -> Mask:
        return np.ones_like(self._weekend) if day_type == "all" else self._weekend == (day_type == "weekends")

    def _task_scores(self, ranks: Ranks, tested: Mask) -> dict[str, dict[str, Estimate]]:
        tasks: dict[str, dict[str, Estimate]] = {}
        for index, task in enumerate(TASKS):
            rows = self._cases[index] & tested
            for name, metric in METRICS.items():
                if found := estimate(metric(ranks[index, rows]), self._sessions[rows]):
                    tasks.setdefault(task, {})[name] = found
        return tasks

    def _curve(self, ranks: Ranks, task: int) -> list[float | None]:
        rows = np.flatnonzero(self._cases[task] & self.wanted)
        parts = np.split(hit(ranks[task, rows], SHOWN), np.searchsorted(rows, self.curve_ends[:-1]))
        return [round(float(part.mean()), 4) if len(part) else None for part in parts]


def _coverage(shown: pl.DataFrame, encoded: EncodedLog) -> float | None:
    """The share of the log's and the catalog's items that were shown at least once."""
    known = len(encoded.item_codes)
    return shown.filter(pl.col("item") < known)["item"].n_unique() / known if known else None


def _long_tail_share(shown: pl.DataFrame, encoded: EncodedLog) -> float | None:
    """The share of slots that went to items outside the most clicked fifth."""
    counts = encoded.clicks.group_by("item").len().sort("len", "item", descending=[True, False])
    head = counts.head(math.ceil(HEAD_SHARE * len(encoded.item_codes)))
    return shown.join(head, on="item", how="anti").height / shown.height if shown.height else None


def _shortcuts(shown: pl.DataFrame, tasks: Tasks) -> pl.DataFrame:
    """For each click whose list holds items first opened later: the most steps that it could skip."""
    return (
        shown.join(tasks.steps.select("row", "step"), on="row")
        .join(tasks.opened.select("session", "item", opened="step"), on=["session", "item"])
        .filter(pl.col("opened") > pl.col("step"))
        .group_by("row", "session")
        .agg(value=(pl.col("opened") - pl.col("step") - 1).max())
    )


def _mean(cases: pl.DataFrame) -> Estimate | None:
    return estimate(cases["value"].to_numpy(), cases["session"].to_numpy())
