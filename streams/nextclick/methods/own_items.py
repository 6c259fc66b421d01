"""Sources whose candidates the visitor or the site supplies: items lately viewed, and a list to re-rank."""

from collections.abc import Sequence

import numpy as np

from nextclick.engine.reasons import BUILT_IN, Reason
from nextclick.engine.sources import Batch, Source
from nextclick.engine.strategies import Strategy
from nextclick_models.base import candidates
from nextclick_models.base.compiled import Array
from nextclick_models.base.steps import RECENT_ITEMS
from nextclick_models.methods import interest, similar


class Recent(Source):
    """The visitor's own items, latest first."""

    name = "recent"
    reasons = (BUILT_IN[candidates.VIEWED], BUILT_IN[candidates.VIEWED_ON_EARLIER_VISIT])
    learns = False

    def run(self, batch: Batch, wanted: Array) -> Array:
        rows, states, places = (
            candidates.empty_rows(len(wanted)),
            batch.states[wanted],
            np.arange(RECENT_ITEMS),
        )
        found = np.zeros((len(states), candidates.SHORTLIST), candidates.CANDIDATE)
        found["item"][:, :RECENT_ITEMS] = np.where(places < states["size"][:, None], states["items"], 0)
        found["score"][:, :RECENT_ITEMS] = 1 / (1 + places)
        found["reason"][:, :RECENT_ITEMS] = places >= states["current"][:, None]
        rows[wanted] = found
        return rows


class Given(Source):
    """The event's `item_ids`, scored by their place: 1 for the first, 1/2 for the eleventh."""

    name = "given"
    reasons = (Reason("given", "Among your results"),)
    learns = False

    def run(self, batch: Batch, wanted: Array) -> Array:
        number = self.model.items.numbers.get
        lists = {
            index: list(filter(None, map(number, dict.fromkeys(event.item_ids))))
            for index, event in enumerate(batch.events)
            if event is not None and event.item_ids and wanted[index]
        }
        rows = np.zeros((len(wanted), max(map(len, lists.values()), default=0) + 1), candidates.CANDIDATE)
        rows["score"] = 10 / (10 + np.arange(rows.shape[1]))
        for index, items in lists.items():
            rows["item"][index, : len(items)] = items
        return rows


def reranked(batch: Batch, wanted: Array, parts: Sequence[Array]) -> Array:
    (given, learned), model = parts, batch.model
    seeds = interest.seed_weights(batch.states)
    similar.rerank(batch.input(wanted), seeds, learned, model.signals.content.facts, given)
    return given


RECENT = Strategy((Recent,), closed=True)
RERANK = Strategy((Given, "learned"), reranked, closed=True, reranks=True)
