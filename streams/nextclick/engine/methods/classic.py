"""Item-to-item similarity, and the strategies that are built on it: the classic hybrid and missions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nextclick.engine.methods.base import Source, arrays_of, drop_from, rows_for, zero
from nextclick.engine.methods.hybrids import AHEAD, interleaved, ranked
from nextclick.engine.reasons import Reason
from nextclick_models.candidates import CANDIDATE, SHORTLIST
from nextclick_models.compiled import Array
from nextclick_models.methods import cohorts, cosine, hybrids, interest, missions, similar
from nextclick_models.visits import EARLIER, TERMS, TRAIL

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch
    from nextclick.engine.model import Model

_CURRENT_GOAL_SHARE = 3.0  # to the other goal's 1


class Cosine(Source):
    """Its rows are pairs, not yet candidates: each seed's similar items, with the seed as their cause."""

    reasons: tuple[Reason, ...] = (Reason("cosine", "Visitors who viewed {} also viewed this", "item"),)
    learns_from_closings = True
    day_types = 1

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self._tables = cosine.Cosine.empty(model.settings.max_items, self.day_types)
        self._rows_an_item = self.day_types * len(cosine.MEASURES)

    def run(self, batch: "Batch", wanted: Array) -> Array:
        pairs, shortest = rows_for(wanted, width=cosine.MOST_PAIRS), self.model.settings.shortest_session
        seeds, marks = interest.seed_weights(batch.visits[: len(pairs)]), self.model.core.board.places
        cosine.run(self._tables, self.day_types, shortest, batch.visits, wanted, seeds, marks, pairs)
        return pairs

    def arrays(self) -> dict[str, Array]:
        return arrays_of(self.model.items.end * self._rows_an_item, **self._tables._asdict())

    def drop_items(self, dead: Array) -> None:
        for table in self._tables:
            drop_from(table, dead.repeat(self._rows_an_item), dead)


class DayCosine(Cosine):
    """The same, with weekdays and weekends kept apart."""

    reasons = (Reason("day_cosine", "Visitors who viewed {} also viewed this", "item"),)
    day_types = 2


def _similar(
    batch: "Batch",
    wanted: Array,
    seeds: Array,
    pairs: Sequence[Array],
    extra: Array | None = None,
    only_extra: bool = False,
) -> Array:
    """The mean of one or two tables of pairs. With `extra` candidates, that is averaged with content."""
    core, nothing = batch.model.core, np.zeros((len(wanted), 1), CANDIDATE)
    rows, content = np.empty((len(wanted), SHORTLIST), CANDIDATE), 0.0 if extra is None else 0.5
    similar.gather(
        batch.visits,
        batch.asks,
        wanted,
        seeds,
        (pairs[0], pairs[1] if len(pairs) > 1 else nothing),
        (1 - content) / len(pairs),
        content,
        nothing if extra is None else extra,
        only_extra,
        core.content.facts,
        core.board,
        rows,
    )
    return rows


def item_to_item(batch: "Batch", wanted: Array, parts: Sequence[Array]) -> Array:
    return _similar(batch, wanted, interest.seed_weights(batch.visits), parts)


def five_slots(batch: "Batch", wanted: Array, parts: Sequence[Array]) -> Array:
    """One item from the last action alone, then similar items and keywords' items as clicks are to searches.

    The campaign's slot is the planner's.
    """
    *pairs, keywords, content, by_cohort = parts
    visits, seeds = batch.visits, interest.seed_weights(batch.visits)
    alike = _similar(batch, wanted, seeds, pairs, content)
    like_last = _similar(batch, wanted, seeds * (interest.PLACES == 0), pairs, content)
    stack = ranked(batch, wanted, [like_last, alike, keywords, content, by_cohort[cohorts.BY_REFERRER]])
    last, by_items, by_keywords, _, by_referrer = stack

    clicked, searched = visits["current"] > 0, visits["searches"] > 0
    after_search = np.flatnonzero(wanted & searched & (visits["since_search"] == 0))
    last[after_search, 0] = _of_latest_search(visits[after_search], by_keywords[after_search])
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
    shares[:, 1], shares[:, 2] = visits["clicks"], visits["searches"]
    return interleaved(batch, wanted, stack, shares)


def _of_latest_search(visits: Array, rows: Array) -> Array:
    """Each ranked row's best candidate that a keyword of the latest search put up."""
    latest = (visits["kinds"] != EARLIER) & (visits["term_count"][:, None] > np.arange(TERMS))
    fits = (rows["cause"][:, :, None] == (visits["keywords"] * latest)[:, None, :]).any(axis=2)
    fits &= np.logical_and.accumulate(rows["item"] != 0, axis=1)
    best: Array = rows[np.arange(len(rows)), fits.argmax(axis=1)]
    zero(best, ~fits.any(axis=1))
    return best


def split_goals(model: "Model", visits: Array, wanted: Array, pairs: Array) -> Array:
    goals = np.full((len(visits), TRAIL), missions.NO_GOAL, np.uint8)
    missions.split(visits, wanted, model.core.content.facts, pairs, goals)
    return goals


def by_mission(batch: "Batch", wanted: Array, parts: Sequence[Array]) -> Array:
    """Follows the goal of the latest item, and keeps room for the goal that came before."""
    pairs, content = parts
    goals, seeds = split_goals(batch.model, batch.visits, wanted, pairs), interest.recency(batch.visits)
    other = np.where(goals == 0, missions.NO_GOAL, goals).min(axis=1, keepdims=True)
    rows = [
        _similar(batch, wanted, seeds * (goals == 0), [pairs], content),
        _similar(batch, wanted, seeds * (goals == other), [pairs], np.zeros((len(wanted), 1), CANDIDATE)),
    ]
    return interleaved(batch, wanted, ranked(batch, wanted, rows), [_CURRENT_GOAL_SHARE, 1.0])
