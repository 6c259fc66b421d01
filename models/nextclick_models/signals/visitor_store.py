"""Visitors' states between their events. Each takes room only for the items and terms that it has."""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arena import LIST_FIELDS, Arena, extend, release, span
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, Record, inline, inner, record
from nextclick_models.base.signal import Sizes
from nextclick_models.base.steps import RECENT_ITEMS, SESSION_STATE, TERMS, WORDS

_COUNTERS = "time started item flags gap clicks searches since_search sessions level current term_count"
_VISITOR = record(**{name: SESSION_STATE[name] for name in _COUNTERS.split()})
_LIST = record(**LIST_FIELDS)
_RECENT = record(item="u4", seen_at="u4", hits="u1", runs="u1", level="u1", sessions="u1")
_TERM = record(item="u4", code="u4", weight="f4", kind="u4")  # `item` is the keyword; words follow the terms


class VisitorStore(NamedTuple):
    """The first three are by slot."""

    counters: Array
    recent: Array
    terms: Array
    recent_cells: Arena
    term_cells: Arena

    @classmethod
    def empty(cls, slots: int) -> "VisitorStore":
        # A list has left less room behind than it holds, so the arenas never run out.
        arenas = (
            Arena.empty(slots * 2 * RECENT_ITEMS, _RECENT),
            Arena.empty(slots * 2 * (TERMS + WORDS), _TERM),
        )
        return cls(np.zeros(slots, _VISITOR), np.zeros(slots, _LIST), np.zeros(slots, _LIST), *arenas)

    def arrays(self, end: int, used: Sizes) -> dict[str, Array]:
        return {
            "counters": self.counters[:end],
            "recent": self.recent[:end],
            "terms": self.terms[:end],
            **self.recent_cells.arrays("recent", used),
            **self.term_cells.arrays("terms", used),
        }


@inline
def _copy_counters(to: Record, source: Record) -> None:
    to.time, to.started, to.item, to.flags = source.time, source.started, source.item, source.flags
    to.gap, to.clicks, to.searches, to.since_search = (
        source.gap,
        source.clicks,
        source.searches,
        source.since_search,
    )
    to.sessions, to.level, to.current, to.term_count = (
        source.sessions,
        source.level,
        source.current,
        source.term_count,
    )


@inner
def load(store: VisitorStore, slot: int, state: Record) -> None:
    _copy_counters(state, store.counters[slot])
    state.size, state.word_count = store.recent[slot].size, store.terms[slot].size - state.term_count
    for place, cell in enumerate(store.recent_cells.cells[span(store.recent[slot])]):
        state.items[place], state.seen_at[place], state.hits[place] = cell.item, cell.seen_at, cell.hits
        state.runs[place], state.levels[place], state.item_sessions[place] = (
            cell.runs,
            cell.level,
            cell.sessions,
        )
    for place, term in enumerate(store.term_cells.cells[span(store.terms[slot])]):
        if place < state.term_count:
            state.keywords[place], state.codes[place] = term.item, term.code
            state.weights[place], state.kinds[place] = term.weight, term.kind
        else:
            state.words[place - as_int(state.term_count)] = term.code


@inner
def _resize(arena: Arena, owner: Record, size: int) -> None:
    for cell in arena.cells[span(owner)][size:]:
        cell.item = 0
    owner.size = min(owner.size, size)
    if size == 0:
        release(arena, owner)
    for _ in range(owner.size, size):
        extend(arena, owner)


@inner
def save(store: VisitorStore, slot: int, state: Record) -> None:
    _copy_counters(store.counters[slot], state)
    _resize(store.recent_cells, store.recent[slot], as_int(state.size))
    _resize(store.term_cells, store.terms[slot], as_int(state.term_count) + as_int(state.word_count))
    for place, cell in enumerate(store.recent_cells.cells[span(store.recent[slot])]):
        cell.item, cell.seen_at, cell.hits = state.items[place], state.seen_at[place], state.hits[place]
        cell.runs, cell.level, cell.sessions = (
            state.runs[place],
            state.levels[place],
            state.item_sessions[place],
        )
    for place, term in enumerate(store.term_cells.cells[span(store.terms[slot])]):
        if place < state.term_count:
            term.item, term.code = state.keywords[place], state.codes[place]
            term.weight, term.kind = state.weights[place], state.kinds[place]
        else:
            term.item, term.code = 0, state.words[place - as_int(state.term_count)]
