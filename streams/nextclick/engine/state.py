"""All that an engine holds, and how that goes into a snapshot and comes back."""

from typing import BinaryIO

import msgspec
from msgspec import Struct

from nextclick.engine import snapshot
from nextclick.engine.answers import Tally
from nextclick.engine.model import Model
from nextclick.engine.sessions import Clock, Open, Sessions
from nextclick.engine.sources import SOURCES
from nextclick.engine.visitors import Exclusions, Slots, Visitors
from nextclick.errors import NextclickError
from nextclick.events.rules import Rule
from nextclick.settings import EngineSettings
from nextclick_models import repeats
from nextclick_models.compiled import Array


class _Record(Struct):
    settings: EngineSettings
    rules: dict[str, Rule]
    tally: Tally
    open: list[Open]
    clocks: dict[int, Clock]
    erased: dict[str, float]
    exclusions: dict[str, dict[str, float]]
    fingerprinted: list[int]
    items: list[str | None]
    titles: list[str | None]
    free_items: list[int]
    keywords: list[tuple[str, str] | None]
    keyword_labels: list[str]
    free_keywords: list[int]
    facet_names: list[str]
    slots: Slots
    catalog: dict[int, bytes]
    removed: set[str]
    attributes: dict[str, int]
    added_at: dict[str, float]
    has_unavailable: bool
    sources: dict[str, bytes]
    sweep_at: float


class State:
    def __init__(self, settings: EngineSettings) -> None:
        self.model = Model(settings)
        self.sessions = Sessions()
        self.exclusions = Exclusions()
        self.rules: dict[str, Rule] = {}
        self.tally = Tally()
        self.fingerprints: dict[int, Array] = {}  # by partition

    def _arrays(self) -> list[Array]:
        return [*self.model.arrays().values(), *self.fingerprints.values()]

    def save(self, file: BinaryIO) -> None:
        model, items, keywords, catalog = (
            self.model,
            self.model.items,
            self.model.keywords,
            self.model.catalog,
        )
        model.drop_spent_samples([current.slot for current in self.sessions.open.values()])
        item_ids, labels = items.keys[: items.end].tolist(), items.labels[: items.end].tolist()
        record = _Record(
            settings=model.settings,
            rules=self.rules,
            tally=self.tally,
            open=list(self.sessions.open.values()),
            clocks=self.sessions.clocks,
            erased=self.sessions.erased,
            exclusions=dict(self.exclusions.by_visitor),
            fingerprinted=list(self.fingerprints),
            items=item_ids,
            titles=[
                None if label == item_id else label for item_id, label in zip(item_ids, labels, strict=True)
            ],
            free_items=items.free,
            keywords=keywords.keys[: keywords.end].tolist(),
            keyword_labels=keywords.labels[: keywords.end].tolist(),
            free_keywords=keywords.free,
            facet_names=model.facet_names,
            slots=model.visitors.slots(),
            catalog={items.numbers[item_id]: packed for item_id, packed in catalog.packed.items()},
            removed=catalog.removed,
            attributes=catalog.attributes,
            added_at=catalog.added_at,
            has_unavailable=model.has_unavailable,
            sources={name: source.save() for name, source in model.sources.items()},
            sweep_at=model.sweep_at,
        )
        snapshot.write(file, msgspec.msgpack.encode(record), self._arrays())

    @classmethod
    def load(cls, file: BinaryIO, settings: EngineSettings | None) -> "State":
        reader = snapshot.Reader(file)
        record = msgspec.msgpack.decode(reader.record(), type=_Record)
        state = cls(settings or record.settings)
        model, catalog = state.model, state.model.catalog
        if len(record.items) > model.items.capacity:
            raise NextclickError(f"The snapshot holds {len(record.items):,} items. Raise engine.max_items.")
        if missing := record.sources.keys() - SOURCES.keys():
            raise NextclickError(f"The snapshot needs the source {missing.pop()!r}. Install it.")
        state.rules, state.tally, state.exclusions = record.rules, record.tally, Exclusions(record.exclusions)
        state.fingerprints = {partition: repeats.empty() for partition in record.fingerprinted}
        state.sessions.load(record.open, record.clocks, record.erased)
        labels = (title or item_id or "" for item_id, title in zip(record.items, record.titles, strict=True))
        model.items.load(record.items, labels, record.free_items)
        model.keywords.load(record.keywords, record.keyword_labels, record.free_keywords)
        model.facet_names, model.visitors = record.facet_names, Visitors(record.slots)
        model.has_unavailable, model.sweep_at = record.has_unavailable, record.sweep_at
        catalog.packed = dict(
            zip(model.items.keys[list(record.catalog)], record.catalog.values(), strict=True)
        )
        catalog.removed, catalog.attributes, catalog.added_at = (
            record.removed,
            record.attributes,
            record.added_at,
        )
        model.use_sources(record.sources)
        for name, saved in record.sources.items():
            model.sources[name].load(saved)
        reader.fill(state._arrays())
        model.selections.clear()
        return state
