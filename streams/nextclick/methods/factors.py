"""Matrix factorisation: neighbours for items that have few clicks."""

import numpy as np

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, Source, rows_for
from nextclick.engine.strategies import Strategy
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.methods import factors


class Factors(Source):
    name = "factors"
    reasons = (Reason("factors", "Related to {}", "item"),)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._factors = factors.FactorTables.empty(model.settings.max_items)

    def run(self, batch: Batch, wanted: Array) -> Array:
        found = rows_for(wanted)
        query, axes = np.empty(factors.SIZE, np.float32), np.empty(factors.SIZE, np.intp)
        factors.run(batch.input(wanted), self._factors, query, axes, found)
        return found

    def arrays(self, used: Sizes) -> dict[str, Array]:
        items, posting_lists, lately, draws = self._factors
        return posting_lists.arrays("posting_lists") | {
            "items": items[: used.items],
            "lately": lately,
            "draws": draws,
        }

    def sweep(self, expired: Expired) -> None:
        items, posting_lists, lately, _ = self._factors
        zero(items, np.flatnonzero(expired.items))
        zero(lately, expired.items[lately])
        posting_lists.sweep(expired.items)


FACTORS = Strategy((Factors,))
