"""What an evaluation found."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from nextclick.evaluation.metrics import Estimate
from nextclick.evaluation.questions import RESULTS
from nextclick.evaluation.tasks import TASKS

DAY_TYPES = ("all", "weekdays", "weekends")
LOGGED = "logged"  # stands for another recommender's lists among the strategies


def main_metric(task: str) -> str:
    """A short page of results has its answer in the top five in any order."""
    return "mrr@20" if task == RESULTS else "hr@5"


class Scores(Struct):
    """Accuracy over some sessions: `tasks[task][metric]` for each task with cases, and the classic measures.

    `searches` is the mean number of searches before the goal, of which `step_reduction` were needless.
    """

    tasks: dict[str, dict[str, Estimate]]
    hit_accuracy: Estimate | None = None
    similar_item_accuracy: Estimate | None = None
    step_reduction: Estimate | None = None
    searches: float | None = None


class Sales(Struct):
    """Of the products that were bought after a list, those that an earlier list of the visit had held.

    `ahead` is its `revenue_share` less that of the logged lists; without revenue, the same for `purchases`.
    """

    purchases: Estimate
    revenue: float
    revenue_share: Estimate | None
    ahead: Estimate | None = None


class Result(Struct):
    """One strategy's. `day_types[learned on][tested on]`; `behind[task]` is how far it is below the best."""

    day_types: dict[str, dict[str, Scores]]
    curves: dict[str, list[float | None]]
    microseconds: float | None = None
    coverage: float | None = None
    long_tail_share: float | None = None
    shortcut_gain: Estimate | None = None
    sales: Sales | None = None
    behind: dict[str, Estimate] = {}

    @property
    def scores(self) -> Scores:
        return self.day_types["all"]["all"]

    def as_json(self) -> dict[str, dict[str, Any]]:
        """One flat record a task. Measures of the whole run are repeated in each."""
        whole_run = {
            "coverage": self.coverage,
            "long_tail_share": self.long_tail_share,
            "shortcut_gain": self.shortcut_gain,
            "microseconds_per_event": self.microseconds,
            "purchases_foreseen": self.sales and self.sales.purchases,
            "revenue_foreseen": self.sales and self.sales.revenue,
            "revenue_share_foreseen": self.sales and self.sales.revenue_share,
        }
        return {
            task: {
                **_record(self.scores, task),
                **_flat(whole_run),
                "day_types": {
                    learned: {tested: _record(scores, task) for tested, scores in row.items()}
                    for learned, row in self.day_types.items()
                },
            }
            for task in self.scores.tasks
        }


class Evaluation(Struct):
    """`left_out` counts the events that are not among `events`, by cause. `unmatched_lists` is None unless
    lists were given. `curve_ends` holds the number of events seen at each point of the learning curves.
    """

    results: dict[str, Result]
    simple_methods: dict[str, Result]
    goal: str
    events: int
    scored_events: int
    left_out: dict[str, int]
    unmatched_lists: int | None
    sessions: int
    items: int
    started_at: datetime
    ended_at: datetime
    curve_ends: list[int]

    @property
    def tasks(self) -> list[str]:
        return [task for task in TASKS if self.entries(task)]

    def entries(self, task: str) -> dict[str, Result]:
        """The strategies that answered the task, and then the simple methods."""
        everyone = (*self.results.items(), *self.simple_methods.items())
        return {name: result for name, result in everyone if task in result.scores.tasks}

    def ranking(self, task: str) -> list[str]:
        """Best first, by HR@5; for `results`, by MRR@20."""
        entries = self.entries(task)
        return sorted(entries, key=lambda name: -entries[name].scores.tasks[task][main_metric(task)].value)

    def as_json(self) -> dict[str, dict[str, dict[str, Any]]]:
        found = {name: result.as_json() for name, result in self.results.items()}
        for name, result in self.simple_methods.items():
            for task, metrics in result.scores.tasks.items():
                for record in (tasks[task] for tasks in found.values() if task in tasks):
                    record.setdefault("simple_methods", {})[name] = _flat(metrics)
        return found


def _record(scores: Scores, task: str) -> dict[str, Any]:
    metrics = scores.tasks.get(task, {})
    classic = {
        "hit_accuracy": scores.hit_accuracy,
        "similar_item_accuracy": scores.similar_item_accuracy,
        "step_reduction": scores.step_reduction,
        "searches_before_goal": scores.searches,
    }
    return {"cases": metrics["hr@5"].cases if metrics else 0, **_flat({**metrics, **classic})}


def _flat(measures: dict[str, Any]) -> dict[str, float | None]:
    flat: dict[str, float | None] = {}
    for name, measure in measures.items():
        if isinstance(measure, Estimate):
            flat |= {name: measure.value, f"{name}_margin": measure.margin}
        else:
            flat[name] = measure
    return {name: None if value is None else round(value, 4) for name, value in flat.items()}
