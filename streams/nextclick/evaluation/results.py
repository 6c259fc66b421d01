"""What an evaluation found."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from nextclick.evaluation.metrics import Estimate

DAY_TYPES = ("all", "weekdays", "weekends")


class Scores(Struct):
    """Accuracy over some sessions: `tasks[task][metric]` for each task with cases, and the classic measures.

    `searches` is the mean number of searches before the goal, of which `step_reduction` were needless.
    """

    tasks: dict[str, dict[str, Estimate]]
    hit_accuracy: Estimate | None
    similar_item_accuracy: Estimate | None
    step_reduction: Estimate | None
    searches: float | None


class Result(Struct):
    """One strategy's. `day_types[learned on][tested on]`; `behind[task]` is its HR@5 below the best one's."""

    day_types: dict[str, dict[str, Scores]]
    coverage: float | None
    long_tail_share: float | None
    shortcut_gain: Estimate | None
    microseconds: float | None
    curves: dict[str, list[float | None]]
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
    """`curve_ends` holds the number of events seen at each point of the learning curves."""

    results: dict[str, Result]
    goal: str
    events: int
    scored_events: int
    sessions: int
    items: int
    started_at: datetime
    ended_at: datetime
    curve_ends: list[int]

    @property
    def tasks(self) -> list[str]:
        return list(next(iter(self.results.values())).scores.tasks)

    def ranking(self, task: str) -> list[str]:
        """The strategies by HR@5, best first."""
        return sorted(self.results, key=lambda name: -self.results[name].scores.tasks[task]["hr@5"].value)

    def as_json(self) -> dict[str, dict[str, dict[str, Any]]]:
        return {name: result.as_json() for name, result in self.results.items()}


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
