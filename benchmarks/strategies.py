"""The table of docs/evaluation.md: every strategy's accuracy on every log of a folder, and its rate.

    python -m benchmarks.strategies FOLDER [--log NAME]... [--strategy NAME]... [--update PAGE]
    python -m benchmarks.strategies [--strategy NAME]... [--update PAGE]

With a folder it measures accuracy, as `nextclick evaluate` would. A log is NAME.parquet, with an optional
NAME-catalog.parquet, or NAME-access.log.gz; `simulated` needs no file. A large folder takes many minutes.

With none it measures rates on simulated traffic, the shipped scenarios' too, in about a minute.

`--update` writes the cells that were measured into the page's table, and leaves the others.
"""

import argparse
import io
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
from msgspec.structs import replace

from nextclick import CatalogRow, Engine, EngineSettings, Event
from nextclick.catalog.rows import read_catalog
from nextclick.engine.strategies import STRATEGIES, find_strategy
from nextclick.evaluation.compare import BASELINES, Trial, strategy_names
from nextclick.evaluation.logged import EVENT
from nextclick.evaluation.runs import LIST_LENGTH, StrategyRun
from nextclick.evaluation.tasks import CLICK_TASKS
from nextclick.events.contract import FUNNEL
from nextclick.events.log import read_log
from nextclick.hosts.garbage import rare_collections
from nextclick.rules.rulebook import CART, SHIPPED_SCENARIOS
from nextclick.simulator import TravelSite

Table = dict[str, dict[str, str]]  # by strategy, then column

SIMULATED, RATE, BLANK = "simulated", "Rate", "–"
_TABLE = re.compile(r"^\| Strategy \|.*\| Rate \|\n(?:\|.*\n)+", re.MULTILINE)
_BATCH = 2000


def read(folder: Path, name: str) -> tuple[list[Event], list[CatalogRow]]:
    if name == SIMULATED:
        return list(TravelSite().events(6000)), TravelSite().catalog()
    table, catalog = folder / f"{name}.parquet", folder / f"{name}-catalog.parquet"
    with read_log([table if table.exists() else folder / f"{name}-access.log.gz"]) as log:
        return [event for batch, _ in log for event in batch], list(
            read_catalog(catalog)
        ) if catalog.exists() else []


def with_nothing_to_go_on(events: Sequence[Event], catalog: Sequence[CatalogRow]) -> set[str]:
    """These would give the popular list, or none."""
    needs = {
        ("keywords", "next_search"): (event.query or event.facets for event in events),
        ("content", "critique"): catalog,
        ("latest",): (row.published_at for row in catalog),
        ("bought_together",): (FUNNEL.get(event.type, 0) >= FUNNEL["add_to_cart"] for event in events),
        ("cohorts",): (event.traits or event.referrer or event.user_agent for event in events),
        ("linked",): (event.item_id and event.url and event.referrer for event in events),
        ("rerank",): (event.type == "search" and event.item_ids for event in events),
    }
    return {name for names, found in needs.items() if not any(found) for name in names}


def accuracy(events: list[Event], catalog: list[CatalogRow], names: list[str]) -> Iterator[tuple[str, dict]]:
    """Strategies that only count learn the unscored part together, which changes none of their lists."""
    trial = Trial(events, catalog)
    scorer, encoded, events = trial.scorer, trial.scorer.encoded, list(trial.log.actions())
    everything = np.ones(len(events), np.bool_)
    scored = scorer.wanted[EVENT] = np.arange(len(events)) >= encoded.first_scored
    if not set(CLICK_TASKS).intersection(scorer.scored_tasks()):
        return
    counting = [
        name for name in names if name not in BASELINES and "learned" not in find_strategy(name).sources
    ]
    snapshot = io.BytesIO()
    if counting:
        engine = started(EngineSettings(also_run=tuple(counting)), catalog)
        engine.learn(events[: encoded.first_scored])
        engine.snapshot(snapshot)
    for name in names:
        settings = EngineSettings(strategy=name, top=LIST_LENGTH)
        run = StrategyRun(scorer, scored if name in counting else everything, lambda rows: None)
        if name in BASELINES:
            lists = run.of_vstan(nightly=name == "vstan-nightly")
        else:
            snapshot.seek(0)
            engine = Engine.restore(snapshot, settings) if name in counting else started(settings, catalog)
            lists = run.of_engine(engine, iter(events))
        tasks = scorer.scores(scorer.collect(lists))["all"].tasks
        yield name, {task: metrics["hr@5"].value for task, metrics in tasks.items()}


