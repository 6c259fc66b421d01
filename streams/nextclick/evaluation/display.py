"""An evaluation in the terminal, or as a page."""

import itertools
import math
from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from nextclick.evaluation.results import Evaluation
from nextclick.evaluation.simple import METHODS
from nextclick.evaluation.tables import (
    Cell,
    TextTable,
    conclusion,
    day_type_tables,
    introduction,
    other_tables,
    sales_conclusion,
    sales_table,
    task_table,
)
from nextclick.pages import Chart, Series, write_page

_CURVES_A_CHART = 6  # more cannot be told apart
_LONGEST_NAME, _GAP = 20, 3  # characters in the terminal; a longer name wraps


def print_tables(evaluation: Evaluation, console: Console, every_table: bool) -> None:
    for line in introduction(evaluation):
        console.print(Text(line))
    for task in evaluation.tasks:
        _print(task_table(evaluation, task), console, conclusion(evaluation, task))
    if sales := sales_table(evaluation):
        _print(sales, console, sales_conclusion(evaluation))
    for table in other_tables(evaluation) + day_type_tables(evaluation)[: None if every_table else 1]:
        _print(table, console)


def write_evaluation(evaluation: Evaluation, path: Path, log_name: str) -> None:
    write_page(
        path,
        "nextclick.evaluation",
        "evaluation.html",
        evaluation=evaluation,
        log_name=log_name,
        simple_methods=METHODS,
        introduction=introduction(evaluation),
        tasks=[_task_section(evaluation, task) for task in evaluation.tasks],
        sales=sales_table(evaluation),
        sales_verdict=sales_conclusion(evaluation),
        others=other_tables(evaluation),
        day_types=day_type_tables(evaluation),
    )


def _task_section(evaluation: Evaluation, task: str) -> dict[str, object]:
    """Within a chart the order is that of the run, so that a few strategies keep their colours."""
    entries, ranking, charts = evaluation.entries(task), evaluation.ranking(task), []
    count = math.ceil(len(ranking) / _CURVES_A_CHART)
    for start, end in itertools.pairwise(math.ceil(len(ranking) * n / count) for n in range(count + 1)):
        group = ranking[start:end]
        series = [Series(name, result.curves[task]) for name, result in entries.items() if name in group]
        labels = [f"{seen:,}" for seen in evaluation.curve_ends]
        charts.append((start + 1, Chart("line", labels, series, format="percent", x_title="Events seen")))
    return {
        "table": task_table(evaluation, task),
        "verdict": conclusion(evaluation, task),
        "best": ranking[0],
        "hit_rate": entries[ranking[0]].scores.tasks[task]["hr@5"].value,
        "charts": charts,
        "colours": {each.name: index for _, chart in charts for index, each in enumerate(chart.series)},
    }


def _print(table: TextTable, console: Console, verdict: str = "") -> None:
    """A table that is wider than the terminal is printed in parts, so that no number is cut."""
    console.print()
    console.print(Text.assemble((table.title, "bold"), "  ", (table.note, "dim")))
    names = [Text(name) for name, _ in table.rows]
    columns = [[_text(cells[index]) for _, cells in table.rows] for index in range(len(table.columns))]
    name_width = min(max(len("Strategy"), *map(len, names)), _LONGEST_NAME, console.width // 2)
    parts: list[list[int]] = []
    room = 0
    for index, (title, cells) in enumerate(zip(table.columns, columns, strict=True)):
        width = max(len(title), *map(len, cells)) + _GAP
        if width > room:
            parts.append([])
            room = console.width - name_width
        parts[-1].append(index)
        room -= width
    for part in parts:
        if part is not parts[0]:
            console.print()
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        grid.add_column("Strategy", width=name_width, overflow="fold")
        for index in part:
            grid.add_column(table.columns[index], justify="right", overflow="fold")
        for row in zip(names, *(columns[index] for index in part), strict=True):
            grid.add_row(*row)
        console.print(grid)
    if verdict:
        console.print(Text(verdict))


def _text(cell: Cell) -> Text:
    return Text.assemble(cell.text, (f" {cell.note}".rstrip(), "dim"))
