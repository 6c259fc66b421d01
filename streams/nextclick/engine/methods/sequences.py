"""Sources that learn the order of things: paths through items, and paths through searches."""

from typing import TYPE_CHECKING

import numpy as np

from nextclick.engine.methods.base import SessionSource, arrays_of, drop_from, rows_for, zero
from nextclick.engine.reasons import Reason
from nextclick_models import rows
from nextclick_models.compiled import Array
from nextclick_models.methods import paths, searches

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch
    from nextclick.engine.model import Model


class Paths(SessionSource):
    reasons = (
        Reason("paths", "Visitors went on to this from {}", "item"),
        Reason("paths", "Other visits began here"),
    )
    record = paths.WALK

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self._paths = paths.Paths.empty()

    def run(self, batch: "Batch", wanted: Array) -> Array:
        found = rows_for(wanted, len(paths.OUTPUTS))
        paths.run(self._paths, self.records, batch.visits, batch.asks, wanted, self.model.core.board, found)
        return found

    def arrays(self) -> dict[str, Array]:
        nodes, stays, mixture, sessions = self._paths
        others = {"keys": nodes.keys, "stays": stays, "mixture": mixture, "sessions": sessions}
        return arrays_of(nodes=nodes.rows) | others | {"walks": self.used_records}

    def drop_items(self, dead: Array) -> None:
        nodes, walks = self._paths.nodes, self.used_records
        dead_nodes = np.asarray(dead[nodes.keys[:, 1:]].any(axis=1))
        drop_from(nodes.rows, dead_nodes, dead)
        zero(nodes.keys, dead_nodes)
        zero(walks, dead[walks["last"]].any(axis=1))


class NextSearch(SessionSource):
    reasons = (Reason("next_search", "Try searching for {}", "keyword"),)
    record = searches.TRIED

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self._tables = searches.Searches.empty()

    def run(self, batch: "Batch", wanted: Array) -> Array:
        found, board = rows_for(wanted), self.model.core.board
        searches.run(self._tables, self.records, batch.visits, batch.asks, wanted, board, found)
        return found

    def arrays(self) -> dict[str, Array]:
        return arrays_of(self.model.keywords.end, **self._tables._asdict()) | {"tried": self.used_records}

    def drop_items(self, dead: Array) -> None:
        rows.drop_items(self._tables.chosen, self.model.keywords.end, dead)

    def drop_keywords(self, dead: Array) -> None:
        drop_from(self._tables.then, dead, dead)
        zero(self._tables.chosen.heads, np.flatnonzero(dead))
        for held in self.used_records["keywords"], self.used_records["latest"]:
            zero(held, dead[held])
