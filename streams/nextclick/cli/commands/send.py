"""`nextclick send`."""

from pathlib import Path
from typing import Annotated

import typer

from nextclick.cli.options import Config, Feed
from nextclick.errors import NextclickError


def send(
    events: Annotated[list[Path] | None, typer.Argument(metavar="EVENTS...", help="Files of events.")] = None,
    speed: Annotated[
        float | None, typer.Option(help="Keep the log's own pace, this many times faster. Default: flat out.")
    ] = None,
    catalog: Feed = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="The catalog holds only some items: withdraw no others.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Take the catalog even if it withdraws most items.")
    ] = False,
    rules: Annotated[Path | None, typer.Option(help="A file of rules, or of changes to them.")] = None,
    config: Config = None,
) -> None:
    """Put files of events on the clicks topic in order of time, after any catalog and rules."""
    from rich.console import Console
    from rich.progress import Progress

    from nextclick.events.log import read_log
    from nextclick.kafka.feed import send_feed
    from nextclick.kafka.publisher import Publisher
    from nextclick.kafka.send import batched, paced, publish_all
    from nextclick.kafka.topics import Topics, ensure_topics
    from nextclick.rules.files import read_rules
    from nextclick.settings import load_settings

    if not (events or catalog or rules):
        raise NextclickError("There is nothing to send. Name files of events, a --catalog or --rules.")
    if speed is not None and not speed > 0:
        raise NextclickError("--speed must be above 0. Use 1 for the log's own pace.")
    settings = load_settings(config)
    topics, errors = Topics(settings.prefix), Console(stderr=True)
    ensure_topics(settings)
    with Publisher(settings, linger_ms=0 if speed else 10, timeout_seconds=120) as publisher:
        if catalog:
            load = send_feed(settings, publisher, catalog, partial=partial, force=force)
            typer.echo(load.summary, err=True)
            typer.echo(f"Sent {load.changed:,} rows to {topics.catalog}.")
            if load.changed < load.items or load.withdrawn:
                typer.echo(f"{load.items - load.changed:,} were unchanged, and {load.withdrawn:,} withdrawn.")
        if rules:
            from nextclick.engine.strategies import find_strategy, register_sources
            from nextclick.rules.rulebook import changed

            register_sources(settings.engine.sources)
            changes = read_rules(rules)
            changed({}, changes, find_strategy)
            publish_all(publisher.rules, batched(changes))
            typer.echo(f"Sent {len(changes):,} rule changes to {topics.rules}.")
        if not events:
            return
        with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
            bar = progress.add_task("Reading", total=None)
            with read_log(events, settings.input) as log:
                progress.update(bar, description="Sending", total=log.total)
                stream = (event for batch, _ in log for event in batch)
                batches = paced(stream, speed) if speed else batched(stream)
                publish_all(publisher.events, batches, lambda count: progress.advance(bar, count))
    if log.set_aside:
        typer.echo(log.summary(), err=True)
    typer.echo(f"Sent {log.total:,} events to {topics.clicks}.")
