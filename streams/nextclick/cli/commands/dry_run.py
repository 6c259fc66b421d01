"""`nextclick dry-run`"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextclick.cli.options import Config, Feed
from nextclick.errors import NextclickError

if TYPE_CHECKING:
    from nextclick.events.contract import Event, Reject
    from nextclick.settings import Settings


def dry_run(
    events: Annotated[list[Path] | None, typer.Argument(metavar="EVENTS...", help="Files of events.")] = None,
    topic: Annotated[str | None, typer.Option(help="Read the latest messages of this topic instead.")] = None,
    catalog: Feed = None,
    show: Annotated[int, typer.Option(min=0, help="How many events, and catalog rows, to print.")] = 10,
    config: Config = None,
) -> None:
    """Show how events or a catalog would be read, and what would be set aside. Nothing is stored."""
    import msgspec

    from nextclick.events.log import RowCounts
    from nextclick.settings import load_settings

    if (events and topic) or not (events or topic or catalog):
        raise NextclickError("Name either files of events or a --topic, or a --catalog, or both.")
    settings = load_settings(config)
    known = _show_catalog(settings, catalog, show) if catalog else None
    if not (events or topic):
        return
    tally, types, items = RowCounts(), Counter[str](), Counter[str]()
    for accepted, rejects in _topic(settings, topic) if topic else _files(settings, events or []):
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(accepted[: max(show - tally.total, 0)]))
        tally.count(accepted, rejects)
        types.update(event.type for event in accepted)
        if known:
            items.update(item for each in accepted for item in {each.item_id, *(each.item_ids or ())} if item)
    sys.stdout.buffer.flush()
    tally.require_events()
    print(tally.summary(), file=sys.stderr)
    print("Types: " + ", ".join(f"{name} {count:,}" for name, count in types.most_common()), file=sys.stderr)
    if known and items:
        print(_coverage(items, known), file=sys.stderr)


def _show_catalog(settings: "Settings", source: str, show: int) -> dict[str, None]:
    """Gives the ids that events may use: of items, and of their groups."""
    import msgspec

    from nextclick.catalog.rows import flatten
    from nextclick.cli.catalogs import catalog_rows

    known: dict[str, None] = {}
    groups: dict[str, None] = {}
    count = 0
    for count, row in enumerate(catalog_rows(source, settings.input), 1):
        if count <= show:
            sys.stdout.buffer.write(msgspec.json.encode(flatten(row)) + b"\n")
            sys.stdout.buffer.flush()
        known[row.item_id] = None
        if row.group:
            groups[row.group] = None
    if count > len(known):
        print(f"{count - len(known):,} rows repeat an id, and replace the earlier row.", file=sys.stderr)
    return known | groups


def _coverage(items: Counter[str], known: dict[str, None]) -> str:
    from nextclick.events.values import shown

    unknown = [item for item, _ in items.most_common() if item not in known]
    share = 1 - sum(map(items.__getitem__, unknown)) / items.total()
    text = (
        f"The catalog knows {len(items) - len(unknown):,} of the log's {len(items):,} items, "
        f"which make {share:.1%} of its mentions of items."
    )
    if unknown:
        text += f"\n  The commonest unknown: {', '.join(map(shown, unknown[:5]))}"
        text += f"\n  Ids in the catalog:    {', '.join(map(shown, islice(known, 5)))}"
    return text


def _files(settings: "Settings", paths: list[Path]) -> Iterator[tuple[list["Event"], list["Reject"]]]:
    from nextclick.events.log import read_log

    with read_log(paths, settings.input, allow_empty=True) as log:
        yield from log


def _topic(settings: "Settings", topic: str) -> Iterator[tuple[list["Event"], list["Reject"]]]:
    from nextclick.kafka.sample import latest_events

    yield latest_events(settings, topic)
