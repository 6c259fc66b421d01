"""`nextclick export`."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextclick.cli.options import Config
from nextclick.errors import NextclickError
from nextclick.events.rules import DEFAULT_SCENARIO, LONGEST_LIST, ListOptions
from nextclick.hosts.garbage import rare_collections

if TYPE_CHECKING:
    from nextclick.events.contract import Event
    from nextclick.settings import Settings

Out = Annotated[Path, typer.Option(help="The file to write: .parquet or .csv.")]
Data = Annotated[Path, typer.Option(help="The embedded server's folder. Not used with NEXTCLICK_KAFKA.")]
_DATA = Path("nextclick-data")


@rare_collections()
def similar(
    out: Out,
    top: Annotated[int, typer.Option(min=1, max=LONGEST_LIST, help="How many for each item.")] = 10,
    data: Data = _DATA,
    config: Config = None,
) -> None:
    """Write each item's similar items."""
    from nextclick.hosts.export import files, model, tables

    engine = model.live_model(_settings(config, out), data)
    _report(out, files.write_table(out, tables.SIMILAR, tables.similar_items(engine, top)))


@rare_collections()
def keywords(out: Out, data: Data = _DATA, config: Config = None) -> None:
    """Write how often each item was clicked after each keyword."""
    from nextclick.hosts.export import files, model, tables

    engine = model.live_model(_settings(config, out), data)
    _report(out, files.write_table(out, tables.KEYWORDS, tables.keyword_counts(engine)))


@rare_collections()
def lists(
    people: Annotated[Path, typer.Argument(help="A file with a column user_id or visitor_id.")],
    out: Out,
    scenario: Annotated[str, typer.Option(help="The placement, with its filters.")] = DEFAULT_SCENARIO,
    top: Annotated[
        int | None, typer.Option(min=1, max=LONGEST_LIST, help="Overrides the scenario's length.")
    ] = None,
    data: Data = _DATA,
    config: Config = None,
) -> None:
    """Write a list for each of the given users or visitors."""
    from nextclick.hosts.export import files, model, tables

    settings, notes = _settings(config, out, people), Counter[str]()
    requests = _requests(people, settings)
    engine = model.live_model(settings, data)
    frames = tables.personal_lists(engine, requests, scenario, ListOptions(top=top), notes)
    _report(out, files.write_table(out, tables.LISTS, frames))
    for note, count in notes.items():
        print(f"For {count:,} of {len(requests):,}: {note}", file=sys.stderr)


def _settings(config: Path | None, out: Path, source: Path | None = None) -> "Settings":
    from nextclick.hosts.export.files import check_destination
    from nextclick.settings import load_settings

    check_destination(out, source)
    return load_settings(config)


def _requests(path: Path, settings: "Settings") -> "list[Event]":
    """Reads the whole file first, so that a wrong one is refused before the model is loaded."""
    from nextclick.events.contract import Reject
    from nextclick.hosts.export.people import read_people

    requests, counts, first = [], Counter[str](), dict[str, Reject]()
    for row in read_people(path, settings.input):
        if isinstance(row, Reject):
            counts[row.reason] += 1
            first.setdefault(row.reason, row)
        else:
            requests.append(row)
    for reason, example in first.items():
        detail = f" ({example.detail})" if example.detail else ""
        print(f"Set aside {counts[reason]:,}: {reason}, as at {example.origin}{detail}", file=sys.stderr)
    if not requests:
        raise NextclickError(f"{path} names nobody. Give it a column user_id or visitor_id, with ids.")
    return requests


def _report(out: Path, rows: int) -> None:
    print(f"Wrote {rows:,} rows to {out}.", file=sys.stderr)


export = typer.Typer(no_args_is_help=True, help="Write lists and counts from the live model to a file.")
for command in (similar, keywords, lists):
    export.command()(command)
