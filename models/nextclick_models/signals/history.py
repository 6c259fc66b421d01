"""Each visitor's recent items and latest search, over this session and earlier ones."""

import numpy as np

from nextclick_models.base import steps
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, Record, batch_kernel, inner, kernel, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import MOVED, NEW_SESSION, RECENT_ITEMS, SESSION_STATE, TEACHES
from nextclick_models.signals.visitor_store import VisitorStore, load, save

MOST_RUNS = 3  # a session's later returns to one item teach nothing
MOST_CLICKS_A_SEARCH = 10
_LATENESS = 1800.0  # a click this late, or less, counts as of now
_FIRST_CAPACITY = 1 << 16


class History:
    """A state for each visitor's slot below `end`. Slot 0 stays blank, for events that leave no trace."""

    def __init__(self) -> None:
        self.end, self.capacity = 1, _FIRST_CAPACITY
        self.clock: Array = np.zeros(1)  # the latest time that anything was learned
        self._store = VisitorStore.empty(self.capacity)
        self._scratch: Array = np.zeros(2, SESSION_STATE)  # the first stays blank

    def extend_to(self, end: int) -> None:
        if end > self.capacity:
            used, self.capacity = self._store.arrays(self.end, Sizes(0, 0)), end * 2
            self._store = VisitorStore.empty(self.capacity)
            for name, larger in self._store.arrays(self.end, Sizes(0, 0, restoring=True)).items():
                larger[: len(used[name])].view(np.uint8)[:] = used[name].view(np.uint8)
        self.end = end

    def follow(self, taken: Array, terms: Array) -> tuple[Array, Array]:
        """The state before each step that trains, and after every step.

        They are copied out, so that a batch looks just as its events would one by one.
        """
        before, after = np.empty((2, len(taken)), SESSION_STATE)
        _follow(self._store, self._scratch, self.clock, taken, terms, before, after)
        return before, after

    def put(self, slot: int, states: Array) -> None:
        """Replaces the states from that slot on."""
        _save_all(self._store, slot, states)

    def forget_earlier_sessions(self, slot: int) -> None:
        counters = self._store.counters[slot]
        self._store.recent["size"][slot], counters["sessions"] = counters["current"], 0

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {"clock": self.clock, **self._store.arrays(self.end, used)}

    def sweep(self, expired: Expired) -> None:
        _drop_expired(self._store, self._scratch, self.end, expired)

    def erase(self, key: str, slot: int) -> None:
        terms = self._store.terms[slot]
        zero(self._store.term_cells.cells, slice(terms["start"], terms["start"] + terms["size"]))
        self.put(slot, self._scratch[:1])


@inner
def _copy_entry(state: Record, to: int, other: Record, source: int) -> None:
    state.items[to], state.seen_at[to] = other.items[source], other.seen_at[source]
    state.hits[to], state.runs[to] = other.hits[source], other.runs[source]
    state.levels[to], state.item_sessions[to] = other.levels[source], other.item_sessions[source]


@inner
def _remove(state: Record, place: int) -> None:
    state.size -= 1
    state.current -= place < state.current
    for later in range(place, state.size):
        _copy_entry(state, later, state, later + 1)


@inner
def _find(state: Record, item: int) -> int:
    place = 0
    while place < state.size and state.items[place] != item:
        place += 1
    return place


@inner
def _click(state: Record) -> None:
    place = _find(state, state.item)
    hits, runs, level, sessions = 0, 0, 0, 1
    if place < state.current:
        hits, runs, level = state.hits[place], state.runs[place], state.levels[place]
        sessions = state.item_sessions[place]
    else:
        if place < state.size:
            sessions += state.item_sessions[place]
        if state.flags & steps.SEEN_BEFORE:  # it has left the recent items, and its count with it
            runs = MOST_RUNS
    moved = place > 0 or state.current == 0
    if place >= state.current:
        state.current = min(state.current + 1, RECENT_ITEMS)
    if place == state.size:
        state.size = min(state.size + 1, RECENT_ITEMS)
    for later in range(min(place, RECENT_ITEMS - 1), 0, -1):
        _copy_entry(state, later, state, later - 1)
    fresh = moved or state.since_search == 0
    runs += fresh
    state.items[0], state.seen_at[0] = state.item, max(state.time, 0.0)
    state.hits[0], state.runs[0] = min(hits + 1, 255), min(runs, 255)
    state.levels[0], state.item_sessions[0] = max(level, state.level), min(sessions, 255)
    if moved:
        state.flags |= MOVED
        state.clicks = min(state.clicks + 1, 60000)
    if state.flags & TEACHES and ((fresh and runs <= MOST_RUNS) or 0 < level < state.level):
        state.flags |= steps.COUNTS
        if state.since_search < MOST_CLICKS_A_SEARCH:
            state.flags |= steps.COUNTS_FOR_SEARCH
    state.since_search = min(state.since_search + fresh, 60000)


