"""Matrix factorisation: neighbours for items that have few clicks."""

from typing import TYPE_CHECKING

import numpy as np

from nextclick.engine.methods.base import Source, arrays_of, rows_for, zero
from nextclick.engine.reasons import Reason
from nextclick_models import rows
from nextclick_models.compiled import Array
from nextclick_models.methods import factors

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch
    from nextclick.engine.model import Model


class Factors(Source):
    reasons = (Reason("factors", "Related to {}", "item"),)

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self._factors = factors.Factors.empty(model.settings.max_items)

    def run(self, batch: "Batch", wanted: Array) -> Array:
        found, scratch = (
            rows_for(wanted),
            (np.empty(factors.SIZE, np.float32), np.empty(factors.SIZE, np.intp)),
        )
        factors.run(self._factors, *scratch, batch.visits, batch.asks, wanted, self.model.core.board, found)
        return found

    def arrays(self) -> dict[str, Array]:
        items, shelves, lately, draws = self._factors
        return arrays_of(shelves=shelves) | {
            "items": items[: self.model.items.end],
            "lately": lately,
            "draws": draws,
        }

    def drop_items(self, dead: Array) -> None:
        items, shelves, lately, _ = self._factors
        zero(items, np.flatnonzero(dead))
        zero(lately, dead[lately])
        rows.drop_items(shelves, len(shelves.heads), dead)
