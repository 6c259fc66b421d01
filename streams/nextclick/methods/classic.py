"""Item-to-item similarity, and the strategies that are built on it: the classic hybrid and missions."""

from collections.abc import Sequence

import numpy as np

from nextclick.engine.hybrids import AHEAD, interleaved, ranked
from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, Source, rows_for
from nextclick.engine.strategies import Strategy
from nextclick.methods.cohorts import Cohorts
from nextclick_models import hybrids
from nextclick_models.base.candidates import CANDIDATE, SHORTLIST
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import EARLIER, RECENT_ITEMS, TERMS
from nextclick_models.methods import cohorts, cosine, interest, missions, similar

_CURRENT_GOAL_SHARE = 3.0  # to the other goal's 1


class Cosine(Source):
    """Its rows are pairs, not yet candidates: each seed's similar items, with the seed as their cause."""

    name = "cosine"
    reasons = (Reason("cosine", "Visitors who viewed {} also viewed this", "item"),)
    learns_from_closings = True
    day_types = 1

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._tables = cosine.CosineTables.empty(model.settings.max_items, self.day_types)
        self._rows_an_item = self.day_types * len(cosine.MEASURES)

    def run(self, batch: Batch, wanted: Array) -> Array:
        pairs, shortest = rows_for(wanted, width=cosine.MOST_PAIRS), self.model.settings.shortest_session
        seeds = interest.seed_weights(batch.states[: len(pairs)])
        cosine.run(batch.input(wanted), self._tables, self.day_types, shortest, seeds, pairs)
        return pairs

    def arrays(self, used: Sizes) -> dict[str, Array]:
        count = used.items * self._rows_an_item
        return self._tables.dots.arrays("dots", count) | self._tables.squares.arrays("squares", count)

    def sweep(self, expired: Expired) -> None:
        for table in self._tables:
            table.sweep(expired.items, expired.items.repeat(self._rows_an_item))


class DayCosine(Cosine):
    """The same, with weekdays and weekends kept apart."""

    name = "day_cosine"
    reasons = (Reason("day_cosine", "Visitors who viewed {} also viewed this", "item"),)
    day_types = 2


def _similar(
    batch: Batch,
    wanted: Array,
    seeds: Array,
    pairs: Sequence[Array],
    extra: Array | None = None,
    only_extra: bool = False,
) -> Array:
    """The mean of one or two tables of pairs. With `extra` candidates, that is averaged with content."""
    nothing, facts = np.zeros((len(wanted), 1), CANDIDATE), batch.model.signals.content.facts
    rows, content = np.empty((len(wanted), SHORTLIST), CANDIDATE), 0.0 if extra is None else 0.5
    tables, shares = (*pairs, nothing)[:2], ((1 - content) / len(pairs), content)
    extra = nothing if extra is None else extra
    similar.gather(batch.input(wanted), seeds, tables, *shares, extra, only_extra, facts, rows)
    return rows


def item_to_item(batch: Batch, wanted: Array, parts: Sequence[Array]) -> Array:
    return _similar(batch, wanted, interest.seed_weights(batch.states), parts)


def five_slots(batch: Batch, wanted: Array, parts: Sequence[Array]) -> Array:
    """One item from the last action alone, then similar items and keywords' items as clicks are to searches.

    The campaign's slot is the planner's.
    """
    *pairs, keywords, content, by_cohort = parts
    states, seeds = batch.states, interest.seed_weights(batch.states)
    alike = _similar(batch, wanted, seeds, pairs, content)
    like_last = _similar(batch, wanted, seeds * (interest.PLACES == 0), pairs, content)
    stack = ranked(batch, wanted, [like_last, alike, keywords, content, by_cohort[cohorts.BY_REFERRER]])
    last, by_items, by_keywords, _, by_referrer = stack

    clicked, searched = states["current"] > 0, states["searches"] > 0
    after_search = np.flatnonzero(wanted & searched & (states["since_search"] == 0))
    last[after_search, 0] = _of_latest_search(states[after_search], by_keywords[after_search])
    just_came = wanted & ~clicked & ~searched
    last[just_came, 0] = by_referrer[just_came, 0]
    last["item"][:, 1] = 0

    both = wanted & clicked & searched
    if both.any():
        hybrids.cascade(both, by_items, keywords)
        first = np.ascontiguousarray(by_keywords[:, : hybrids.CASCADED])
        hybrids.cascade(both, by_keywords, _similar(batch, both, seeds, pairs, first, only_extra=True))

    shares = np.zeros((len(wanted), len(stack)), np.float32)
    shares[:, 0], shares[:, 3] = AHEAD**2, 1 / AHEAD  # the catalog's matches serve where counts run out
    shares[:, 1], shares[:, 2] = states["clicks"], states["searches"]
    return interleaved(batch, wanted, stack, shares)


def _of_latest_search(states: Array, rows: Array) -> Array:
    """Each ranked row's best candidate that a keyword of the latest search put up."""
    latest = (states["kinds"] != EARLIER) & (states["term_count"][:, None] > np.arange(TERMS))
    fits = (rows["cause"][:, :, None] == (states["keywords"] * latest)[:, None, :]).any(axis=2)
    fits &= np.logical_and.accumulate(rows["item"] != 0, axis=1)
    best: Array = rows[np.arange(len(rows)), fits.argmax(axis=1)]
    zero(best, ~fits.any(axis=1))
    return best


def split_goals(model: Model, states: Array, wanted: Array, pairs: Array) -> Array:
    goals = np.full((len(states), RECENT_ITEMS), missions.NO_GOAL, np.uint8)
    missions.split(states, wanted, model.signals.content.facts, pairs, goals)
    return goals


def by_mission(batch: Batch, wanted: Array, parts: Sequence[Array]) -> Array:
    """Follows the goal of the latest item, and keeps room for the goal that came before."""
    pairs, content = parts
    goals, seeds = split_goals(batch.model, batch.states, wanted, pairs), interest.recency(batch.states)
    other = np.where(goals == 0, missions.NO_GOAL, goals).min(axis=1, keepdims=True)
    rows = [
        _similar(batch, wanted, seeds * (goals == 0), [pairs], content),
        _similar(batch, wanted, seeds * (goals == other), [pairs], np.zeros((len(wanted), 1), CANDIDATE)),
    ]
    return interleaved(batch, wanted, ranked(batch, wanted, rows), [_CURRENT_GOAL_SHARE, 1.0])


CLASSIC = Strategy((Cosine, DayCosine, "keywords", "content", Cohorts), five_slots)
COSINE, DAY_COSINE = Strategy((Cosine,), item_to_item), Strategy((DayCosine,), item_to_item)
MISSIONS = Strategy((Cosine, "content"), by_mission)
