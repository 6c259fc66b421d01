"""Turns events into the steps that the compiled models take, and keeps the profiles up as it goes."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from nextclick.engine.effects import records
from nextclick.engine.search_terms import search_terms
from nextclick.engine.sessions import profiles
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.visitors import OF_USER
from nextclick.engine.state import State
from nextclick.events.contract import FUNNEL, Event
from nextclick.rules.resolver import NAMES_ITS_PAGE
from nextclick_models.base import steps
from nextclick_models.base.compiled import Array, joined, packer
from nextclick_models.base.specs import LIST_SPEC
from nextclick_models.base.steps import CONTINUES, NEW_SESSION, NEW_VISITOR, PASSING, SEARCH, TEACHES, TRAINS
from nextclick_models.signals.orders import LARGEST_CART

NO_LIST = bytes(LIST_SPEC.itemsize)
MOST_LINES = 250  # of one event; the models do not learn further ones

# The types whose item counts. A page that the visitor enters on, or asks from, shows its item.
_LEVELS = {**FUNNEL, "enter": 1, "request": 1, "dismiss": 0}
_NO_PLAIN_CLICKS = frozenset({"purchase", "request", "dismiss"})
_NO_SEARCH = 0, 0, 0  # its terms, its words, and where they begin
_FIRST_ONLY = (
    NEW_SESSION
    | NEW_VISITOR
    | SEARCH
    | TRAINS
    | steps.NEW_USER
    | steps.NEW_BUYER
    | steps.ORDERS
    | steps.AFTER_RESULTS
)
_pack_step = packer(steps.STEP).pack
_pack_head, _pack_tail = packer(steps.STEP, stop="user_slot").pack, packer(steps.STEP, "user_slot").pack
_NO_TAIL = _pack_tail(*[0] * 9)
_QUARTER_HOUR = 900  # every time zone's midnight falls on one
VISITORS_TO_LIST_A_PAGE, _SENDERS_TO_LIST_AN_ITEM = 3, 2


class Steps(NamedTuple):
    taken: Array
    terms: Array
    listed: Array
    events: list[Event | None]


class StepBuffer:
    """Collects steps until `take` hands them to the models. It also records those that leave a trace."""

    def __init__(self, state: State) -> None:
        model = state.model
        self._state, self._model, self._influence = state, model, state.influence
        self._product_number, self._buyers = model.variants.product_number, model.buyers.numbers
        self._recorder = state.recorder
        self._zone = ZoneInfo(model.settings.time_zone)
        self._day_from = self._day_until = 0.0
        self._day_flag = 0
        self._reset()

    def _reset(self) -> None:
        self.events: list[Event | None] = []
        self.specs: list[bytes] = []
        self._steps: list[bytes] = []
        self._terms: list[bytes] = []
        self._listed: list[int] = []

    def add(self, current: OpenSession, event: Event, time: float, flags: int) -> bool:
        """Says whether the event is a move to another item. `flags` may allow it to train the rankers."""
        kind, item_id, draft = event.type, event.item_id, self._recorder.draft
        if item_id and kind in NAMES_ITS_PAGE:
            current.page_item = item_id = self._own_copy(item_id)
        elif kind in ("enter", "search"):
            current.page_item = None
        if not current.slot or kind == "request" or current.change:
            flags = self._begin(current, kind, time, flags)
        if not self._day_from <= time < self._day_until:
            self._find_day(time)
        if event.referrer or event.user_agent:
            referrer = event.referrer if event.referrer != current.last_referrer else None
            if kind != "request":
                profiles.note_origin(current, event)
        else:
            referrer = None
        witness = None  # a bounded sender, whose word alone brings in no item or keyword
        if flags & PASSING or current.bot:
            flags = flags & ~TRAINS | self._day_flag
        elif event.sender:
            teaches, bounded = self._judge(current, event, event.sender, time)
            witness = event.sender if bounded else None
            current.held_back = not teaches and (current.held_back or not current.moves)
            flags = (flags | TEACHES if teaches else flags & ~TRAINS) | self._day_flag
        else:
            if current.of_lone_sender is None:
                has_aged = self._influence.count_keyed(time, 1)
                if draft:
                    draft.add_keyed(time, has_aged)
            elif current.of_lone_sender and kind == "purchase":  # the site confirms what its page sent
                self._influence.confirm_order()
                if draft:
                    draft.note_influence(records.OrderConfirmed())
            flags |= TEACHES | self._day_flag
        search, user_slot = _NO_SEARCH, 0
        if event.query or event.facets or referrer:
            terms, words = search_terms(self._state, current, event, referrer, flags, witness)
            if terms:
                search, flags = (len(terms), len(words), len(self._terms)), flags & ~TRAINS | SEARCH
                self._terms += terms + words
        if current.user:
            event = event if event.user_id else replace(event, user_id=current.user_id)  # for the sources
            if not flags & PASSING:
                user_slot, is_new = self._model.visitors.of_user(current.user)
                flags |= is_new
        elif kind == "sign_out":
            event = replace(event, user_id=None)
        level = _LEVELS.get(kind)
        if level is None or not (item_id or (event.item_ids and kind != "enter")):
            if kind == "remove_from_cart":
                profiles.take_from_cart(current.profile, event.item_ids or [item_id or ""])
            item, flags, level, item_id = 0, flags & ~TRAINS, FUNNEL.get(kind, 0), None
        elif event.item_ids or kind in _NO_PLAIN_CLICKS or current.results:
            last = self._add_items(current, event, item_id, time, flags, witness, user_slot, search)
            return kind not in ("request", "dismiss") and profiles.note_click(current, last)
        else:
            item, own = self._note_item(current, item_id or "", kind, level, flags, witness)
            flags = flags | own if item else flags & ~TRAINS | own
        head = _pack_head(time, current.slot, item, flags, level)
        buyer = self._buyers.get(current.user or current.key, 0)
        has_tail = user_slot or buyer or search is not _NO_SEARCH
        step = head + (_pack_tail(user_slot, buyer, 0, *search, 0, 0, 0) if has_tail else _NO_TAIL)
        self._steps.append(step)
        self.specs.append(NO_LIST)
        self.events.append(event)
        if draft and not flags & PASSING:
            if user_slot or buyer:
                draft.identify(current, bool(user_slot), False)
            draft.add_step(step, current, item_id if item and item_id else "", event)
        return item_id is not None and profiles.note_click(current, item_id)

    def _judge(self, current: OpenSession, event: Event, sender: str, time: float) -> tuple[bool, bool]:
        level, item_ids = FUNNEL.get(event.type, 1), event.item_ids or (*filter(None, [event.item_id]),)
        verdict = self._influence.judge(sender, level, item_ids, time)
        current.of_lone_sender = self._influence.is_lone(sender)
        if draft := self._recorder.draft:
            draft.note_influence(records.Judged(sender, level, item_ids, time))
        return verdict

    def _add_items(
        self,
        current: OpenSession,
        event: Event,
        item_id: str | None,
        time: float,
        flags: int,
        witness: str | None,
        user_slot: int,
        search: tuple[int, int, int],
    ) -> str:
        """Each item takes a step, and the first of them has what an example needs. Gives the last item."""
        kind, level, buyer = event.type, _LEVELS[event.type], self._buyers.get(current.person, 0)
        items = list(
            dict.fromkeys([*(event.item_ids or () if kind != "enter" else ()), *filter(None, [item_id])])
        )
        noted = [(each, *self._note_item(current, each, kind, level, flags, witness)) for each in items]
        del noted[MOST_LINES - 1 : -1]
        if buys := kind == "purchase" and bool(current.key):
            buyer, is_new = self._model.buyers.of_buyer(current.person)
            flags |= is_new
        *listed, flags = self._list_for_example(current, kind, items, [each[:2] for each in noted], flags)
        draft = None if flags & PASSING else self._recorder.draft
        if draft and (user_slot or buyer):
            draft.identify(current, bool(user_slot), buys)
        for place, (each, item, own) in enumerate(noted):
            head, lines = (time, current.slot, item, flags | own, level), 0 if place else len(noted) - 1
            self._append(step := _pack_step(*head, user_slot, buyer, 0, *search, *listed, lines), event)
            if draft:
                draft.add_step(step, current, each if item else "", None if place else event)
            flags = flags & ~_FIRST_ONLY | (CONTINUES if flags & PASSING else 0)
        return items[-1]

    def ask(
        self, current: OpenSession, event: Event, time: float, placement: int, item_ids: Iterable[str]
    ) -> None:
        """After `add`, a step that leaves no trace and takes the list of a cart, results or home page."""
        first, model = len(self._listed), self._model
        if placement == steps.RESULTS:  # even an item that nobody has clicked comes back
            known = len(model.items)
            self._listed += filter(None, model.result_numbers(item_ids))
            if len(model.items) > known and (draft := self._recorder.draft):
                draft.note(records.StoodIn(model.variants.ids_of(np.array(self._listed[first:]))))
        else:
            self._listed += list(dict.fromkeys(filter(None, map(self._product_number, item_ids))))[
                -LARGEST_CART:
            ]
        viewed = 0 if placement == steps.RESULTS else self._product_number(event.item_id or "")
        flags, buyer = (
            PASSING | CONTINUES | steps.ONLY_ASKS | self._day_flag,
            self._buyers.get(current.person, 0),
        )
        listed = first, len(self._listed) - first
        self._append(
            _pack_step(time, current.slot, viewed, flags, 0, 0, buyer, placement, 0, 0, 0, *listed, 0), event
        )

    def close(self, current: OpenSession, time: float) -> None:
        if current.slot:
            if self._state.wants_closings:
                self._find_day(current.started)
                teaches = 0 if current.bot or current.held_back else TEACHES
                self._add_bare(current, time, steps.CLOSES | PASSING | teaches | self._day_flag)
            self._model.visitors.release(current.key, current.slot)
        if draft := self._recorder.draft:
            draft.close(current)

    def look_up(self, current: OpenSession, time: float) -> int:
        """Begins a session that is not kept from its visitor's state. Gives the flags for its events."""
        remembered, flags = self._model.visitors.remembered, 0
        if not current.slot:
            current.slot = remembered.get(OF_USER + current.user, 0) or remembered.get(current.key, 0)
            flags = NEW_SESSION if current.slot else NEW_SESSION | NEW_VISITOR
        self._add_bare(current, time, PASSING | flags)
        return PASSING | CONTINUES

    def take(self) -> Steps:
        packed = joined(self._steps, steps.STEP), joined(self._terms, steps.TERM)
        found = Steps(*packed, np.array(self._listed, np.uint32), self.events)
        self._reset()
        return found

    def _begin(self, current: OpenSession, kind: str, time: float, flags: int) -> int:
        """The flags of a session's first step, and of steps that leave no trace."""
        if flags & CONTINUES:
            return flags | PASSING
        if not current.key:
            return PASSING | NEW_SESSION | NEW_VISITOR
        first = 0
        if not current.slot:
            current.slot, first = self._model.visitors.acquire(current.key)
            if draft := self._recorder.draft:
                draft.note(records.Began(current.session_id, draft.at))
        if current.change and current.user:
            user_slot, is_new = self._model.visitors.of_user(current.user)
            self._add_bare(current, time, first | is_new | steps.JOINS_USER, user_slot)
            first = 0
        elif first and kind == "request":
            self._add_bare(current, time, first)
        current.change = 0
        return PASSING if kind == "request" else flags | first

    def _append(self, step: bytes, event: Event | None) -> None:
        self._steps.append(step)
        self.specs.append(NO_LIST)
        self.events.append(event)

    def _add_bare(self, current: OpenSession, time: float, flags: int, user_slot: int = 0) -> None:
        step = _pack_step(time, current.slot, 0, flags, 0, user_slot, 0, 0, 0, 0, 0, 0, 0, 0)
        self._append(step, None)
        if draft := self._recorder.draft:
            if user_slot:
                draft.identify(current, True, False)
            draft.add_step(step, current, "", None)

    def _note_item(
        self, current: OpenSession, item_id: str, kind: str, level: int, flags: int, witness: str | None
    ) -> tuple[int, int]:
        """The item's number, and the flags that it adds to its step."""
        item, interest = self._product_number(item_id), current.profile.items
        if kind == "request":
            return item, 0
        if kind == "dismiss":
            if current.key:
                self._state.exclusions.add(current.person, item_id)
                if draft := self._recorder.draft:
                    draft.note(records.Dismissed(current.session_id, current.person, item_id))
            interest.pop(item_id, None)
            return item, steps.DISMISS
        if not item and flags & TEACHES and self._may_list(current, item_id, witness):
            item = self._model.item_number(item_id)
            if draft := self._recorder.draft:
                draft.note(records.Named(current.session_id, item_id))
        if item_id in interest:
            if level > interest[item_id]:
                interest[item_id] = level
        elif len(interest) < profiles.MOST_ITEMS:
            interest[item_id] = level
            return item, 0
        return item, steps.SEEN_BEFORE

    def _own_copy(self, item_id: str) -> str:
        """Sessions share the vocabulary's copy of an id."""
        items = self._model.items
        return items.keys.item(number) if (number := items.numbers.get(item_id)) else item_id

    def _may_list(self, current: OpenSession, item_id: str, witness: str | None) -> bool:
        """An id that no catalog has may be made up, or a private page such as /orders/123."""
        if item_id[0] == "/":
            return self._state.is_confirmed(item_id, witness or current.person, VISITORS_TO_LIST_A_PAGE)
        return witness is None or self._state.is_confirmed(item_id, witness, _SENDERS_TO_LIST_AN_ITEM)

    def _list_for_example(
        self, current: OpenSession, kind: str, item_ids: list[str], lines: list[tuple[str, int]], flags: int
    ) -> tuple[int, int, int]:
        """Lists the order, or the results that a click was on. Gives where, and the first step's flags."""
        first, results, draft = len(self._listed), current.results, self._recorder.draft
        if kind in ("request", "dismiss"):
            return first, 0, flags & ~TRAINS
        current.results = None
        if kind == "purchase" and flags & TEACHES:
            interest, now = current.profile.items, set(item_ids)
            earlier = [each for each, step in interest.items() if step == steps.PURCHASE and each not in now]
            lines += [
                (each, item) for each in earlier[-LARGEST_CART:] if (item := self._product_number(each))
            ]
            self._listed += [item for _, item in lines]
            flags |= steps.ORDERS
            if draft:
                names = [each if item else "" for each, item in lines]
                draft.note(records.Ordered(current.session_id, draft.at, names))
        elif results and item_ids[0] in results:
            self._listed += self._model.result_products(results)
            flags |= steps.AFTER_RESULTS
            if draft:
                draft.note(records.ChoseResult(current.session_id, draft.at, results))
        return first, len(self._listed) - first, flags

    def _find_day(self, time: float) -> None:
        self._day_from = time // _QUARTER_HOUR * _QUARTER_HOUR
        self._day_until = self._day_from + _QUARTER_HOUR
        weekday = datetime.fromtimestamp(max(time, 0), self._zone).weekday()
        self._day_flag = steps.WEEKEND if weekday >= 5 else 0
