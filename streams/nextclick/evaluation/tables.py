"""An evaluation as tables of text, which the terminal and the page both show."""

from collections.abc import Callable
from typing import NamedTuple

from nextclick.evaluation.metrics import METRICS, Estimate
from nextclick.evaluation.results import DAY_TYPES, LOGGED, Evaluation, Result, Scores, main_metric
from nextclick.evaluation.tasks import TASKS
from nextclick.pages.render import money, number, percent

_FEWEST_CASES = 20  # with fewer, a run of luck has a margin near zero


class Cell(NamedTuple):
    text: str
    note: str = ""


class TextTable(NamedTuple):
    """Each row is a strategy and its cells. `columns` names the cells."""

    title: str
    note: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def introduction(evaluation: Evaluation) -> list[str]:
    """What was scored, and what was not."""
    lines = [
        f"Scored the last {evaluation.scored_events:,} of {evaluation.events:,} events. ± is a 95% interval."
    ]
    if evaluation.left_out:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in evaluation.left_out.items())
        lines.append(f"Events left out: {causes}.")
    if evaluation.unmatched_lists is not None:
        lines.append("All are scored only where there is a logged list, with lists cut to its length.")
    if evaluation.unmatched_lists:
        lines.append(f"Logged lists that match no event that counts: {evaluation.unmatched_lists:,}.")
    return lines


def task_table(evaluation: Evaluation, task: str) -> TextTable:
    entries = evaluation.entries(task)
    scores = {name: entries[name].scores.tasks[task] for name in evaluation.ranking(task)}
    cases = next(iter(scores.values()))["hr@5"].cases
    return TextTable(
        task,
        f"{TASKS[task]}. {cases:,} {'case' if cases == 1 else 'cases'}.",
        [metric.upper() for metric in METRICS],
        [(name, [_cell(found) for found in metrics.values()]) for name, metrics in scores.items()],
    )


def conclusion(evaluation: Evaluation, task: str) -> str:
    """The best against the second and, if it is neither, against the logged lists."""
    best, *others = evaluation.ranking(task)
    entries, metric = evaluation.entries(task), main_metric(task).upper()
    rivals = [name for place, name in enumerate(others) if not place or name == LOGGED]
    return " ".join(_lead(best, name, entries[name].behind[task], metric) for name in rivals)


def _lead(best: str, other: str, gap: Estimate, measure: str) -> str:
    if gap.margin is None or gap.value <= gap.margin or gap.cases < _FEWEST_CASES:
        return f"{best} and {other} are too close to call on {measure}."
    return f"{best} leads {other} on {measure} by {gap.value:.3f} ± {gap.margin:.3f}."


def sales_table(evaluation: Evaluation) -> TextTable | None:
    found = [(name, result.sales) for name, result in evaluation.results.items() if result.sales]
    if not found:
        return None
    found.sort(key=lambda pair: (-pair[1].revenue, -pair[1].purchases.value))
    count, has_revenue = found[0][1].purchases.cases, found[0][1].revenue_share is not None
    width = 3 if has_revenue else 1
    return TextTable(
        "Later bought",
        f"Of {count:,} {'purchase' if count == 1 else 'purchases'} after a list, those that the top five "
        "held before they were in the cart. It is what lists foresaw, not what they would add.",
        ["Share of purchases", "Revenue", "Share of revenue"][:width],
        [
            (name, [_cell(each.purchases), Cell(money(each.revenue)), _cell(each.revenue_share)][:width])
            for name, each in found
        ],
    )


def sales_conclusion(evaluation: Evaluation) -> str:
    """The best of the others against the logged lists."""
    rivals = [(name, each.sales) for name, each in evaluation.results.items() if each.sales]
    gaps = [(sales.ahead, name, sales.revenue_share) for name, sales in rivals if sales.ahead]
    if not gaps:
        return ""
    gap, name, share = max(gaps, key=lambda each: each[0].value)
    measure = "the share of revenue" if share else "the share of purchases"
    if gap.value < 0:
        return _lead(LOGGED, name, Estimate(-gap.value, gap.margin, gap.cases), measure)
    return _lead(name, LOGGED, gap, measure)


def other_tables(evaluation: Evaluation) -> list[TextTable]:
    results = {name: result for name, result in evaluation.results.items() if result.coverage is not None}
    if not results:
        return []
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
    task = evaluation.tasks[0]
    results = {name: result for name, result in evaluation.results.items() if task in result.scores.tasks}
    first = next(iter(results.values()))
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
                for name, result in results.items()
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
    note = "" if found is None or not found.margin else f"±{found.margin:.{decimals}f}"
    return Cell(number(found.value if found else None, decimals), note)
