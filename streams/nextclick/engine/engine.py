"""The public face of the engine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from nextclick.catalog.rows import parse_row
from nextclick.engine.effects.follower import Follower
from nextclick.engine.effects.recorder import AdmittedRun, share_entries
from nextclick.engine.effects.records import Effects
from nextclick.engine.intake import Given, Intake
from nextclick.engine.model import inspection
from nextclick.engine.output import Output
from nextclick.engine.pipeline import Pipeline
from nextclick.engine.sessions.followed_session import AnySession, decoded
from nextclick.engine.sessions.open_session import TIMEOUT, OpenSession
from nextclick.engine.sessions.tracker import preview_session
from nextclick.engine.snapshot import sections
from nextclick.engine.snapshot.reader import SnapshotReader
from nextclick.engine.state import State
from nextclick.engine.strategies import find_strategy, running_strategy
from nextclick.events.contract import (
    CatalogRow,
    Event,
    Profile,
    Recommendation,
    RecommendedItem,
    Session,
    ShownList,
    visitor_hash,
)
from nextclick.events.rules import ListOptions, Rule, RuleChange
from nextclick.rules import rulebook
from nextclick.settings import EngineSettings
from nextclick_models.base.steps import PLACEMENTS
from nextclick_models.signals.purchases import hidden_items


class Stats(NamedTuple):
    """`lists_judged` counts lists that a click on another item followed; `hits`, those that held it.

    `held_back` counts events that taught nothing, because their sender had taught too much.
    """

    items: int
    keywords: int
    open_sessions: int
    events_learned: int
    lists_judged: int
    hits: int
    held_back: int


class Engine:
    """Takes batches of events; gives recommendations, closed sessions and rejects.

    The same calls in the same order give the same results, however the events are cut into batches.
    Use one engine from one thread at a time.

    >>> engine = Engine()
    >>> clicks = [("ann", "tent"), ("ann", "stove"), ("bob", "tent")]
    >>> events = [{"visitor_id": who, "item_id": what, "timestamp": 1777629600} for who, what in clicks]
    >>> best = engine.process(events).recommendations[-1].items[0]
    >>> best.item_id, best.reason
    ('stove', 'Visitors who viewed tent also viewed this')
    """

    def __init__(self, settings: EngineSettings | None = None) -> None:
        self._start(State(settings or EngineSettings()))

    def _start(self, state: State) -> None:
        state.use_sources()
        self._state, self._intake, self._pipeline = state, Intake(state), Pipeline(state, state.rules)

    def process(
        self,
        events: Iterable[Given],
        *,
        partition: int | Sequence[int] = 0,
        arrivals: Sequence[float] | None = None,
        record: bool = False,
    ) -> Output:
        """Learns from each event and answers it. `partition` is that of all events, or of each.

        `arrivals`, in epoch seconds, date the events that have no timestamp or whose clock runs ahead.
        With `record`, what the call changes is kept for `take_effects`.
        """
        return self._run(*self._intake.admit(events, partition, arrivals, record), answers=True)

    def learn(
        self,
        events: Iterable[Given],
        *,
        partition: int = 0,
        arrivals: Sequence[float] | None = None,
        practise: bool = False,
    ) -> Output:
        """As `process`, without answers. It learns the same, rankers included.

        With `practise` the rankers train on one visitor in eight, which is quicker for a long history.
        """
        return self._run(*self._intake.admit(events, partition, arrivals), practise=practise)

    def _run(self, runs: list[AdmittedRun], output: Output, **options: bool) -> Output:
        recorder = self._state.recorder
        try:
            self._pipeline.run(chain.from_iterable(recorder.in_turn(runs)), output, **options)
        finally:
            recorder.draft = None
        if any(run.draft for run in runs):
            for chunk in output.chunks:
                share_entries(runs, chunk.positions, chunk.owners, chunk.log_entries)
        return output

    def take_effects(self) -> dict[int, Effects]:
        """By partition, of the calls with `record` since the last time. Encode them before the next call."""
        return self._state.recorder.take(self._state.sessions.clocks)

    def follow(self, effects: Effects, *, partition: int = 0) -> None:
        """Learns what another engine did, sessions and their lists included. It uses the effects up."""
        Follower(self._state, self._pipeline, partition, effects).follow()

    def keep_lists(self, visitor_ids: Iterable[str], lists: Iterable[ShownList]) -> None:
        """After `learn`, gives these visitors' sessions the lists that observations of format 1 carry."""
        found = filter(None, map(self._state.sessions.find, set(visitor_ids)))
        sessions = {current.session_id: current.unpack() for current in found}
        for shown in lists:
            session_id, _, number = shown.recommendation_id.rpartition("-")
            if session := sessions.get(session_id):
                session.lists.append(shown)
                if (later := session.event_count - int(number)) < len(session.events):
                    session.events[-1 - later].event_id = shown.event_id

    def tick(self, idle_seconds: float, *, partition: int = 0, record: bool = False) -> Output:
        """Moves a quiet partition's stream time on, which closes the sessions that have run out."""
        draft = self._state.recorder.draft_of(partition) if record else None
        closing = self._state.sessions.tick(partition, idle_seconds)
        return self._run([AdmittedRun(closing, draft, 0)], Output())

    def close_sessions(self) -> Output:
        return self._pipeline.run(self._state.sessions.close_all(), Output())

    @property
    def settings(self) -> EngineSettings:
        return self._state.model.settings

    @property
    def catalog(self) -> Mapping[str, CatalogRow]:
        return self._state.model.catalog

    def update_catalog(self, rows: Iterable[CatalogRow | Mapping[str, Any]]) -> None:
        """Each row replaces its item's earlier one."""
        self._change_catalog(row if isinstance(row, CatalogRow) else parse_row(row) for row in rows)

    def remove_from_catalog(self, item_ids: Iterable[str]) -> None:
        """The items are no longer shown, whether or not they had a row."""
        self._change_catalog(item_ids)

    def _change_catalog(self, changes: Iterable[CatalogRow | str]) -> None:
        try:
            self._state.change_catalog(changes)
        finally:
            self._pipeline.forget_plans()

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self._state.rules

    def update_rules(self, changes: Iterable[RuleChange]) -> None:
        """Makes all the changes now or, if one is wrong, none."""
        rules = rulebook.changed(self._state.rules, changes, find_strategy)
        if rules != self._state.rules:
            self._state.rules = rules
            self._start(self._state)

    def is_running(self, strategy: str) -> bool:
        """Whether the strategy's sources are learning, so that a call may ask for it."""
        return running_strategy(self._state.sources, strategy) is not None

    def preview(self, events: Sequence[Event], changes: Iterable[RuleChange] = ()) -> list[RecommendedItem]:
        """What a new visitor would get after these events, if the rules were changed so. Nothing is kept."""
        state, now = self._state, datetime.fromtimestamp(self._state.model.now, UTC)
        rules = rulebook.changed(state.rules, changes, find_strategy)
        dated = [replace(event, timestamp=event.timestamp or now) for event in events]
        if rules == state.rules:
            return self._pipeline.preview([(preview_session(dated[0]), dated)])[0].items
        try:
            return Pipeline(state, rules).preview([(preview_session(dated[0]), dated)])[0].items
        finally:
            self._start(state)

    def erase(self, hashed_visitor: str, at: datetime) -> list[str]:
        """Forgets the visitor with this `visitor_hash`, and from now on refuses their events up to `at`.

        For a user, it gives the hashes of the devices that were erased with them.
        """
        return self._state.erase(hashed_visitor, at.timestamp())

    @property
    def erasures(self) -> dict[str, datetime]:
        """When each visitor was last erased, by their hash."""
        return {key: datetime.fromtimestamp(time, UTC) for key, time in self._state.sessions.erased.items()}

    def snapshot(self, file: BinaryIO, host_records: Mapping[str, msgspec.Struct] | None = None) -> None:
        """Each of a host's own records becomes a section, which `SnapshotReader.record` gives back."""
        sections.save(self._state, file, host_records or {})

    @classmethod
    def restore(cls, file: BinaryIO | SnapshotReader, settings: EngineSettings | None = None) -> "Engine":
        """Goes on exactly as the saved engine would have; with its settings, unless others are given."""
        engine = cls.__new__(cls)
        engine._start(
            sections.load(file if isinstance(file, SnapshotReader) else SnapshotReader(file), settings)
        )
        return engine

    def adopt(self, other: "Engine") -> None:
        """Takes what `other` has learned, and uses it up. Keeps its own sessions, catalog and rules."""
        self._state.adopt(other._state)
        self._start(self._state)

    def session(self, visitor_id: str) -> Session | None:
        """The visitor's open session, as it is now."""
        current = self._state.sessions.find(visitor_id)
        return current.session() if current else None

    def profile(self, visitor_id: str) -> Profile | None:
        """That of the open session. It goes on changing: copy it to keep it."""
        current = self._state.sessions.find(visitor_id)
        return current.profile if current else None

    def last_item(self, visitor_id: str) -> str | None:
        current = self._state.sessions.find(visitor_id)
        return current.page_item or current.last_item if current else None

    def partition_of(self, visitor_id: str) -> int | None:
        current = self._state.sessions.open.get(visitor_id)
        return current.partition if current else None

    def open_sessions(self, partition: int | None = None) -> Iterator[Session]:
        return (
            decoded(each).session()
            for each in self._state.sessions.open.values()
            if partition in (None, each.partition)
        )

    def packed_sessions(self) -> list[AnySession]:
        """The open ones, which go on changing. Their ids and counts cost nothing to read."""
        return list(self._state.sessions.open.values())

    def open_count(self, partition: int) -> int:
        return self._state.sessions.count(partition)

    def excluded(self, visitor_id: str) -> list[str]:
        """The items that the visitor dismissed, or bought and is not shown. A group goes by a variant."""
        state, model = self._state, self._state.model
        current = self._passing_session(Event(visitor_id, "request", datetime.fromtimestamp(model.now, UTC)))
        buyer, signals = model.buyers.numbers.get(current.person, 0), model.signals
        bought = hidden_items(signals.purchases, signals.content.facts, buyer, current.started)
        return [*state.exclusions.of(current.person, model.now), *model.variants.ids_of(bought)]

    def lists_for(self, requests: Iterable[Event]) -> list[Recommendation]:
        """Answers each from what is known of its visitor or user. It teaches nothing and counts no visit."""
        now = datetime.fromtimestamp(self._state.model.now, UTC)
        dated = (replace(event, type="request", timestamp=event.timestamp or now) for event in requests)
        return self._pipeline.preview((self._passing_session(event), [event]) for event in dated)

    def similar(self, item_ids: Iterable[str], count: int) -> list[list[RecommendedItem]]:
        """What a stranger would get on each item's page."""
        options, now = ListOptions(top=count), datetime.fromtimestamp(self._state.model.now, UTC)
        events = (Event("", "request", now, each, scenario="item", options=options) for each in item_ids)
        return [
            each.items
            for each in self._pipeline.preview((preview_session(event), [event]) for event in events)
        ]

    def item_ids(self) -> list[str]:
        """The catalog's or, without one, all that were clicked."""
        return list(self.catalog) or self.clicked_items()

    def _passing_session(self, event: Event) -> OpenSession:
        """A stand-in for the visitor's session, which may be changed freely."""
        sessions, current = self._state.sessions, preview_session(event)
        current.key = visitor_hash(event.visitor_id)
        current.user = sessions.user_after(event, current.key, None)[0]
        current.user_id = sessions.users.by_device.get(current.key)
        found = sessions.find(event.visitor_id)
        if found and found.user == current.user and current.started - found.latest <= TIMEOUT:
            current.slot, current.started, current.searches = found.slot, found.started, found.searches
            current.profile = found.profile
        return current

    def popular(self, count: int, scenario: str | None = None) -> list[RecommendedItem]:
        """A list for anyone, under the scenario's filters and the rules."""
        options = ListOptions(top=min(count, 100), strategy="popular")
        return self.preview([Event("", "request", scenario=scenario, options=options)])

    def clicked_items(self) -> list[str]:
        """The ids that visitors' events have named, for a site with no catalog or a partial one."""
        model = self._state.model
        return model.variants.ids_of(
            np.flatnonzero(model.signals.popularity.stats["moves"][: model.items.end])
        )

    def neighbours(self, item_id: str) -> list[inspection.Neighbour]:
        return inspection.neighbours(self._state.model, item_id)

    def keywords(self, item_id: str) -> list[inspection.KeywordCount]:
        return inspection.keyword_counts(self._state.model, 100, item_id)

    def top_keywords(self, count: int) -> list[inspection.KeywordCount]:
        return inspection.keyword_counts(self._state.model, count)

    def keyword_counts(self) -> list[inspection.KeywordCount]:
        """All of them, but for what only one visitor has searched for."""
        return inspection.keyword_counts(self._state.model, None, shared_only=True)

    def ranker_stats(self) -> dict[str, tuple[int, float]]:
        """By placement: the examples trained on, and the sum of their losses."""
        return dict(zip(PLACEMENTS, self._state.model.ranker.totals.tolist(), strict=True))

    @property
    def failed_sources(self) -> dict[str, str]:
        """Those set aside because they raised, each with its error."""
        return {each.reasons[0].source: each.failure for each in self._state.sources.values() if each.failure}

    def stats(self) -> Stats:
        state, model = self._state, self._state.model
        return Stats(
            len(model.items) - model.variants.group_count,
            len(model.keywords),
            len(state.sessions.open),
            state.tally.events_learned,
            state.tally.lists_judged,
            state.tally.hits,
            state.influence.held_back,
        )
