"""An evaluation as tables of text, which the terminal and the page both show."""

from collections.abc import Callable
from typing import NamedTuple

from nextclick.evaluation.metrics import METRICS, Estimate
from nextclick.evaluation.results import DAY_TYPES, Evaluation, Result, Scores
from nextclick.evaluation.tasks import TASKS
from nextclick.pages.render import number, percent


class Cell(NamedTuple):
    text: str
    note: str = ""


class TextTable(NamedTuple):
    """Each row is a strategy and its cells. `columns` names the cells."""

    title: str
    note: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def task_table(evaluation: Evaluation, task: str) -> TextTable:
    results = [(name, evaluation.results[name]) for name in evaluation.ranking(task)]
    cases = results[0][1].scores.tasks[task]["hr@5"].cases
    return TextTable(
        task,
        f"{TASKS[task]}. {cases:,} {'case' if cases == 1 else 'cases'}.",
        [metric.upper() for metric in METRICS],
        [(name, [_cell(found) for found in result.scores.tasks[task].values()]) for name, result in results],
    )


def conclusion(evaluation: Evaluation, task: str) -> str:
    best, *others = evaluation.ranking(task)
    if not others:
        return ""
    gap = evaluation.results[others[0]].behind[task]
    if gap.margin is None or gap.value <= gap.margin:
        return f"{best} and {others[0]} are too close to call on HR@5."
    return f"{best} leads {others[0]} on HR@5 by {gap.value:.3f} ± {gap.margin:.3f}."


def other_tables(evaluation: Evaluation) -> list[TextTable]:
    results = evaluation.results
    tables = [
        TextTable(
            "Reach and cost",
            "Of the five items shown after each event.",
            ["Coverage", "Long-tail share", "Shortcut gain", "µs per event"],
            [(name, _reach(result)) for name, result in results.items()],
        )
    ]
    classic = [(name, _classic(result.scores)) for name, result in results.items()]
    if any(cell != _cell(None) for _, cells in classic for cell in cells):
        columns = ["Hit accuracy", "Similar-item accuracy", "Step reduction"]
        tables.append(TextTable("Items of interest", f"The goal is {evaluation.goal}.", columns, classic))
    return tables


def day_type_tables(evaluation: Evaluation) -> list[TextTable]:
    """The first task's HR@5, and the classic measures. Empty if all are tested on one type of day."""
    task, first = evaluation.tasks[0], next(iter(evaluation.results.values()))
    if len(first.day_types) == 1 and not all(scores.tasks for scores in first.day_types["all"].values()):
        return []
    measures: dict[str, Callable[[Scores], Cell]] = {
        f"HR@5 on {task}": lambda scores: _cell(scores.tasks.get(task, {}).get("hr@5")),
        "Hit accuracy": lambda scores: _cell(scores.hit_accuracy),
        "Similar-item accuracy": lambda scores: _cell(scores.similar_item_accuracy),
        "Step reduction": lambda scores: _cell(scores.step_reduction, 2),
    }
    return [
        TextTable(
            f"{title}, by type of day",
            "Columns are the days tested on.",
            ["Learned on", "All days", "Weekdays", "Weekends"],
            [
                (name, [Cell(learned), *(measure(row[tested]) for tested in DAY_TYPES)])
                for name, result in evaluation.results.items()
                for learned, row in result.day_types.items()
            ],
        )
        for title, measure in measures.items()
        if measure(first.scores) != _cell(None)
    ]


def _reach(result: Result) -> list[Cell]:
    shares = [Cell(percent(result.coverage)), Cell(percent(result.long_tail_share))]
    return [*shares, _cell(result.shortcut_gain, 2), Cell(number(result.microseconds, 1))]


def _classic(scores: Scores) -> list[Cell]:
    steps = _cell(scores.step_reduction, 2)
    if scores.searches:
        steps = Cell(steps.text, f"{steps.note} of {scores.searches:.2f}".strip())
    return [_cell(scores.hit_accuracy), _cell(scores.similar_item_accuracy), steps]


def _cell(found: Estimate | None, decimals: int = 3) -> Cell:
    note = "" if found is None or found.margin is None else f"±{found.margin:.{decimals}f}"
    return Cell(number(found.value if found else None, decimals), note)
