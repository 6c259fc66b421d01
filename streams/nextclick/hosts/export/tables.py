"""What is exported, as frames of a bounded size."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from operator import attrgetter
from typing import TypeVar

import numpy as np
import polars as pl

from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events.contract import USER_PREFIX, CatalogRow, Event, RecommendedItem
from nextclick.events.rules import ListOptions, Scenario
from nextclick.rules.rulebook import SHIPPED_SCENARIOS

Part = TypeVar("Part")

_AT_ONCE = 2000
_TEXT, _NUMBER = pl.String(), pl.Float64()
_RANKED = pl.Schema({"item_id": _TEXT, "score": _NUMBER, "source": _TEXT, "reason": _TEXT})
_SHOWN = pl.Schema({"title": _TEXT, "url": _TEXT, "image": _TEXT, "price": _NUMBER})
_ENTRY = {"rank": pl.Int32(), **_RANKED, **_SHOWN}
_PERSON = pl.Schema({"user_id": _TEXT, "visitor_id": _TEXT, "experiment": _TEXT, "variant": _TEXT})

LISTS = pl.Schema({"user_id": _TEXT, "visitor_id": _TEXT, **_ENTRY, **_PERSON})
SIMILAR = pl.Schema({"for_item_id": _TEXT, **_ENTRY})
KEYWORDS = pl.Schema({"item_id": _TEXT, "parameter": _TEXT, "value": _TEXT, "clicks": _NUMBER})


def similar_items(engine: Engine, top: int) -> Iterator[pl.DataFrame]:
    for item_ids in _parts(engine.item_ids()):
        owners = pl.DataFrame({"for_item_id": item_ids}, {"for_item_id": _TEXT})
        yield _entries(engine, owners, engine.similar(item_ids, top))


def keyword_counts(engine: Engine) -> Iterator[pl.DataFrame]:
    for counts in _parts(engine.keyword_counts()):
        yield _frame(counts, KEYWORDS)


def personal_lists(
    engine: Engine, requests: Iterable[Event], scenario: str, options: ListOptions, notes: Counter[str]
) -> Iterator[pl.DataFrame]:
    """`notes` counts the people whose list is not what was asked for, by what happened."""
    defined = {*SHIPPED_SCENARIOS, *(key for key, rule in engine.rules.items() if isinstance(rule, Scenario))}
    if scenario not in defined:
        raise NextclickError(f"There is no scenario {scenario}. Choose from: {', '.join(sorted(defined))}.")
    now = datetime.now(UTC)  # on a quiet site the model's own clock may be before a campaign's end
    for events in _parts(requests):
        for event in events:
            event.timestamp, event.scenario, event.options = now, scenario, options
        lists = engine.lists_for(events)
        notes.update(each.notice for each in lists if each.notice)
        notes.update("The list is empty, so it has no rows." for each in lists if not each.items)
        people = [
            (event.user_id, _device(event), made.experiment, made.variant)
            for event, made in zip(events, lists, strict=True)
        ]
        owners = pl.DataFrame(people, _PERSON, orient="row")
        yield _entries(engine, owners, [each.items for each in lists]).select(LISTS.names())


def _device(event: Event) -> str | None:
    return None if event.user_id and event.visitor_id.startswith(USER_PREFIX) else event.visitor_id


def _entries(
    engine: Engine, owners: pl.DataFrame, lists: Sequence[Sequence[RecommendedItem]]
) -> pl.DataFrame:
    """A row for each item of each list: its owner's columns, its own, and the catalog's."""
    lengths = np.array([len(items) for items in lists])
    owner = np.repeat(np.arange(len(lists)), lengths)
    ranks = np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner] + 1
    ranked = _frame(list(chain.from_iterable(lists)), _RANKED)
    rows: list[CatalogRow] = list(filter(None, map(engine.catalog.get, ranked["item_id"].unique())))
    shown = _frame(rows, pl.Schema({"item_id": _TEXT, **_SHOWN}))
    entries = owners[owner].with_columns(pl.Series("rank", ranks, pl.Int32)).hstack(ranked)
    return entries.join(shown, on="item_id", how="left", maintain_order="left")


def _frame(records: Sequence[object], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame({name: list(map(attrgetter(name), records)) for name in schema}, schema)


def _parts(everything: Iterable[Part]) -> Iterator[list[Part]]:
    rest = iter(everything)
    return iter(lambda: list(islice(rest, _AT_ONCE)), [])