@inner
def _take_in(state: Record, other: Record) -> None:
    """Merges another state's recent items with those of earlier sessions, latest first."""
    for source in range(other.size):
        place = _find(state, other.items[source])
        if place < state.size:
            if place < state.current or state.seen_at[place] > other.seen_at[source]:
                continue
            _remove(state, place)
        place = as_int(state.current)
        while place < state.size and state.seen_at[place] >= other.seen_at[source]:
            place += 1
        if place < RECENT_ITEMS:
            state.size = min(state.size + 1, RECENT_ITEMS)
            for later in range(state.size - 1, place, -1):
                _copy_entry(state, later, state, later - 1)
            _copy_entry(state, place, other, source)


@inner
def _begin(state: Record, step: Record) -> None:
    if step.flags & steps.NEW_VISITOR:
        state.size, state.sessions, state.time = 0, 0, step.time
    elif step.flags & NEW_SESSION:
        state.sessions = min(state.sessions + 1, 60000)
    if step.flags & NEW_SESSION:
        state.current, state.term_count, state.clicks, state.searches, state.since_search = 0, 0, 0, 0, 0
        state.word_count, state.started = 0, step.time


@inner
def _apply(state: Record, step: Record, terms: Array) -> None:
    state.slot, state.item, state.flags, state.level = step.slot, step.item, step.flags, step.level
    state.gap = max(step.time - state.time, 0.0)
    state.time = step.time
    if step.flags & steps.SEARCH:
        state.searches = min(state.searches + 1, 60000)
        state.since_search, state.term_count, state.word_count = 0, step.term_count, step.word_count
        for place in range(step.term_count):
            term = terms[step.first_term + place]
            state.keywords[place], state.codes[place] = term.keyword, term.code
            state.weights[place], state.kinds[place] = term.weight, term.kind
        for place in range(step.word_count):
            state.words[place] = terms[step.first_term + step.term_count + place].code
    if step.flags & steps.DISMISS:
        place = _find(state, step.item)
        if place < state.size:
            _remove(state, place)
    elif step.item:
        _click(state)


@batch_kernel
def _follow(
    store: VisitorStore, scratch: Array, clock: Array, taken: Array, terms: Array, before: Array, after: Array
) -> None:
    for index in range(len(taken)):
        step, state, user = taken[index], after[index], scratch[1]
        after[index] = after[index - 1] if step.flags & steps.CONTINUES else scratch[0]
        if not step.flags & steps.CONTINUES:
            load(store, as_int(step.slot), state)
        if step.flags & steps.ONLY_ASKS:
            state.item, state.level = step.item, 0
            state.flags = step.flags
            continue
        _begin(state, step)
        if step.user_slot:
            scratch[1] = scratch[0]
            load(store, as_int(0 if step.flags & steps.NEW_USER else step.user_slot), user)
        if step.flags & steps.JOINS_USER:
            _take_in(state, user)
            state.sessions = max(state.sessions, state.size > state.current)
        if step.flags & TEACHES and not step.flags & steps.CLOSES:
            clock[0] = max(clock[0], step.time)
        state.now, state.counted_at = clock[0], min(clock[0], step.time + _LATENESS)
        if step.flags & steps.TRAINS:
            before[index] = state
        _apply(state, step, terms)
        if not step.flags & steps.PASSING:
            save(store, as_int(step.slot), state)
            if step.user_slot:
                _take_in(user, state)
                save(store, as_int(step.user_slot), user)


@kernel
def _save_all(store: VisitorStore, first: int, states: Array) -> None:
    for index in range(len(states)):
        save(store, first + index, states[index])


@kernel
def _drop_expired(store: VisitorStore, scratch: Array, end: int, expired: Expired) -> None:
    state = scratch[1]
    for slot in range(end):
        load(store, slot, state)
        for place in range(as_int(state.size) - 1, -1, -1):
            if expired.items[state.items[place]]:
                _remove(state, place)
        for term in range(state.term_count):
            if expired.keywords[state.keywords[term]]:
                state.keywords[term] = 0
        save(store, slot, state)
