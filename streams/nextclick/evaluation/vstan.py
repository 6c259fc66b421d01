"""VSTAN (Ludewig, Mauro, Latifi and Jannach, 2021), the published baseline.

It finds recent sessions that share items with the current one, and lets them vote for their items:

    similarity(n) = sum over shared items of exp(-steps ago / recency) / sqrt(|session| * |n|)
                    * exp(-age of n / freshness)
    vote(n, item) = similarity(n) * exp(-steps since the latest shared item / match)
                    * exp(-steps in n between the item and that shared item / nearness)
    score(item)   = sum of votes * (1 + idf * log(sessions / sessions with the item))

It reads only which items were clicked: no searches or funnel steps, and of the catalog only what is listable.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from nextclick.evaluation.encoding import EncodedLog, Floats, Ints, Mask
from nextclick.evaluation.products import NO_ITEM
from nextclick.evaluation.tasks import Tasks

_LATEST_STEPS = 10  # of the current session; earlier ones weigh under 1%
_LEARNED_STEPS = 100  # of any session


class VstanSettings(NamedTuple):
    sample: int = 500  # the most recent sessions to consider, for each item
    neighbours: int = 200
    recency: float = 2.0
    freshness_seconds: float = 20 * 86_400.0
    match: float = 2.0
    nearness: float = 2.0
    idf: float = 1.0


UNTUNED = VstanSettings()


class _SessionSteps(NamedTuple):
    """Every step of the log, session by session."""

    row: Ints
    session: Ints
    item: Ints
    first: Mask  # the session's first step on this item
    session_from: Ints


class _Index(NamedTuple):
    """What has been learned so far."""

    sessions_of: Ints  # item by item, oldest first
    item_from: Ints
    item_count: Ints
    length: Ints  # of each session, in steps
    distinct: Ints
    seconds: Floats
    session_count: Ints  # one number
    listable: Mask
    settings: VstanSettings


class _Scratch(NamedTuple):
    """All zero between two lists, but for `touched`."""

    similarity: Floats
    steps_ago: Ints
    touched: Ints
    score: Floats
    voted: Ints


class Vstan:
    """Answers rows in order. A nightly model knows only the days before the row's own."""

    def __init__(
        self,
        encoded: EncodedLog,
        tasks: Tasks,
        learns: Mask,
        nightly: bool,
        settings: VstanSettings = UNTUNED,
    ) -> None:
        sessions, items = int(encoded.column("session").max()) + 1, len(encoded.products)
        row, session, item, first = (
            tasks.steps[name].to_numpy(writable=True) for name in ("row", "session", "item", "first")
        )
        self._steps = _SessionSteps(row, session, item, first, _offsets(session, sessions))
        examples = np.flatnonzero(
            learns[row] & (np.arange(len(row)) - self._steps.session_from[session] < _LEARNED_STEPS)
        )
        self._examples = examples[np.argsort(row[examples])].astype(np.int32)
        self._learned = 0
        self._index = _Index(
            _zeros(int(first.sum())),
            _offsets(item[first], items),
            _zeros(items),
            _zeros(sessions),
            _zeros(sessions),
            np.zeros(sessions),
            _zeros(1),
            encoded.products.listable(),
            settings,
        )
        self._scratch = _Scratch(
            np.zeros(sessions),
            _zeros(sessions),
            _zeros(settings.sample * _LATEST_STEPS),
            np.zeros(items),
            _zeros(items),
        )
        self._sessions = encoded.column("session")
        self._seconds = encoded.seconds()
        midnight = pl.col("row").min().over(pl.col("time").dt.date())
        known = encoded.events.select(midnight if nightly else pl.col("row") + 1)
        self._known_before = known.to_series().to_numpy(writable=True)

    def lists(self, rows: Ints, length: int) -> Ints:
        lists = np.full((len(rows), length), NO_ITEM, dtype=np.int32)
        state = (self._steps, self._index, self._scratch, self._examples, self._learned)
        self._learned = _run(*state, rows, self._sessions, self._seconds, self._known_before, lists)
        return lists


def _zeros(count: int) -> Ints:
    return np.zeros(count, dtype=np.int32)


def _offsets(groups: Ints, count: int) -> Ints:
    return np.concatenate([[0], np.bincount(groups, minlength=count).cumsum()]).astype(np.int32)


