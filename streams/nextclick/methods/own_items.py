"""Strategies whose candidates the visitor or the site supplies: recent items, and results to re-rank."""

import numpy as np

from nextclick.engine.reasons import BUILT_IN
from nextclick.engine.sources import Batch, Source
from nextclick.engine.strategies import Strategy
from nextclick_models.base import candidates
from nextclick_models.base.compiled import Array
from nextclick_models.base.steps import RECENT_ITEMS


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


RECENT = Strategy((Recent,), closed=True)
RERANK = Strategy(("learned",), closed=True, reranks=True)
