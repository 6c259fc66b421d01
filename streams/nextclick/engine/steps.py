"""Turns events into the steps that the compiled models take, and keeps the profiles up as it goes."""

from datetime import datetime
from zoneinfo import ZoneInfo

from nextclick.catalog.text import code_of
from nextclick.engine.sessions import profiles
from nextclick.engine.sessions.searches import QUERY, SPELLING, Searches
from nextclick.engine.sessions.tracker import TIMEOUT, OpenSession
from nextclick.engine.sources import Batch
from nextclick.engine.state import State
from nextclick.events.contract import EXCLUDING, FUNNEL, Event
from nextclick_models.base import steps
from nextclick_models.base.compiled import joined, packer
from nextclick_models.base.specs import LIST_SPEC, ListSpecs
from nextclick_models.base.steps import CONTINUES, NEW_SESSION, NEW_VISITOR, PASSING, SEARCH, TEACHES

NO_LIST = bytes(LIST_SPEC.itemsize)

# The types whose item counts. A page that the visitor enters on, or asks from, shows its item.
_LEVELS = {**FUNNEL, "enter": 1, "request": 1, "dismiss": 0}
_pack_step, _pack_term = packer(steps.STEP).pack, packer(steps.TERM).pack
_QUARTER_HOUR = 900  # every time zone's midnight falls on one


