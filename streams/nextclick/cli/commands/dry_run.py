"""`nextclick dry-run`"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextclick.cli.options import Config, Feed
from nextclick.errors import NextclickError

if TYPE_CHECKING:
    from nextclick.events.contract import Event
    from nextclick.events.log import RowCounts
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

    from nextclick.settings import load_settings

    if (events and topic) or not (events or topic or catalog):
        raise NextclickError("Name either files of events or a --topic, or a --catalog, or both.")
    settings = load_settings(config)
    known = _show_catalog(settings, catalog, show) if catalog else None
    if not (events or topic):
        return
    types, items = Counter[str](), Counter[str]()
    with _topic(settings, topic) if topic else _files(settings, events or []) as (tally, batches):
        for batch in batches:
            sys.stdout.buffer.write(
                msgspec.json.Encoder().encode_lines(batch[: max(show - types.total(), 0)])
            )
            types.update(event.type for event in batch)
            if known:
                items.update(
                    item for each in batch for item in {each.item_id, *(each.item_ids or ())} if item
                )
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


@contextmanager
def _files(settings: "Settings", paths: list[Path]) -> Iterator[tuple["RowCounts", Iterable[list["Event"]]]]:
    from nextclick.events.log import read_log

    with read_log(paths, settings.input, allow_empty=True) as log:
        yield log, log.events()


@contextmanager
def _topic(settings: "Settings", topic: str) -> Iterator[tuple["RowCounts", Iterable[list["Event"]]]]:
    from nextclick.events.log import RowCounts
    from nextclick.kafka.sample import latest_events

    tally, (accepted, rejects) = RowCounts(), latest_events(settings, topic)
    tally.count(accepted, rejects)
    yield tally, [accepted]
