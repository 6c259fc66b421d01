"""Takes one recommender's lists, batch by batch, and turns them into measures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from nextclick.errors import NextclickError
from nextclick.evaluation.eligibility import ListingRules
from nextclick.evaluation.encoding import EncodedLog, Ints, Mask
from nextclick.evaluation.interest import Interest
from nextclick.evaluation.logged import EVENT
from nextclick.evaluation.metrics import METRICS, Estimate, estimate, hit
from nextclick.evaluation.products import NO_ITEM
from nextclick.evaluation.questions import CART, PLACEMENTS, Question
from nextclick.evaluation.results import DAY_TYPES, Result, Sales, Scores, main_metric
from nextclick.evaluation.sales import foreseeable, foreseen
from nextclick.evaluation.tasks import CLICK_TASKS, DEEPEST_RANK, TASKS, Ranks, Tasks

SHOWN = 5
HEAD_SHARE = 0.2
_CURVE_POINTS = 20
_CASES_A_POINT = 200  # at least, or a curve shows little but noise
_CURVE_CLICKS, _CURVE_QUESTIONS = 100_000, 6_000


class ListBatch(NamedTuple):
    """`kind` is `EVENT` for the lists after these rows, or a placement for those of the rows' questions."""

    kind: str
    rows: Ints
    lists: Ints


class RunRanks(NamedTuple):
    """What is kept of a run: ranks by task and row, and each scored `row`, `session` and `item` shown.

    A run that answered no events has no `shown`.
    """

    ranks: dict[str, Ranks]
    shown: pl.DataFrame | None