class StepBuffer:
    """Collects steps until `take` hands them to the models."""

    def __init__(self, state: State) -> None:
        model = state.model
        self._state, self._model, self._exclusions = state, model, state.exclusions
        self._product_number = model.variants.product_number
        self._zone = ZoneInfo(model.settings.time_zone)
        self._day_from = self._day_until = 0.0
        self._day_flag = 0
        self._reset()

    def _reset(self) -> None:
        self.events: list[Event | None] = []
        self._steps: list[bytes] = []
        self.specs: list[bytes] = []
        self._terms: list[bytes] = []

    def add(self, current: OpenSession, event: Event, time: float, spec: bytes, flags: int = 0) -> bool:
        """Gives the event's last step the packed `spec`, and says whether it is a move to another item.

        Every click comes through here, so whatever most clicks lack is handled elsewhere.
        """
        kind, item_id, moved = event.type, event.item_id, False
        if not current.slot or kind == "request":
            flags = self._begin(current, kind, time, flags)
        if not self._day_from <= time < self._day_until:
            self._find_day(time)
        flags |= self._day_flag
        first_term = term_count = item = 0
        if event.query or event.facets or event.referrer or event.user_agent:
            first_term = len(self._terms)
            term_count = self._add_search(current, event, time, flags)
            flags |= SEARCH if term_count else 0
        if not (flags & PASSING or current.session.bot):
            flags |= TEACHES
        level = _LEVELS.get(kind)
        if level is None:
            level = 0
        else:
            if event.item_ids and kind != "enter":
                *others, item_id = dict.fromkeys([*event.item_ids, *([item_id] if item_id else [])])
                for other in others:
                    item, found = self._note_item(current, other, kind, level, time, flags)
                    self._steps.append(
                        _pack_step(time, current.slot, item, found, level, term_count, first_term)
                    )
                    self.specs.append(NO_LIST)
                    self.events.append(event)
                    flags = flags & ~(NEW_SESSION | NEW_VISITOR | SEARCH) | (
                        CONTINUES if flags & PASSING else 0
                    )
            if item_id is not None:
                item, flags = self._note_item(current, item_id, kind, level, time, flags)
                if level and kind != "request":
                    current.session.profile.clicks += 1
                    if item_id != current.last_item:
                        current.last_item, moved = item_id, True
                        current.moves += 1
                        if current.moves >= profiles.HURRIED_MOVES:
                            profiles.check_pace(current)
            elif kind not in FUNNEL:
                level = 0
        self._steps.append(_pack_step(time, current.slot, item, flags, level, term_count, first_term))
        self.specs.append(spec)
        self.events.append(event)
        return moved

    def _begin(self, current: OpenSession, kind: str, time: float, flags: int) -> int:
        """The flags of a session's first step, and of steps that leave no trace."""
        if not current.key:
            return flags | PASSING if flags & CONTINUES else PASSING | NEW_SESSION | NEW_VISITOR
        if not current.slot:
            current.slot, flags = self._model.visitors.acquire(current.key)
            if kind != "request":
                return flags
            self._add_bare(current.slot, time, flags)
        return PASSING

    def close(self, current: OpenSession, time: float) -> None:
        if current.slot:
            if self._state.wants_closings:
                self._find_day(current.started)
                teaches = 0 if current.session.bot else TEACHES
                self._add_bare(current.slot, time, steps.CLOSES | PASSING | teaches | self._day_flag)
            self._model.visitors.release(current.key, current.slot)

    def take(self, specs: ListSpecs) -> Batch:
        model, events = self._model, self.events
        states = model.history.follow(joined(self._steps, steps.STEP), joined(self._terms, steps.TERM))
        self._reset()
        return Batch(states, specs, events, model)

    def _add_bare(self, slot: int, time: float, flags: int) -> None:
        self._steps.append(_pack_step(time, slot, 0, flags, 0, 0, 0))
        self.specs.append(NO_LIST)
        self.events.append(None)

    def _note_item(
        self, current: OpenSession, item_id: str, kind: str, level: int, time: float, flags: int
    ) -> tuple[int, int]:
        """The item's number, and the flags of its step."""
        item, interest = self._product_number(item_id), current.session.profile.items
        if kind != "view":
            if kind == "request":
                return item, flags
            if kind in EXCLUDING and current.key:
                self._exclusions.add(current.person, item_id, max(time, current.deadline - TIMEOUT))
            if kind == "dismiss":
                interest.pop(item_id, None)
                return item, flags | steps.DISMISS
        if not item and flags & TEACHES:
            item = self._model.item_number(item_id)
        if item_id in interest:
            interest[item_id] = max(level, interest[item_id])
        elif len(interest) < profiles.MOST_ITEMS:
            interest[item_id] = level
            return item, flags
        return item, flags | steps.SEEN_BEFORE

    def _add_search(self, current: OpenSession, event: Event, time: float, flags: int) -> int:
        """Notes the event's search and origin, and says how many terms that adds.

        They are its own keywords, facet values that its query equals, its stems, then earlier keywords.
        """
        search = profiles.new_search(current, event)
        if event.type != "request":
            profiles.note_origin(current, event)
        if search is None:
            return 0
        model, known = self._model, self._model.keywords.numbers
        if event.type == "request":
            weighted = (current.searches or Searches()).after(search).weighted()
        else:
            profiles.note_search(current, search)
            weighted = current.session.profile.keywords
        teaches = not (flags & PASSING or current.session.bot)
        weights = {(keyword.parameter, keyword.value): keyword.weight for keyword in weighted}
        terms = search.keywords()
        for name in model.facet_names if search.query else ():
            if (name, search.query) in known and (name, search.query) not in terms:
                terms[name, search.query] = steps.EQUAL_FACET
                weights.setdefault((name, search.query), weights.get((QUERY, search.query), 0))
        terms |= {(SPELLING, stem): steps.STEM for stem in search.stems()}
        terms |= {key: steps.EARLIER for key in weights if key not in terms}
        for key, kind in list(terms.items())[: steps.TERMS]:
            number = model.use_keyword(*key, time) if teaches else known.get(key, 0)
            code = 0 if kind == steps.STEM else code_of(*key)
            self._terms.append(_pack_term(number, code, weights.get(key, 0), kind))
        return min(len(terms), steps.TERMS)

    def _find_day(self, time: float) -> None:
        self._day_from = time // _QUARTER_HOUR * _QUARTER_HOUR
        self._day_until = self._day_from + _QUARTER_HOUR
        weekday = datetime.fromtimestamp(max(time, 0), self._zone).weekday()
        self._day_flag = steps.WEEKEND if weekday >= 5 else 0
