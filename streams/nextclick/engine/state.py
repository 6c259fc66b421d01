"""All that an engine holds, and the upkeep that reaches every part of it."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from msgspec import Struct

from nextclick.engine.effects.recorder import Recorder
from nextclick.engine.effects.records import Witnessed
from nextclick.engine.entries import wording_of
from nextclick.engine.model.model import Model
from nextclick.engine.reasons import BUILT_IN
from nextclick.engine.sessions.influence import Influence
from nextclick.engine.sessions.tracker import LEAVES, SessionTracker
from nextclick.engine.sessions.visitors import OF_USER, Exclusions
from nextclick.engine.sources import Source
from nextclick.engine.strategies import register_sources, sources_in_use
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Rule
from nextclick.settings import EngineSettings
from nextclick_models.base import deduplication
from nextclick_models.base.compiled import Array
from nextclick_models.base.signal import Signal
from nextclick_models.signals import purchases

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
        self.influence = Influence()
        self.rules: dict[str, Rule] = {}
        self.tally = Tally()
        self.fingerprints: dict[int, Array] = {}  # by partition
        self.recorder = Recorder()

    def use_sources(self) -> None:
        """Starts the sources that the settings and the rules now need, and drops the others."""
        earlier, self.sources = self.sources, {}
        self.reasons, self.wording = BUILT_IN, wording_of(BUILT_IN)
        self.first_reasons: dict[type[Source], int] = {}
        self.wants_closings = False
        for kind in sorted(sources_in_use(self.model.settings, self.rules), key=lambda kind: kind.name):
            self.add_source(earlier.get(kind) or kind(self.model))

    def add_source(self, source: Source) -> None:
        self.sources[type(source)], self.first_reasons[type(source)] = source, len(self.reasons)
        self.reasons += source.reasons
        self.wording = wording_of(self.reasons)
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

    def mark_repeats(self, partition: int, prints: Array) -> Array:
        """Keeps the fingerprints, and says which the partition has had before."""
        if partition not in self.fingerprints:
            self.fingerprints[partition] = deduplication.empty_tables()
        repeated = np.empty(len(prints), np.bool_)
        deduplication.mark_repeats(self.fingerprints[partition], prints, repeated, True)
        return repeated

    def is_confirmed(self, name: str, witness: str, needed: int) -> bool:
        if draft := self.recorder.draft:
            draft.note(Witnessed(name, witness, needed))
        return self.influence.is_confirmed(name, witness, needed)

    def has_to_hand_over(self, key: str, change: int) -> bool:
        """Whether `change_hands` will touch the models, so that no step may be waiting."""
        return bool(change & LEAVES or self.sessions.signed_out or key in self.model.buyers.numbers)

    def change_hands(self, key: str, user: str, change: int) -> None:
        """Someone has signed in on the device, or its user has left."""
        model = self.model
        for device in [*self.sessions.signed_out, *([key] if change & LEAVES else [])]:
            self._erase_history(device, model.visitors.remembered.pop(device, 0))
        self.sessions.signed_out.clear()
        if user and not change & LEAVES:  # what they did before signing in is theirs too
            for item_id, until in self.exclusions.by_visitor.pop(key, {}).items():
                self.exclusions.add(user, item_id, until)
            buyer = model.buyers.numbers.pop(key, 0)
            if buyer and (heir := model.buyers.numbers.setdefault(user, buyer)) != buyer:
                purchases.hand_over(model.signals.purchases, buyer, heir)
                model.buyers.free.append(buyer)

    def erase(self, key: str, time: float) -> list[str]:
        """A user's hash erases their devices too, and gives those. A device's erases its user's history."""
        sessions, model = self.sessions, self.model
        if not sessions.mark_erased(key, time):
            return []
        user = sessions.users.user_on(key) or key
        devices = list(sessions.users.devices.get(key, ()))
        for device in dict.fromkeys([key, *devices]):
            sessions.mark_erased(device, time)
            self._erase_device(device, time)
        for person in dict.fromkeys([key, user, *devices]):
            self.exclusions.by_visitor.pop(person, None)
            model.forget_typed(person)
            if buyer := model.buyers.numbers.pop(person, 0):
                purchases.hand_over(model.signals.purchases, buyer, 0)
                model.buyers.free.append(buyer)
        self._erase_history(user, model.visitors.remembered.pop(OF_USER + user, 0))
        return devices

    def _erase_device(self, key: str, time: float) -> None:
        sessions, model = self.sessions, self.model
        slot, current = model.visitors.remembered.pop(key, 0), sessions.by_key.get(key)
        if current and current.started > time:  # they have come back since: only this visit stays
            model.history.forget_earlier_sessions(current.slot)
        else:
            sessions.users.link(key, "")
            if current:
                slot = current.slot or slot  # impressions alone take none
                sessions.remove(current)
                self.recorder.forget(current)
        self._erase_history(key, slot)

    def _erase_history(self, key: str, slot: int) -> None:
        for signal in self.signals().values():
            signal.erase(key, slot)
        if slot:
            self.model.visitors.free.append(slot)

    def adopt(self, other: "State") -> None:
        model, catalog = other.model, self.model.catalog
        for key, time in self.sessions.erased.items():
            other.erase(key, time)
        for current in self.sessions.open.values():
            twin = other.sessions.open.pop(current.visitor_id, None)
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
        for device, user in other.sessions.users.by_device.items():
            self.sessions.users.link(device, self.sessions.users.by_device.get(device, user))
        self.model, self.sources, self.tally.events_learned = model, other.sources, other.tally.events_learned
