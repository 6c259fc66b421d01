"""Every strategy on every log of a folder, as the Markdown table of docs/evaluation.md.

    python -m benchmarks.strategies FOLDER [--log NAME]... [--strategy NAME]... [--events N]

A log is NAME.parquet, with an optional NAME-catalog.parquet. The whole of a large folder takes many
minutes: narrow it by log or strategy, or to each log's first N events.
"""

import argparse
import itertools
import statistics
import sys
from pathlib import Path

from nextclick.evaluation import Evaluation, evaluate
from nextclick.evaluation.compare import strategy_names
from nextclick.events.catalog import read_catalog
from nextclick.events.log import read_log


def run(path: Path, strategies: list[str], limit: int | None) -> Evaluation:
    catalog_path = path.with_stem(f"{path.stem}-catalog")
    catalog = list(read_catalog(catalog_path)) if catalog_path.exists() else []
    print(f"{path.stem}...", file=sys.stderr)
    with read_log([path]) as log:
        events = (event for batch, _ in log for event in batch)
        return evaluate(list(itertools.islice(events, limit)) if limit else log, strategies, catalog=catalog)


def print_table(columns: list[str], rows: dict[str, list[str]]) -> None:
    lines = [["Strategy", *columns], ["---", *["---:"] * len(columns)]]
    for cells in lines + [[f"`{name}`", *cells] for name, cells in rows.items()]:
        print(f"| {' | '.join(cells)} |")


def accuracy(evaluation: Evaluation, strategy: str, task: str) -> str:
    metrics = evaluation.results[strategy].scores.tasks[task]
    cell = " / ".join(f"{metrics[name].value:.3f}".removeprefix("0") for name in ("hr@5", "mrr@20"))
    return f"**{cell}**" if evaluation.ranking(task)[0] == strategy else cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--log", action="append")
    parser.add_argument("--strategy", action="append")
    parser.add_argument("--events", type=int)
    options = parser.parse_args()
    strategies = options.strategy or strategy_names()
    found = sorted(path.stem for path in options.folder.glob("*.parquet") if "-catalog" not in path.stem)
    if not found:
        parser.error(f"{options.folder} holds no .parquet log")
    logs = {
        name: run(options.folder / f"{name}.parquet", strategies, options.events)
        for name in options.log or found
    }

    columns = [(name, task) for name, evaluation in logs.items() for task in evaluation.tasks]
    rates = {}
    for strategy in strategies:
        each = [1e6 / evaluation.results[strategy].microseconds for evaluation in logs.values()]
        rates[strategy] = statistics.geometric_mean(each)
    print(
        "Cells are HR@5 / MRR@20, with the best HR@5 in bold. The rate is in events per CPU-second, for lists"
    )
    print(f"of 40, as a geometric mean over the logs; then as a multiple of `{strategies[0]}`'s.\n")
    print_table(
        [*(f"{name} {task}" for name, task in columns), "Rate", "Relative"],
        {
            strategy: [
                *(accuracy(logs[name], strategy, task) for name, task in columns),
                f"{round(rate, -2):,.0f}",
                f"{rate / rates[strategies[0]]:.2f}",
            ]
            for strategy, rate in rates.items()
        },
    )


if __name__ == "__main__":
    main()
