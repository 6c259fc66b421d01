"""`nextclick backfill`."""

import re
import signal
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextclick.cli.options import Config
from nextclick.errors import NextclickError

if TYPE_CHECKING:
    from nextclick.hosts.worker.history import BackfillInput
    from nextclick.settings import Settings

Many = list[str] | None
OFFSET = "[PARTITION:]N"


def backfill(
    events: Annotated[
        list[Path] | None, typer.Argument(metavar="EVENTS...", help="Files of earlier events.")
    ] = None,
    topics: Annotated[
        Many, typer.Option("--topic", metavar="NAME", help="A topic of earlier events.")
    ] = None,
    embedded: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Start from a stopped embedded server's --data.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Learn events from this time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Learn events before this time.")] = None,
    skips: Annotated[Many, typer.Option("--skip", metavar="TIME..TIME", help="Leave these out.")] = None,
    from_offsets: Annotated[
        Many, typer.Option("--from-offset", metavar=OFFSET, help="Read from here.")
    ] = None,
    to_offsets: Annotated[Many, typer.Option("--to-offset", metavar=OFFSET, help="Stop before here.")] = None,
    name: Annotated[str | None, typer.Option(help="Of the new generation. Default: the time now.")] = None,
    no_switch: Annotated[bool, typer.Option("--no-switch", help="Build it, but leave the workers.")] = False,
    switch_to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Build nothing; switch to this generation.")
    ] = None,
    switch_back: Annotated[
        bool, typer.Option("--switch-back", help="Build nothing; undo the last switch.")
    ] = False,
    config: Config = None,
) -> None:
    """Learn a new generation of the model from history, and switch the workers to it.

    It reads any files and topics, then the clicks that came after them. Run it again to resume.
    """
    from confluent_kafka import KafkaException

    from nextclick.hosts.replica.snapshots import GENERATION_NAME
    from nextclick.hosts.worker.history import BackfillInput
    from nextclick.kafka.clients import explain
    from nextclick.kafka.topics import ensure_topics
    from nextclick.settings import load_settings

    history = BackfillInput(
        [str(path) for path in events or ()],
        list(dict.fromkeys(topics or ())),
        _time("--since", since) if since else None,
        _time("--until", until) if until else None,
        [_range(text) for text in skips or ()],
        _offsets("--from-offset", from_offsets),
        _offsets("--to-offset", to_offsets),
        str(embedded) if embedded else None,
    )
    only_switching = switch_to or switch_back
    if only_switching and (history != BackfillInput() or name or no_switch or (switch_to and switch_back)):
        raise NextclickError("--switch-to and --switch-back build nothing. Give one of them alone.")
    if name and not re.fullmatch(GENERATION_NAME, name):
        raise NextclickError("A generation's --name has up to 64 letters, digits, - and _. Choose another.")
    settings = load_settings(config)
    ensure_topics(settings)
    from nextclick.hosts.replica.generations import announce

    try:
        wanted = switch_to if only_switching else _build(settings, history, name)
        if no_switch:
            typer.echo(f"Use it with `nextclick backfill --switch-to {wanted}`.")
            return
        switch = announce(settings, wanted)
    except KafkaException as error:
        raise NextclickError(f"Kafka failed: {explain(error)}. Run this again to resume.") from None
    typer.echo(f"Workers are switching from generation {switch.previous} to {switch.name}.")


def _build(settings: "Settings", history: "BackfillInput", name: str | None) -> str:
    from rich.console import Console
    from rich.progress import Progress

    from nextclick.hosts.garbage import rare_collections
    from nextclick.hosts.worker.backfill import Backfill

    job, errors, signals = Backfill(settings, history, name), Console(stderr=True), []
    if history.embedded:
        typer.echo(f"The catalog, rules, erasures and keys of {history.embedded} are on their topics.")
    if job.resumed_at:
        typer.echo(f"Resuming generation {job.name} after {job.resumed_at:,} events.")

    def stop(number: int, _frame: object) -> None:
        signals.append(number)
        # A second one does not wait for the save.
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    with (
        rare_collections(),
        Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress,
    ):
        bar = progress.add_task("Reading", total=1)
        finished = job.run(
            lambda: bool(signals),
            lambda stage: progress.update(bar, description=stage, completed=job.share_done),
        )
    if not finished:
        raise NextclickError(f"Stopped after {job.state.learned:,} events. Run the same command to resume.")
    set_aside = f"; {job.state.rejected:,} were set aside" if job.state.rejected else ""
    typer.echo(f"Generation {job.name} has learned {job.state.learned:,} events{set_aside}.")
    if job.state.waiting:
        typer.echo(
            f"{job.state.waiting:,} more are also waiting on the clicks topic. Workers will learn those."
        )
    return job.name


def _time(option: str, text: str) -> datetime:
    from nextclick.events.times import moment
    from nextclick.events.values import Invalid

    try:
        return moment(text)
    except Invalid:
        raise NextclickError(f"{option}: {text!r} is no time. Write it as 2026-03-14T09:30:00Z.") from None


def _range(text: str) -> tuple[datetime, datetime]:
    first, dots, last = text.partition("..")
    if not dots or (start := _time("--skip", first)) >= (end := _time("--skip", last)):
        raise NextclickError(
            f"--skip: {text!r} is no range. Write an earlier time, two dots and a later one."
        )
    return start, end


def _offsets(option: str, texts: Many) -> dict[int, int]:
    from nextclick.hosts.worker.history import EVERY_PARTITION

    offsets = {}
    for text in texts or ():
        if not (parts := re.fullmatch(r"(?:(\d{1,9}):)?(\d{1,18})", text)):
            raise NextclickError(f"{option}: {text!r} is no offset. Write 120, or 3:120 for partition 3.")
        offsets[int(parts[1] or EVERY_PARTITION)] = int(parts[2])
    return offsets
