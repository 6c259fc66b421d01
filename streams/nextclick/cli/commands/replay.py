"""`nextclick replay`"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from nextclick.cli.options import Config, EventFiles, Feed
from nextclick.hosts.garbage import rare_collections


@rare_collections()
def replay(
    events: EventFiles,
    catalog: Feed = None,
    rules: Annotated[
        Path | None, typer.Option(help="A file of campaigns, scenarios and other rules.")
    ] = None,
    top: Annotated[int | None, typer.Option(help="The length of a list.", show_default="5")] = None,
    strategy: Annotated[str | None, typer.Option(help="How lists are made.", show_default="learned")] = None,
    config: Config = None,
    out: Annotated[Path | None, typer.Option(help="Write the lists here: .parquet or .jsonl.")] = None,
    sessions: Annotated[Path | None, typer.Option(help="Write the closed sessions here.")] = None,
    rejects: Annotated[Path | None, typer.Option(help="Write the rows that were set aside here.")] = None,
) -> None:
    """Run files of events through the engine, in order of time. Give - for standard input."""
    if sys.stderr.isatty():
        print("Loading the models. The first run compiles them.", file=sys.stderr)
    import msgspec
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from nextclick.cli.catalogs import catalog_rows
    from nextclick.engine.engine import Engine
    from nextclick.events.log import read_log
    from nextclick.hosts.replay import host
    from nextclick.hosts.replay.destinations import check_destinations
    from nextclick.rules.files import read_rules
    from nextclick.settings import EngineSettings, load_settings

    settings = load_settings(config)
    check_destinations([out, sessions, rejects], [*events, Path(catalog) if catalog else None, rules, config])
    chosen = msgspec.structs.asdict(settings.engine)
    chosen.update(
        {name: value for name, value in [("top", top), ("strategy", strategy)] if value is not None}
    )
    engine = Engine(EngineSettings(**chosen))
    changes = read_rules(rules) if rules else []
    engine.update_catalog(catalog_rows(catalog, settings.input))
    console = Console(stderr=True)
    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with progress:
        task = progress.add_task("Reading", total=None)
        with read_log(
            events, settings.input, on_rows=partial(progress.advance, task), allow_empty=True
        ) as log:
            progress.reset(task, description="Replaying", total=log.total)
            destinations = host.Destinations(out, sessions, rejects)
            totals = host.replay(log, engine, destinations, changes, partial(progress.advance, task))
    log.require_events()

    stats = engine.stats()
    lines = [log.summary(), f"Made {totals.lists:,} lists in {totals.sessions:,} sessions."]
    if totals.redeliveries:
        lines.append(f"Skipped {totals.redeliveries:,} exact redeliveries.")
    if stats.lists_judged:
        lines.append(f"The next item was on the list {stats.hits / stats.lists_judged:.1%} of the time.")
    print("\n".join(lines), file=sys.stderr)
