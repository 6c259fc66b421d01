"""`nextclick dry-run`"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextclick.cli.options import Config
from nextclick.errors import NextclickError

if TYPE_CHECKING:
    from nextclick.events.contract import Event, Reject
    from nextclick.settings import Settings


def dry_run(
    events: Annotated[list[Path] | None, typer.Argument(metavar="EVENTS...", help="Files of events.")] = None,
    topic: Annotated[str | None, typer.Option(help="Read the latest messages of this topic instead.")] = None,
    show: Annotated[int, typer.Option(min=0, help="How many events to print.")] = 10,
    config: Config = None,
) -> None:
    """Show how events would be read, and what would be set aside. Nothing is learned or stored."""
    from collections import Counter

    import msgspec

    from nextclick.events.log import RowCounts
    from nextclick.settings import load_settings

    if bool(events) == bool(topic):
        raise NextclickError("Name either files of events or a --topic.")
    settings = load_settings(config)
    tally, types = RowCounts(), Counter[str]()
    for accepted, rejects in _topic(settings, topic) if topic else _files(settings, events or []):
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(accepted[: max(show - tally.total, 0)]))
        tally.count(accepted, rejects)
        types.update(event.type for event in accepted)
    sys.stdout.buffer.flush()
    tally.require_events()
    print(tally.summary(), file=sys.stderr)
    print("Types: " + ", ".join(f"{name} {count:,}" for name, count in types.most_common()), file=sys.stderr)


def _files(settings: "Settings", paths: list[Path]) -> Iterator[tuple[list["Event"], list["Reject"]]]:
    from nextclick.events.log import read_log

    with read_log(paths, settings.input, allow_empty=True) as log:
        yield from log


def _topic(settings: "Settings", topic: str) -> Iterator[tuple[list["Event"], list["Reject"]]]:
    from nextclick.events.parse import Parser
    from nextclick.kafka.sample import latest_messages

    messages = latest_messages(settings, topic)
    events, _, rejects = Parser(settings.input).parse_messages(
        [value for _, value in messages], lambda index: messages[index][0]
    )
    yield events, rejects
