"""`nextclick evaluate`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from nextclick.cli.options import Config, EventFiles, Feed
from nextclick.errors import NextclickError


def evaluate(
    events: EventFiles,
    catalog: Feed = None,
    strategies: Annotated[
        list[str] | None,
        typer.Option(
            "--strategy",
            metavar="NAME",
            help="Repeat to compare several, or give 'all'. By default: yours, popular and VSTAN.",
        ),
    ] = None,
    lists: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your present recommender's logged lists, to score too."),
    ] = None,
    goal: Annotated[str, typer.Option(help="The funnel step that counts as success.")] = "purchase",
    day_types: Annotated[
        bool, typer.Option("--day-types", help="Also learn from weekdays alone and weekends alone.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    out: Annotated[Path | None, typer.Option(help="Also write an HTML page, with learning curves.")] = None,
    config: Config = None,
) -> None:
    """Compare strategies on your own log: for the next click, carts, home pages and search results."""
    import json

    from rich.console import Console
    from rich.progress import Progress

    from nextclick.cli.catalogs import catalog_rows
    from nextclick.evaluation import compare, display
    from nextclick.evaluation.logged import LoggedList, read_lists
    from nextclick.evaluation.tables import introduction
    from nextclick.events.log import read_log
    from nextclick.settings import load_settings

    settings = load_settings(config)
    names = strategies or [settings.engine.strategy, "popular", *compare.BASELINES]
    names = [each for name in names for each in (compare.strategy_names() if name == "all" else [name])]
    compare.check_choices(names, goal)
    if out:
        _check_page_path(out)
    rows = list(catalog_rows(catalog, settings.input))
    logged: Iterator[LoggedList] | None = None
    if lists:
        logged = read_lists(lists, settings.input)
        logged = itertools.chain(
            list(itertools.islice(logged, 1)), logged
        )  # a wrong file fails before the long run
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        bar = progress.add_task("Reading", total=1)
        with read_log(events, settings.input) as log:
            if log.set_aside:
                errors.out(log.summary(), highlight=False)
            evaluation = compare.evaluate(
                log,
                names,
                catalog=rows,
                settings=settings.engine,
                goal=goal,
                day_types=day_types,
                lists=logged,
                on_progress=lambda name, share: progress.update(bar, description=name, completed=share),
            )
    if as_json:
        print(json.dumps(evaluation.as_json(), indent=2))
        for line in introduction(evaluation)[1:]:
            errors.out(line, highlight=False)
    else:
        display.print_tables(evaluation, Console(), every_table=day_types)
    if out:
        display.write_evaluation(evaluation, out, ", ".join(path.name for path in events))
        errors.out(f"Wrote {out}", highlight=False)


def _check_page_path(out: Path) -> None:
    """Before the long run, and so that a slip cannot overwrite a log."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise NextclickError(f"--out writes a page, and {out} does not end in .html. For JSON, use --json.")
    if not out.parent.is_dir():
        raise NextclickError(f"Cannot write {out}: there is no folder {out.parent}. Make it first.")
