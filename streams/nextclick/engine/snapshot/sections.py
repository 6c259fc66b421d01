"""How an engine's state becomes the sections of a snapshot, and comes back."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
from msgspec import Struct, field

from nextclick.engine.sessions.clock import Clock
from nextclick.engine.sessions.followed_session import FollowedSession
from nextclick.engine.sessions.influence import Influence, InfluenceRecord
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.revenue import RevenueCheck
from nextclick.engine.sessions.users import Users
from nextclick.engine.sessions.visitors import Exclusions
from nextclick.engine.sessions.visits import VisitCheck
from nextclick.engine.snapshot.format import Section, write
from nextclick.engine.snapshot.reader import SnapshotReader, as_misfit
from nextclick.engine.sources import Source
from nextclick.engine.state import State, Tally
from nextclick.errors import NextclickError
from nextclick.events.rules import Rule
from nextclick.settings import EngineSettings
from nextclick_models.base.deduplication import empty_tables
from nextclick_models.base.steps import SESSION_STATE


class _EngineRecord(Struct):
    settings: EngineSettings
    rules: dict[str, Rule]
    tally: Tally
    sweep_at: float


class _SessionsRecord(Struct):
    open: list[OpenSession]
    clocks: dict[int, Clock]
    erased: dict[str, float]
    hidden: dict[str, dict[str, float]]
    slots: tuple[int, list[int], dict[str, int]]  # their end, the free ones, and those kept for a return
    fingerprinted: list[int]
    followed: list[FollowedSession] = []


class _PeopleRecord(Struct):
    users: dict[str, str] = {}
    buyers: dict[str, int] = {}
    free_buyers: list[int] = []
    typed_alone: dict[str, list[int]] = {}
    influence: InfluenceRecord | None = None
    revenue: RevenueCheck = field(default_factory=RevenueCheck)
    visits: VisitCheck = field(default_factory=VisitCheck)


class _VocabularyRecord(Struct):
    items: list[str | None]
    titles: list[str | None]
    free_items: list[int]
    keywords: list[tuple[str, str] | None]
    keyword_labels: list[str]
    free_keywords: list[int]
    facet_names: list[str]


class _CatalogRecord(Struct):
    packed: dict[str, bytes]
    removed: set[str]
    attributes: dict[str, int]
    added_at: dict[str, float]
    filter_room: tuple[int, int] = (0, 0)


def save(state: State, file: BinaryIO, host_records: Mapping[str, Struct]) -> None:
    model, sessions = state.model, state.sessions
    items, keywords, catalog = model.items, model.keywords, model.catalog
    item_ids, labels = items.keys[: items.end].tolist(), items.labels[: items.end].tolist()
    records = {
        **host_records,
        "engine": _EngineRecord(model.settings, state.rules, state.tally, model.sweep_at),
        "sessions": _SessionsRecord(
            [each for each in sessions.open.values() if isinstance(each, OpenSession)],
            sessions.clocks,
            sessions.erased,
            dict(state.exclusions.by_visitor),
            (model.history.end, model.visitors.free, dict(model.visitors.remembered)),
            list(state.fingerprints),
            [each for each in sessions.open.values() if isinstance(each, FollowedSession)],
        ),
        "people": _PeopleRecord(
            dict(sessions.users.by_device),
            dict(model.buyers.numbers),
            model.buyers.free,
            model.typed_alone,
            state.influence.record(),
            sessions.revenue,
            sessions.visits,
        ),
        "vocabulary": _VocabularyRecord(
            item_ids,
            [None if label == item_id else label for item_id, label in zip(item_ids, labels, strict=True)],
            items.free,
            keywords.keys[: keywords.end].tolist(),
            keywords.labels[: keywords.end].tolist(),
            keywords.free,
            model.facet_names,
        ),
        "catalog": _CatalogRecord(
            catalog.packed,  # as it is, since a forked child copies each page whose objects it touches
            catalog.removed,
            catalog.attributes,
            catalog.added_at,
            model.filters.room,
        ),
    }
    sections = {name: Section(record) for name, record in records.items()} | _with_arrays(state)
    for name, signal in state.signals().items():
        if isinstance(signal, Source):
            sections[name] = sections[name]._replace(record=signal.save())
    write(file, sections)


@as_misfit()
def load(reader: SnapshotReader, settings: EngineSettings | None) -> State:
    engine = reader.record("engine", _EngineRecord)
    state = State(settings or engine.settings)
    model, catalog = state.model, state.model.catalog
    state.rules, state.tally, model.sweep_at = engine.rules, engine.tally, engine.sweep_at

    sessions = reader.record("sessions", _SessionsRecord)
    state.sessions.load([*sessions.open, *sessions.followed], sessions.clocks, sessions.erased)
    state.exclusions = Exclusions(sessions.hidden)
    state.fingerprints = {partition: empty_tables() for partition in sessions.fingerprinted}
    end, model.visitors.free, remembered = sessions.slots
    model.visitors.remembered = OrderedDict(remembered)
    model.history.extend_to(end)

    people = reader.record("people", _PeopleRecord)
    state.sessions.users, state.influence = Users(people.users), Influence(people.influence)
    model.buyers.numbers, model.buyers.free = OrderedDict(people.buyers), people.free_buyers
    model.typed_alone, state.sessions.revenue = people.typed_alone, people.revenue
    state.sessions.visits = people.visits

    names = reader.record("vocabulary", _VocabularyRecord)
    if len(names.items) > model.items.capacity:
        raise NextclickError(f"The snapshot holds {len(names.items):,} items. Raise engine.max_items.")
    labels = (title or item_id or "" for item_id, title in zip(names.items, names.titles, strict=True))
    model.items.load(names.items, labels, names.free_items)
    model.keywords.load(names.keywords, names.keyword_labels, names.free_keywords)
    model.facet_names = names.facet_names

    stored = reader.record("catalog", _CatalogRecord)
    item_ids = model.items.keys[[model.items.numbers[each] for each in stored.packed]]
    catalog.packed = dict(zip(item_ids, stored.packed.values(), strict=True))
    catalog.removed, catalog.attributes, catalog.added_at = stored.removed, stored.attributes, stored.added_at
    model.filters.grow_to(stored.filter_room)

    state.use_sources()
    for name, signal in state.signals().items():
        if isinstance(signal, Source) and name in reader.sections:
            signal.load(reader.record(name, bytes, signal.version))
    model.ranker.clear_units(reader.names_in("ranker"))
    is_indexed = "text" in reader.sections and engine.settings.language == model.settings.language
    sections, has_whole_states = _with_arrays(state, restoring=True), "states" in reader.names_in("history")
    whole_states = np.zeros(end * has_whole_states, SESSION_STATE)  # as format 1 kept them
    reader.fill(
        sections | {"history": Section(arrays={**sections["history"].arrays, "states": whole_states})}
    )
    model.history.put(0, whole_states)
    if "search.trained" not in reader.names_in("ranker"):
        model.ranker.share_with_search()
    if not is_indexed or not any(stored.filter_room):
        state.reindex_catalog()
    return state


def _with_arrays(state: State, restoring: bool = False) -> dict[str, Section]:
    sections = {
        name: Section(
            arrays=signal.arrays(state.model.sizes._replace(restoring=restoring)),
            version=getattr(signal, "version", 1),
        )
        for name, signal in state.signals().items()
    }
    fingerprints = {str(partition): tables for partition, tables in state.fingerprints.items()}
    return sections | {
        "fingerprints": Section(arrays=fingerprints | {"order_lines": state.sessions.counted_lines.tables})
    }
