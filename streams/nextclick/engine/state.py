"""All that an engine holds, and the upkeep that reaches every part of it."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import BUILT_IN
from nextclick.engine.sessions.tracker import SessionTracker
from nextclick.engine.sessions.visitors import Exclusions
from nextclick.engine.sources import Source
from nextclick.engine.strategies import register_sources, sources_in_use
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Rule
from nextclick.settings import EngineSettings
from nextclick_models.base.compiled import Array
from nextclick_models.base.signal import Signal

_ROWS_AT_ONCE = 10_000


class Tally(Struct, array_like=True):
    events_learned: int = 0
    lists_judged: int = 0
    hits: int = 0


class State:
    def __init__(self, settings: EngineSettings) -> None:
        register_sources(settings.sources)
        self.model = Model(settings)
        self.sources: dict[type[Source], Source] = {}
        self.sessions = SessionTracker()
        self.exclusions = Exclusions()
        self.rules: dict[str, Rule] = {}
        self.tally = Tally()
        self.fingerprints: dict[int, Array] = {}  # by partition

    def use_sources(self) -> None:
        """Starts the sources that the settings and the rules now need, and drops the others."""
        earlier, self.sources = self.sources, {}
        self.reasons = BUILT_IN
        self.first_reasons: dict[type[Source], int] = {}
        self.wants_closings = False
        for kind in sorted(sources_in_use(self.model.settings, self.rules), key=lambda kind: kind.name):
            self.add_source(earlier.get(kind) or kind(self.model))

    def add_source(self, source: Source) -> None:
        self.sources[type(source)], self.first_reasons[type(source)] = source, len(self.reasons)
        self.reasons += source.reasons
        self.wants_closings |= source.learns_from_closings

    def signals(self) -> dict[str, Signal]:
        """By the names of their sections in a snapshot."""
        sources = {f"source.{kind.name}": source for kind, source in self.sources.items() if kind.learns}
        return {**self.model.parts(), **sources}

    def change_catalog(self, changes: Iterable[CatalogRow | str]) -> None:
        """A row replaces its item's earlier one, and an id alone removes the item."""
        model, changed = self.model, list[CatalogRow]()
        try:
            for change in changes:
                if model.items.crowded or len(changed) == _ROWS_AT_ONCE:
                    self._index(changed)
                if model.items.crowded:
                    self.sweep(model.now)
                if isinstance(change, str):
                    model.catalog.remove(change)
                    model.item_number(change)
                    change = CatalogRow(change, available=False)
                elif not model.put_row(change):
                    continue
                changed.append(change)
        finally:
            self._index(changed)

    def reindex_catalog(self) -> None:
        """For a snapshot whose index of the catalog is of an earlier kind, or another language."""
        rows = self.model.catalog.rows()
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            for row in some:
                self.model.join_product(row)
            self.model.index_rows(some)

    def _index(self, changed: list[CatalogRow]) -> None:
        self.model.index_rows(changed)
        for source in self.sources.values():
            source.index_rows(changed)
        changed.clear()

    def sweep(self, time: float) -> None:
        expired = self.model.expire(time)
        for signal in self.signals().values():
            signal.sweep(expired)

    def erase(self, key: str, time: float) -> None:
        sessions, model = self.sessions, self.model
        if key in sessions.erased and sessions.erased[key] >= time:
            return
        sessions.erased[key] = time
        self.exclusions.by_visitor.pop(key, None)
        slot = model.visitors.remembered.pop(key, 0)
        current = next((each for each in sessions.open.values() if each.key == key), None)
        if current and current.started > time:  # they have come back since: only this visit stays
            state = model.history.states[current.slot]
            state["size"], state["sessions"] = state["current"], 0
        elif current:
            slot = sessions.remove(current).slot
        for signal in self.signals().values():
            signal.erase(key, slot)
        if slot:
            model.visitors.free.append(slot)

    def adopt(self, other: "State") -> None:
        model, catalog = other.model, self.model.catalog
        for key, time in self.sessions.erased.items():
            other.erase(key, time)
        for current in self.sessions.open.values():
            twin = other.sessions.open.pop(current.session.visitor_id, None)
            current.slot = twin.slot if twin else 0
        for left in other.sessions.open.values():
            if left.slot:
                model.visitors.release(left.key, left.slot)
        other.change_catalog(sorted(catalog.removed | model.catalog.keys() - catalog.keys()))
        other.change_catalog(catalog.rows())
        model.catalog.added_at, model.settings = catalog.added_at, self.model.settings
        theirs, ours = other.exclusions.by_visitor, self.exclusions.by_visitor
        self.exclusions.by_visitor = theirs | {
            key: theirs.get(key, {}) | items for key, items in ours.items()
        }
        self.model, self.sources, self.tally.events_learned = model, other.sources, other.tally.events_learned
