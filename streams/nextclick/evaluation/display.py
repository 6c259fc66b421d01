"""An evaluation in the terminal, or as a page."""

from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from nextclick.evaluation.results import Evaluation
from nextclick.evaluation.tables import TextTable, conclusion, day_type_tables, other_tables, task_table
from nextclick.pages import Chart, Series, write_page


def print_tables(evaluation: Evaluation, console: Console, every_table: bool) -> None:
    console.print(
        f"Scored the last {evaluation.scored_events:,} of {evaluation.events:,} events. ± is a 95% interval.",
        highlight=False,
    )
    for task in evaluation.tasks:
        _print(task_table(evaluation, task), console)
        if line := conclusion(evaluation, task):
            console.print(Text(line))
    for table in other_tables(evaluation) + day_type_tables(evaluation)[: None if every_table else 1]:
        _print(table, console)


def write_evaluation(evaluation: Evaluation, path: Path, log_name: str) -> None:
    tasks = [
        {
            "table": task_table(evaluation, task),
            "verdict": conclusion(evaluation, task),
            "best": evaluation.ranking(task)[0],
            "curves": _curves(evaluation, task),
        }
        for task in evaluation.tasks
    ]
    write_page(
        path,
        "nextclick.evaluation",
        "evaluation.html",
        evaluation=evaluation,
        log_name=log_name,
        tasks=tasks,
        others=other_tables(evaluation),
        day_types=day_type_tables(evaluation),
    )


def _curves(evaluation: Evaluation, task: str) -> Chart:
    return Chart(
        "line",
        [f"{end:,}" for end in evaluation.curve_ends],
        [Series(name, result.curves[task]) for name, result in evaluation.results.items()],
        format="percent",
        x_title="Events seen",
    )


def _print(table: TextTable, console: Console) -> None:
    console.print()
    console.print(Text.assemble((table.title, "bold"), "  ", (table.note, "dim")))
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    grid.add_column("Strategy", no_wrap=True)
    for column in table.columns:
        grid.add_column(column, justify="right", overflow="fold")
    for name, cells in table.rows:
        grid.add_row(Text(name), *(Text.assemble(text, (f" {note}".rstrip(), "dim")) for text, note in cells))
    console.print(grid)