@njit(cache=True)
def _run(
    steps: _SessionSteps,
    index: _Index,
    scratch: _Scratch,
    examples: Ints,
    learned: int,
    rows: Ints,
    sessions: Ints,
    seconds: Floats,
    known_before: Ints,
    lists: Ints,
) -> int:
    for at, row in enumerate(rows):
        while learned < len(examples) and steps.row[examples[learned]] < known_before[row]:
            _learn(steps, index, examples[learned], seconds)
            learned += 1
        session = sessions[row]
        start = steps.session_from[session]
        end = start + np.searchsorted(steps.row[start : steps.session_from[session + 1]], row + 1)
        if end > start:
            latest = steps.item[max(start, end - _LATEST_STEPS) : end]
            found = _find_neighbours(index, scratch, session, latest, seconds[row])
            _fill(index, scratch, _vote(steps, index, scratch, found, latest), lists[at])
    return learned


@njit(cache=True)
def _learn(steps: _SessionSteps, index: _Index, step: int, seconds: Floats) -> None:
    session, item = steps.session[step], steps.item[step]
    index.session_count[0] += index.length[session] == 0
    index.length[session] = step - steps.session_from[session] + 1
    index.seconds[session] = seconds[steps.row[step]]
    if steps.first[step]:
        index.distinct[session] += 1
        index.sessions_of[index.item_from[item] + index.item_count[item]] = session
        index.item_count[item] += 1


@njit(cache=True)
def _find_neighbours(index: _Index, scratch: _Scratch, session: int, latest: Ints, now: float) -> int:
    """Leaves the candidates in `touched`. 1 / sqrt(|session|) is the same for all, and so left out."""
    similarity, found = scratch.similarity, 0
    for ago in range(len(latest)):
        item = latest[-1 - ago]
        repeated = False
        for later in range(len(latest) - ago, len(latest)):
            repeated |= latest[later] == item
        if repeated:
            continue
        weight = math.exp(-ago / index.settings.recency)
        end = index.item_from[item] + index.item_count[item]
        for other in index.sessions_of[max(index.item_from[item], end - index.settings.sample) : end]:
            if other != session:
                if similarity[other] == 0:
                    scratch.touched[found], scratch.steps_ago[other] = other, ago
                    found += 1
                similarity[other] += weight
    for other in scratch.touched[:found]:
        freshness = math.exp((index.seconds[other] - now) / index.settings.freshness_seconds)
        similarity[other] *= freshness / math.sqrt(index.distinct[other])
    return found


@njit(cache=True)
def _vote(steps: _SessionSteps, index: _Index, scratch: _Scratch, found: int, latest: Ints) -> int:
    """Leaves the items that got votes in `voted`."""
    nearness = np.exp(-np.arange(_LEARNED_STEPS) / index.settings.nearness)
    neighbours, voted = _best(scratch.touched[:found], scratch.similarity, index.settings.neighbours), 0
    for other in neighbours:
        ago = scratch.steps_ago[other]
        weight = scratch.similarity[other] * math.exp(-ago / index.settings.match)
        start = steps.session_from[other]
        items = steps.item[start : start + index.length[other]]
        shared = len(items) - 1
        while items[shared] != latest[-1 - ago]:
            shared -= 1
        for place, item in enumerate(items):
            vote = weight * nearness[abs(place - shared)]
            repeated = False
            for later in range(place + 1, len(items)):
                repeated |= items[later] == item
            if vote > 0 and item != latest[-1] and not repeated and index.listable[item]:
                if scratch.score[item] == 0:
                    scratch.voted[voted] = item
                    voted += 1
                scratch.score[item] += vote
    for other in scratch.touched[:found]:
        scratch.similarity[other] = 0
    return voted


@njit(cache=True)
def _fill(index: _Index, scratch: _Scratch, voted: int, out: Ints) -> None:
    for item in scratch.voted[:voted]:
        scratch.score[item] *= 1 + index.settings.idf * math.log(
            index.session_count[0] / max(1, index.item_count[item])
        )
    best = _best(scratch.voted[:voted], scratch.score, len(out))
    for count, item in enumerate(best):
        place = count
        while place and scratch.score[out[place - 1]] < scratch.score[item]:
            out[place] = out[place - 1]
            place -= 1
        out[place] = item
    for item in scratch.voted[:voted]:
        scratch.score[item] = 0


@njit(cache=True)
def _best(ids: Ints, scores: Floats, count: int) -> Ints:
    """The `count` highest-scoring ids, in no order. Moves them to the front of `ids`, by quickselect."""
    low, high = 0, len(ids) - 1
    while low < count <= high:
        pivot, left, right = scores[ids[(low + high) // 2]], low, high
        while left <= right:
            while scores[ids[left]] > pivot:
                left += 1
            while scores[ids[right]] < pivot:
                right -= 1
            if left <= right:
                ids[left], ids[right] = ids[right], ids[left]
                left, right = left + 1, right - 1
        low, high = (low, right) if count <= right else (left, high)
    return ids[:count]