def started(settings: EngineSettings, catalog: Sequence[CatalogRow]) -> Engine:
    engine = Engine(settings)
    engine.update_catalog(catalog)
    return engine


def rates(names: list[str]) -> dict[str, float]:
    """Events per CPU-second. The runs take turns, batch by batch, so that all feel the same machine."""
    site = TravelSite()
    events, catalog = list(site.events(3000)), site.catalog()
    hotels = [row.item_id for row in catalog]
    linked = [
        replace(row, attributes=row.attributes | {"links": tuple(hotels[place + 1 : place + 6])})
        for place, row in enumerate(catalog)
    ]
    results = [replace(event, type="request", item_ids=tuple(hotels[:50])) for event in events]
    runs = {
        name: (
            started(EngineSettings(strategy=name), linked if name == "linked" else catalog),
            results if name == "rerank" else events,
        )
        for name in dict.fromkeys(["learned", *names])
    }
    for name in SHIPPED_SCENARIOS:
        runs[f"scenario {name}"] = (
            started(EngineSettings(), catalog),
            [replace(e, scenario=name) for e in events],
        )
    with mock.patch.dict(SHIPPED_SCENARIOS, {CART: SHIPPED_SCENARIOS["default"]}):
        runs["learned, with no cart source"] = started(EngineSettings(), catalog), events

    warm, seconds = 3 * _BATCH, dict.fromkeys(runs, 0.0)
    for engine, given in runs.values():
        engine.process(events[:_BATCH] + given[_BATCH:warm])
    for start in range(warm, len(events), _BATCH):
        for name, (engine, given) in runs.items():
            before = time.process_time()
            engine.process(given[start : start + _BATCH])
            seconds[name] += time.process_time() - before
    return {name: (len(events) - warm) / spent for name, spent in seconds.items()}


def parse(text: str) -> Table:
    head, _, *rows = ([cell.strip(" *`") for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return {row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows}


def _in_order(column: str) -> tuple[str, int]:
    log, task = column.rsplit(" ", 1)
    return log, CLICK_TASKS.index(task)


def render(table: Table) -> str:
    """The best of each column is in bold. Rows keep their order."""
    columns = sorted({column for row in table.values() for column in row} - {RATE}, key=_in_order)
    best = {column: max(row.get(column, "").strip(BLANK) for row in table.values()) for column in columns}
    lines = [["Strategy", *columns, RATE], ["---", *["---:"] * (len(columns) + 1)]]
    for name in [name for name in table if name in strategy_names()]:
        cells = {column: table[name].get(column, BLANK) for column in columns}
        marked = (f"**{cell}**" if cell == best[column] else cell for column, cell in cells.items())
        lines.append([f"`{name}`", *marked, table[name].get(RATE, BLANK)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def update(page: Path, measured: Table) -> None:
    text = page.read_text()
    found = _TABLE.search(text)
    if not found:
        sys.exit(f"{page} has no table from Strategy to Rate.")
    table = parse(found[0])
    for name, cells in measured.items():
        table[name] = table.get(name, {}) | cells
    page.write_text(text[: found.start()] + render(table) + text[found.end() :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--log", action="append")
    parser.add_argument("--strategy", action="append", choices=strategy_names(), metavar="NAME")
    parser.add_argument("--update", type=Path, metavar="PAGE")
    options = parser.parse_args()
    names, table = options.strategy or strategy_names(), defaultdict(dict)

    if options.folder is None:
        measured = rates([name for name in names if name in STRATEGIES])
        for name, rate in measured.items():
            print(
                f"{name:30} {rate:8,.0f} events per CPU-second, {rate / measured['learned']:.2f} of learned"
            )
            if name in names:
                table[name][RATE] = f"{rate / measured['learned']:.2f}"
    else:
        files = [*options.folder.glob("*.parquet"), *options.folder.glob("*-access.log.gz")]
        found = {path.name.removesuffix(".parquet").removesuffix("-access.log.gz") for path in files}
        for log in options.log or [
            *sorted(name for name in found if not name.endswith(("-catalog", "-results"))),
            SIMULATED,
        ]:
            events, catalog = read(options.folder, log)
            idle = with_nothing_to_go_on(events, catalog)
            for name, tasks in accuracy(events, catalog, [name for name in names if name not in idle]):
                table[name] |= {f"{log} {task}": f"{hr:.3f}".removeprefix("0") for task, hr in tasks.items()}
                print(log, name, tasks, file=sys.stderr)
        print(render(table))
    if options.update:
        update(options.update, table)


if __name__ == "__main__":
    with rare_collections():
        main()