class ListScorer:
    """`wanted[kind]` marks the rows whose lists it needs: the scored ones, and a sample for the curves."""

    def __init__(
        self,
        encoded: EncodedLog,
        eligibility: ListingRules,
        questions: Sequence[Question],
        sold: pl.DataFrame,
        goal: str,
    ) -> None:
        self.encoded, self.eligibility, self.tasks = encoded, eligibility, Tasks(encoded, eligibility)
        self.questions = questions
        self._question_of = {(each.task, each.row): each for each in questions}
        self._interest = Interest(encoded, self.tasks, goal)
        self._sessions = encoded.column("session")
        self._scored = np.arange(len(encoded)) >= encoded.first_scored
        self._weekend = np.zeros(self._sessions.max() + 1, dtype=bool)
        self._weekend[self._sessions] = encoded.events["weekend"].to_numpy()
        self._lengths: dict[str, Ints] = {}

        clicks = self.tasks.targets != NO_ITEM
        self._cases: dict[str, Mask] = dict(zip(CLICK_TASKS, clicks, strict=True))
        self.wanted = {EVENT: self._scored | self._sample(clicks.any(axis=0), _CURVE_CLICKS)}
        for task in PLACEMENTS:
            self._cases[task] = cases = np.zeros(len(encoded), dtype=bool)
            cases[[each.row for each in questions if each.task == task]] = True
            self.wanted[task] = cases & self._scored | self._sample(cases, _CURVE_QUESTIONS)
        self._sold = foreseeable(sold, encoded, self._scored, eligibility.listable)
        ends = np.linspace(0, len(encoded), _CURVE_POINTS + 1)[1:].astype(int)
        self.curve_ends: list[int] = np.unique(ends).tolist()
        if not self.scored_tasks():
            raise NextclickError(
                "There is nothing to score: in the last fifth of the log, no visitor goes on to an item that "
                "may be listed. Use a longer log, and check that visitors keep their ids, and that the "
                "catalog has the log's items."
            )

    def scored_tasks(self) -> list[str]:
        return [task for task in TASKS if (self._cases[task] & self._scored).any()]

    def limit_to(self, lists: Mapping[str, Mapping[int, Sequence[str]]]) -> None:
        """From now on scores only the rows of these lists, and cuts every list to the length of theirs.

        An item that the catalog does not allow today may have been in stock then, so it adds no length.
        """
        codes, listable = self.encoded.products.codes, self.eligibility.listable.tolist()
        for kind in self.wanted:
            given, self._lengths[kind] = lists.get(kind, {}), np.zeros(len(self.encoded), np.int32)
            self.wanted[kind] = np.zeros(len(self.encoded), dtype=bool)
            self.wanted[kind][list(given)] = True
            self._lengths[kind][list(given)] = [
                sum(listable[codes.get(item_id, len(listable) - 2)] for item_id in ids)
                for ids in given.values()
            ]
        for task, cases in self._cases.items():
            cases &= self.wanted[_kind_of(task)]
        self._sold = foreseeable(self._sold, self.encoded, self.wanted[EVENT], self.eligibility.listable)
        if not self.scored_tasks():
            raise NextclickError(
                "There is nothing to score: in the last fifth of the log, no visitor goes on to another item "
                "after one of the lists. Use a longer log, or more lists."
            )

    def history(self, day_type: str) -> Mask:
        """The rows given to a model for this type of day: its days' sessions, then the scored part."""
        return self._scored | self._on(day_type)[self._sessions]

    def collect(self, batches: Iterable[ListBatch]) -> RunRanks:
        """For each kind of list among the batches, a row that gets none is a miss."""
        first, ranks = self.encoded.first_scored, dict[str, Ranks]()
        top = np.full((len(self.encoded) - first, SHOWN), NO_ITEM, dtype=np.int32)
        for kind, rows, given in batches:
            lists = self.eligibility.apply(rows, given, before=kind != EVENT)
            if self._lengths:
                lists[np.arange(lists.shape[1]) >= self._lengths[kind][rows, None]] = NO_ITEM
            if kind == EVENT:
                found = dict(zip(CLICK_TASKS, self.tasks.rank(rows, lists), strict=True))
                top[rows[rows >= first] - first, : lists.shape[1]] = lists[rows >= first, :SHOWN]
            else:
                pairs = zip(rows.tolist(), lists.tolist(), strict=True)
                found = {kind: np.array([self._rank(kind, row, items) for row, items in pairs], np.uint8)}
            for task, each in found.items():
                ranks.setdefault(task, np.zeros(len(self.encoded), np.uint8))[rows] = each
        rows = (np.nonzero(top != NO_ITEM)[0] + first).astype(np.int32)
        shown = pl.DataFrame({"row": rows, "session": self._sessions[rows], "item": top[top != NO_ITEM]})
        return RunRanks(
            {task: ranks[task] for task in TASKS if task in ranks}, shown if CLICK_TASKS[0] in ranks else None
        )

    def result(self, answers: RunRanks, microseconds: float | None = None) -> Result:
        curves = {task: self._curve(task, ranks) for task, ranks in answers.ranks.items()}
        result = Result({"all": self.scores(answers)}, curves, microseconds)
        if answers.shown is not None:
            result.coverage = _coverage(answers.shown, self.encoded)
            result.long_tail_share = _long_tail_share(answers.shown, self.encoded)
            result.shortcut_gain = _mean(_shortcuts(answers.shown, self.tasks))
            result.sales = self._sales(answers.shown)
        return result

    def scores(self, answers: RunRanks) -> dict[str, Scores]:
        """By the type of day tested on."""
        measures = (self._interest.hits, self._interest.similar_items, self._interest.searches_saved)
        classic = [] if answers.shown is None else [measure(answers.shown) for measure in measures]
        scores = {}
        for day_type in DAY_TYPES:
            sessions = self._on(day_type)
            found = Scores(self._task_scores(answers.ranks, self._scored & sessions[self._sessions]))
            if classic:
                hits, similar, saved = (each.filter(sessions[each["session"].to_numpy()]) for each in classic)
                found.hit_accuracy, found.similar_item_accuracy = _mean(hits), _mean(similar)
                found.step_reduction = _mean(saved)
                found.searches = float(saved["searches"].to_numpy().mean()) if saved.height else None
            scores[day_type] = found
        return scores

    def gap(self, task: str, ahead: RunRanks, behind: RunRanks) -> Estimate | None:
        """The difference, case by case, which is far more precise than two intervals side by side."""
        metric, rows = METRICS[main_metric(task)], self._cases[task] & self._scored
        return estimate(
            metric(ahead.ranks[task][rows]) - metric(behind.ranks[task][rows]), self._sessions[rows]
        )

    def sales_gap(self, one: RunRanks, other: RunRanks) -> Estimate | None:
        if one.shown is None or other.shown is None:
            return None
        sessions, revenue = self._sold["session"], self._sold["revenue"]
        gaps = foreseen(self._sold, one.shown).astype(float) - foreseen(self._sold, other.shown)
        return estimate(gaps, sessions, revenue) or estimate(gaps, sessions)

    def _sales(self, shown: pl.DataFrame) -> Sales | None:
        held, sessions, revenue = foreseen(self._sold, shown), self._sold["session"], self._sold["revenue"]
        if (purchases := estimate(held, sessions)) is None:
            return None
        return Sales(purchases, float(revenue.filter(held).sum()), estimate(held, sessions, revenue))

    def _rank(self, task: str, row: int, items: list[int]) -> int:
        """That of the first answer. What a cart holds takes no rank."""
        question = self._question_of[task, row]
        if task == CART:
            held = set(map(self.encoded.products.codes.get, question.item_ids))
            items = [item for item in items if item not in held]
        return next(
            (rank for rank, item in enumerate(items[:DEEPEST_RANK], 1) if item in question.answers), 0
        )

    def _sample(self, cases: Mask, most: int) -> Mask:
        sample: Mask = cases & (self._sessions % (1 + cases.sum() // most) == 0)
        return sample

    def _on(self, day_type: str) -> Mask:
        return np.ones_like(self._weekend) if day_type == "all" else self._weekend == (day_type == "weekends")

    def _task_scores(self, ranks: dict[str, Ranks], tested: Mask) -> dict[str, dict[str, Estimate]]:
        tasks: dict[str, dict[str, Estimate]] = {}
        for task, by_row in ranks.items():
            rows = self._cases[task] & tested
            for name, metric in METRICS.items():
                if found := estimate(metric(by_row[rows]), self._sessions[rows]):
                    tasks.setdefault(task, {})[name] = found
        return tasks

    def _curve(self, task: str, ranks: Ranks) -> list[float | None]:
        rows = np.flatnonzero(self._cases[task] & self.wanted[_kind_of(task)])
        hits, ends = hit(ranks[rows], SHOWN), np.searchsorted(rows, [0, *self.curve_ends]).tolist()
        parts = (hits[max(0, min(start, end - _CASES_A_POINT)) : end] for start, end in pairwise(ends))
        return [round(float(part.mean()), 4) if len(part) else None for part in parts]


def _kind_of(task: str) -> str:
    return EVENT if task in CLICK_TASKS else task


def _coverage(shown: pl.DataFrame, encoded: EncodedLog) -> float | None:
    """The share of the log's and the catalog's items that were shown at least once."""
    known = len(encoded.products)
    return shown.filter(pl.col("item") < known)["item"].n_unique() / known if known else None


def _long_tail_share(shown: pl.DataFrame, encoded: EncodedLog) -> float | None:
    """The share of slots that went to items outside the most clicked fifth."""
    counts = encoded.clicks.group_by("item").len().sort("len", "item", descending=[True, False])
    head = counts.head(math.ceil(HEAD_SHARE * len(encoded.products)))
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
