"""Applies another engine's effects: its sessions as they are, and its steps under this engine's numbers."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from nextclick.engine.effects import records
from nextclick.engine.effects.records import ROW, ROW_FIELDS, ROW_FLAGS, ClosedSession, Effects, OfSession
from nextclick.engine.effects.sessions import close_sessions, update_sessions
from nextclick.engine.effects.slots import Slots
from nextclick.engine.output import Output
from nextclick.engine.pipeline import Pipeline
from nextclick.engine.search_terms import pack_search
from nextclick.engine.sessions.followed_session import FollowedSession
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.state import State
from nextclick.engine.steps import Steps
from nextclick.events.contract import Event, Profile
from nextclick_models.base import steps
from nextclick_models.base.compiled import joined

_decode_events = msgspec.msgpack.Decoder(list[Event | None]).decode


class Follower:
    """For one batch. Effects fill in the steps that they name, and the steps then go through the models."""

    def __init__(self, state: State, pipeline: Pipeline, partition: int, effects: Effects) -> None:
        self._state, self._model, self._pipeline = state, state.model, pipeline
        self._partition, self._effects = partition, effects
        rows = np.frombuffer(effects.rows, ROW)
        self._taken = taken = np.zeros(len(rows), steps.STEP)
        taken[ROW_FIELDS] = rows
        taken["flags"] &= ROW_FLAGS
        self._flags = taken["flags"].data  # a view that takes plain numbers, three times as fast
        self._events = self._events_of_steps()
        self._erased = erased = self._of_erased_visitors()
        self._keys = {e.session_id: e.key for e in self._sessions() if e.session_id not in erased}
        self._slots = Slots(state, self._keys, effects.session_ids, self._flags)
        self._terms: list[bytes] = []
        self._listed: list[int] = []
        self._learned = 0  # steps

    def follow(self) -> None:
        state, effects, partition = self._state, self._effects, self._partition
        was_crowded = self._model.items.crowded
        state.sessions.follow_clock(partition, effects.clock, effects.set_back_to)
        if effects.fingerprints:
            state.mark_repeats(partition, np.frombuffer(effects.fingerprints, np.uint64).copy())
        try:
            self._take_sessions()
            self._apply_in_order()
            self._learn_until(len(self._taken))
        finally:
            self._slots.give_back()
        state.tally.events_learned += effects.events_learned
        self._pipeline.run(state.sessions.overdue(partition), Output())
        if was_crowded and self._model.items.crowded:  # the owner has more room
            self._sweep(records.Swept(len(self._taken), self._model.now))

    def _sessions(self) -> Iterator[FollowedSession | ClosedSession]:
        return chain(self._effects.closed, self._effects.open)

    def _take_sessions(self) -> None:
        sessions, effects, keys = self._state.sessions, self._effects, self._keys
        close_sessions(sessions, self._partition, [e for e in effects.closed if e.session_id in keys])
        update_sessions(sessions, self._partition, [e for e in effects.open if e.session_id in keys])

    def _apply_in_order(self) -> None:
        handlers, effects = self._handlers(), self._effects.in_order
        if self._erased:
            effects = [e for e in effects if not (isinstance(e, OfSession) and e.session_id in self._erased)]
        for effect in effects:
            handlers[type(effect)](effect)

    def _handlers(self) -> dict[type, Callable[[Any], object]]:
        state, influence = self._state, self._state.influence
        return {
            records.Keyed: lambda each: influence.count_keyed(each.time, each.count),
            records.Opened: lambda each: state.sessions.visits.believe(each.sender, each.time),
            records.Judged: lambda each: influence.judge(each.sender, each.level, each.item_ids, each.time),
            records.OrderConfirmed: lambda _: influence.confirm_order(),
            records.Witnessed: lambda each: influence.is_confirmed(each.name, each.witness, each.needed),
            records.Swept: self._sweep,
            records.StoodIn: lambda each: list(map(self._number_of, each.item_ids)),
            records.Began: self._slots.begin,
            records.Ended: self._slots.end,
            records.Linked: lambda each: state.sessions.link(self._keys[each.session_id], each.user_id),
            records.ChangedHands: self._change_hands,
            records.Identified: self._identify,
            records.Searched: self._search,
            records.Named: lambda each: self._number_of(each.item_id),
            records.Dismissed: lambda each: state.exclusions.add(each.person, each.item_id),
            records.Claimed: self._claim,
            records.Ordered: self._order,
            records.ChoseResult: self._choose_result,
        }

    def _events_of_steps(self) -> list[Event | None]:
        if not any(source.learns and source.reads_events for source in self._state.sources.values()):
            return [None] * len(self._taken)
        events = list(chain.from_iterable(map(_decode_events, self._effects.events)))
        lines = self._taken["event_lines"]
        for at in np.flatnonzero(lines).tolist():
            events[at + 1 : at + 1 + lines[at]] = [events[at]] * lines[at]
        return events

    def _of_erased_visitors(self) -> set[str]:
        """The sessions that their owner took before it had heard of an erasure."""
        marks, effects = self._state.sessions.erased, self._effects
        sessions = self._sessions() if marks else ()
        named = {e.session_id: e for e in sessions if e.key in marks or e.user in marks}
        if not named:
            return set()
        times = self._taken["time"].tolist()
        moments = [(name, each.key, each.started) for name, each in named.items()]
        for name, time in zip(effects.session_ids, times, strict=True):
            if name in named:
                moments.append((name, named[name].key, time))
        for effect in effects.in_order:
            if isinstance(effect, records.Identified):
                moments.append((effect.session_id, effect.person, times[effect.at]))
        return {name for name, person, time in moments if time <= marks.get(person, -math.inf)}

    def _sweep(self, swept: records.Swept) -> None:
        if swept.time >= self._model.sweep_at:
            self._learn_until(swept.at)
            self._state.sweep(swept.time)
            self._pipeline.forget_plans()

    def _change_hands(self, changed: records.ChangedHands) -> None:
        key = self._keys[changed.session_id]
        if self._state.has_to_hand_over(key, changed.change):
            self._learn_until(changed.at)
        self._state.change_hands(key, changed.user, changed.change)

    def _identify(self, found: records.Identified) -> None:
        model, person = self._model, found.person
        user_slot, new_user = model.visitors.of_user(person) if found.signed_in else (0, 0)
        buyers = model.buyers
        buyer, new_buyer = buyers.of_buyer(person) if found.buys else (buyers.numbers.get(person, 0), 0)
        own = self._taken[found.at :][: self._taken["event_lines"].item(found.at) + 1]
        own["user_slot"], own["buyer"] = user_slot, buyer
        self._flags[found.at] |= new_user | new_buyer

    def _search(self, searched: records.Searched) -> None:
        terms, words = pack_search(self._model, searched.person, searched.query, searched.terms)
        step = self._taken[searched.at]
        step["term_count"], step["word_count"], step["first_term"] = len(terms), len(words), len(self._terms)
        self._flags[searched.at] |= steps.SEARCH
        self._terms += terms + words

    def _claim(self, claimed: records.Claimed) -> None:
        """What the checks note on the session has come with it."""
        key = self._keys[claimed.session_id]
        stand_in = OpenSession(claimed.session_id, "", key, 0, 0, 0, 0, Profile({}))
        stand_in.user, stand_in.bot, stand_in.event_count = claimed.user, claimed.bot, claimed.event_count
        self._state.sessions.take_order(stand_in, claimed.event, claimed.time, self._model.catalog)

    def _order(self, ordered: records.Ordered) -> None:
        self._list(ordered.at, steps.ORDERS, [self._number_of(e) if e else 0 for e in ordered.item_ids])

    def _choose_result(self, chose: records.ChoseResult) -> None:
        self._list(chose.at, steps.AFTER_RESULTS, self._model.result_products(chose.item_ids))

    def _list(self, at: int, flag: int, items: list[int]) -> None:
        step = self._taken[at]
        step["first_listed"], step["listed_count"] = len(self._listed), len(items)
        self._flags[at] |= flag
        self._listed += items

    def _number_of(self, item_id: str) -> int:
        return self._model.variants.product_number(item_id) or self._model.item_number(item_id)

    def _learn_until(self, stop: int) -> None:
        """Afterwards no step before `stop` waits."""
        start, self._learned = self._learned, max(stop, self._learned)
        taken, events = self._taken[start:stop], self._events[start:stop]
        slots = self._slots.of_steps(start, stop)
        item_ids, product_number = self._effects.item_ids[start:stop], self._model.variants.product_number
        items = [product_number(each) if each else 0 for each in item_ids]
        if items.count(0) > item_ids.count(""):  # the owner had them from elsewhere
            for at, item_id in enumerate(item_ids):
                if item_id and not items[at] and slots[at] and self._flags[start + at] & steps.TEACHES:
                    items[at] = self._number_of(item_id)
        taken["slot"], taken["item"] = slots, items
        if 0 in slots:
            kept = np.flatnonzero(slots)
            taken, events = taken[kept], [events[at] for at in kept.tolist()]
        terms, listed = joined(self._terms, steps.TERM), np.array(self._listed, np.uint32)
        self._terms, self._listed = [], []
        self._pipeline.learn_steps(Steps(taken, terms, listed, events))
