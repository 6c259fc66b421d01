"""Everything that the engine has learned, and the upkeep that keeps it bounded."""

import math
from collections.abc import Iterable

import numpy as np
from xxhash import xxh32_intdigest

from nextclick.catalog.filters import Selections
from nextclick.catalog.store import Catalog
from nextclick.catalog.vocabulary import Vocabulary
from nextclick.engine.methods.base import arrays_of, drop_from, zero
from nextclick.engine.reasons import BUILT_IN, Reason
from nextclick.engine.searches import QUERY, STEM, WORD
from nextclick.engine.sources import SOURCES, Source
from nextclick.engine.strategies import register_sources
from nextclick.engine.visitors import Visitors
from nextclick.events.contract import CatalogRow
from nextclick.settings import EngineSettings
from nextclick_models import rows
from nextclick_models.candidates import UNAVAILABLE
from nextclick_models.compiled import DAY, Array
from nextclick_models.core import OUTPUTS, Core
from nextclick_models.keywords import MAX_KEYWORDS
from nextclick_models.visits import drop_from_trails

IDLE_LIMIT = 90 * DAY
SWEEP_EVERY = 7 * DAY
CORE_SOURCES = (*OUTPUTS, "popular")
_MOST_FACET_NAMES = 64


class Model:
    def __init__(self, settings: EngineSettings) -> None:
        register_sources(settings.sources)
        self.settings = settings
        self.core = Core.empty(settings.max_items)
        self.clock: Array = np.zeros(1)
        self.items: Vocabulary[str] = Vocabulary(settings.max_items)
        self.keywords: Vocabulary[tuple[str, str]] = Vocabulary(MAX_KEYWORDS)
        self.keywords_used_at: Array = np.zeros(MAX_KEYWORDS)
        self.facet_names: list[str] = []
        self.visitors = Visitors()
        self.catalog = Catalog()
        self.marks: Array = np.zeros(settings.max_items, np.uint64)
        self.groups: Array = np.zeros(settings.max_items, np.uint32)
        self.has_unavailable = False
        self.selections = Selections(self.catalog, self.items, self.marks)
        self.sources: dict[str, Source] = {}
        self.wants_closings = False
        self.first_reasons: dict[str, int] = {}
        self.reasons: tuple[Reason, ...] = BUILT_IN
        self.sweep_at = -math.inf

    @property
    def now(self) -> float:
        return float(self.clock[0])

    def has_sources(self, names: Iterable[str]) -> bool:
        return all(name in CORE_SOURCES or name in self.sources for name in names)

    def use_sources(self, names: Iterable[str]) -> None:
        """Starts the sources that are new, and lets go of those not named."""
        wanted = sorted(set(names) - set(CORE_SOURCES))
        self.sources = {name: self.sources.get(name) or SOURCES[name](self) for name in wanted}
        self.wants_closings = any(source.learns_from_closings for source in self.sources.values())
        self.reasons, self.first_reasons = BUILT_IN, {}
        for name, source in self.sources.items():
            self.first_reasons[name] = len(self.reasons)
            self.reasons += source.reasons

    def add_item(self, item_id: str) -> int:
        number = self.items.add(item_id, item_id)
        if self.items.crowded:
            self.sweep_at = -math.inf
        return number

    def use_keyword(self, parameter: str, value: str, time: float) -> int:
        number = self.keywords.numbers.get((parameter, value))
        if number is None:
            typed = parameter in (QUERY, WORD, STEM)
            number = self.keywords.add((parameter, value), f"“{value}”" if typed else f"{parameter}: {value}")
            if not typed and parameter not in self.facet_names and len(self.facet_names) < _MOST_FACET_NAMES:
                self.facet_names.append(parameter)
            if self.keywords.crowded:
                self.sweep_at = -math.inf
        if time > self.keywords_used_at.item(number):
            self.keywords_used_at[number] = time
        return number

    def update_catalog(self, given: Iterable[CatalogRow]) -> None:
        changed: list[CatalogRow] = []
        numbers: list[int] = []
        try:
            for row in given:
                if self.items.crowded or len(changed) == 10_000:
                    self._note_rows(changed, numbers)
                if self.items.crowded:
                    self.sweep(self.now)
                if self.catalog.store(row, self.items, self.now):
                    number = self.items.numbers.get(row.item_id) or self.add_item(row.item_id)
                    self.items.labels[number] = row.title or row.item_id
                    self.groups[number] = xxh32_intdigest(row.group.encode()) | 1 if row.group else 0
                    changed.append(row)
                    numbers.append(number)
        finally:
            self._note_rows(changed, numbers)

    def remove_from_catalog(self, item_ids: Iterable[str]) -> None:
        """The items stay unavailable for as long as they are known."""
        listed = [item_id for item_id in item_ids if item_id in self.catalog.packed]
        self.update_catalog(CatalogRow(item_id, available=False) for item_id in listed)
        for item_id in listed:
            self.catalog.packed.pop(item_id, None)
            self.catalog.added_at.pop(item_id, None)
            self.catalog.removed.add(item_id)
            number = self.items.numbers[item_id]
            self.core.content.facts["listed"][number] = False
            self.core.popularity.stats["last_seen"][number] = self.now

    def _note_rows(self, changed: list[CatalogRow], numbers: list[int]) -> None:
        self.catalog.describe(changed, numbers, self.core.content, self.now)
        available = {number: row.available for number, row in zip(numbers, changed, strict=True)}
        unavailable = np.logical_not(list(available.values())).astype(np.uint64)
        self.marks[list(available)] = self.marks[list(available)] & ~np.uint64(UNAVAILABLE) | unavailable
        self.has_unavailable |= bool(unavailable.any())
        self.selections.update(changed, numbers)
        for source in self.sources.values():
            source.note_rows(changed)
        changed.clear()
        numbers.clear()

    def sweep(self, time: float) -> None:
        """Forgets items and keywords that are long idle or, when they are too many, the longest idle."""
        core, end = self.core, self.items.end
        self.sweep_at = time + SWEEP_EVERY
        last_seen = np.where(
            core.content.facts["listed"][:end], np.inf, core.popularity.stats["last_seen"][:end]
        )
        dead = self.items.drop_idle(last_seen, self.now - IDLE_LIMIT)
        if dead.any():
            self._drop_items(dead)
        self.selections.drop_stale_columns()
        dead = self.keywords.drop_idle(self.keywords_used_at, self.now - IDLE_LIMIT)
        if dead.any():
            for by_keyword in core.keywords.heads, self.keywords_used_at:
                zero(by_keyword, np.flatnonzero(dead))
            held = self.visitors.records["keywords"][: self.visitors.end]
            held[dead[held]] = 0
            for source in self.sources.values():
                source.drop_keywords(dead)

    def _drop_items(self, dead: Array) -> None:
        core, shelves = self.core, self.core.content.shelves
        gone = np.flatnonzero(dead)
        for by_item in (
            core.content.facts,
            core.popularity.stats,
            self.marks,
            self.groups,
            *core.vectors[:-1],
        ):
            zero(by_item, gone)
        for table in core.neighbours:
            drop_from(table, dead, dead)
        rows.drop_items(core.keywords, self.keywords.end, dead)
        rows.drop_items(shelves, len(shelves.heads), dead)
        drop_from_trails(self.visitors.records[: self.visitors.end], dead)
        for leaders in core.popularity.trending, core.popularity.lasting:
            leaders[:] = np.pad(leaders[~dead[leaders]], (0, int(dead[leaders].sum())))
        core.ranker.waiting["owner"] = 0  # their samples may name these items
        self.catalog.removed.intersection_update(self.items.numbers)
        self.selections.drop_items(dead)
        for source in self.sources.values():
            source.drop_items(dead)

    def erase(self, key: str, slot: int) -> None:
        if slot:
            waiting = self.core.ranker.waiting
            zero(waiting, np.flatnonzero(waiting["owner"] == slot))
            zero(self.visitors.records, slot)
            self.visitors.free.append(slot)
        for source in self.sources.values():
            source.erase(key, slot)

    def drop_spent_samples(self, open_slots: list[int]) -> None:
        """Only an open session can still label its sample. The others would be most of a small snapshot."""
        waiting = self.core.ranker.waiting
        awaited = (waiting["owner"] > 0) & np.isin(waiting["owner"], open_slots)
        zero(waiting, np.flatnonzero((waiting["size"] > 0) & ~awaited))

    def arrays(self) -> dict[str, Array]:
        """The parts in use of every array that holds what was learned."""
        core, items, keywords = self.core, self.items.end, self.keywords.end
        ranker = core.ranker
        return {
            **arrays_of(items, after=core.neighbours.after, before=core.neighbours.before),
            **arrays_of(keywords, keywords=core.keywords),
            **arrays_of(shelves=core.content.shelves),
            "trained": ranker.trained,
            "averaged": ranker.averaged,
            "squares": ranker.squares,
            "lessons": ranker.lessons,
            **{name: part[:items] for name, part in core.vectors._asdict().items()},
            "waiting": ranker.waiting[:-1],
            "facts": core.content.facts[:items],
            "stats": core.popularity.stats[:items],
            "trending": core.popularity.trending,
            "lasting": core.popularity.lasting,
            "clock": self.clock,
            "keywords_used_at": self.keywords_used_at[:keywords],
            "marks": self.marks[:items],
            "groups": self.groups[:items],
            "visitors": self.visitors.records[: self.visitors.end],
            **{
                f"{name}.{part}": array
                for name, source in self.sources.items()
                for part, array in source.arrays().items()
            },
        }
