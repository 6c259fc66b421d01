"""Sources whose candidates the visitor or the site supplies: items lately viewed, and a list to re-rank."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nextclick.engine.methods.base import Source
from nextclick.engine.reasons import BUILT_IN, Reason
from nextclick_models import candidates
from nextclick_models.compiled import Array
from nextclick_models.methods import interest, similar
from nextclick_models.visits import TRAIL

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch


class Recent(Source):
    """The visitor's own items, latest first."""

    reasons = (BUILT_IN[candidates.VIEWED], BUILT_IN[candidates.VIEWED_ON_EARLIER_VISIT])
    learns = False

    def run(self, batch: "Batch", wanted: Array) -> Array:
        rows, visits, places = candidates.empty_rows(len(wanted)), batch.visits[wanted], np.arange(TRAIL)
        found = np.zeros((len(visits), candidates.SHORTLIST), candidates.CANDIDATE)
        found["item"][:, :TRAIL] = np.where(places < visits["size"][:, None], visits["items"], 0)
        found["score"][:, :TRAIL] = 1 / (1 + places)
        found["reason"][:, :TRAIL] = places >= visits["current"][:, None]
        rows[wanted] = found
        return rows


class Given(Source):
    """The event's `item_ids`, scored by their place: 1 for the first, 1/2 for the eleventh."""

    reasons = (Reason("given", "Among your results"),)
    learns = False

    def run(self, batch: "Batch", wanted: Array) -> Array:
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


def reranked(batch: "Batch", wanted: Array, parts: Sequence[Array]) -> Array:
    (given, learned), core = parts, batch.model.core
    seeds = interest.seed_weights(batch.visits)
    similar.rerank(batch.visits, wanted, seeds, learned, core.content.facts, core.board, given)
    return given
