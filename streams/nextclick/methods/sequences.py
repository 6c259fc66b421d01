"""Sources that learn the order of things: paths through items, and paths through searches."""

import numpy as np

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, rows_for
from nextclick.engine.strategies import Strategy, one_table
from nextclick.methods.session_source import SessionSource
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.methods import paths, searches


class Paths(SessionSource):
    name = "paths"
    reasons = (
        Reason("paths", "Visitors went on to this from {}", "item"),
        Reason("paths", "Other visits began here"),
    )
    record = paths.WALK

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._paths = paths.PathTrees.empty()

    def run(self, batch: Batch, wanted: Array) -> Array:
        found = rows_for(wanted, len(paths.OUTPUTS))
        paths.run(batch.input(wanted), self._paths, self.records, found)
        return found

    def arrays(self, used: Sizes) -> dict[str, Array]:
        nodes, stays, mixture, sessions = self._paths
        others = {"keys": nodes.keys, "stays": stays, "mixture": mixture, "session_count": sessions}
        return nodes.rows.arrays("nodes") | others | {"sessions": self.used_records}

    def sweep(self, expired: Expired) -> None:
        nodes, walks = self._paths.nodes, self.used_records
        dead_nodes = np.asarray(expired.items[nodes.keys[:, 1:]].any(axis=1))
        nodes.rows.sweep(expired.items, dead_nodes)
        zero(nodes.keys, dead_nodes)
        zero(walks, expired.items[walks["last"]].any(axis=1))


class NextSearch(SessionSource):
    name = "next_search"
    reasons = (Reason("next_search", "Try searching for {}", "keyword"),)
    record = searches.TRIED

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._tables = searches.SearchPaths.empty()

    def run(self, batch: Batch, wanted: Array) -> Array:
        found = rows_for(wanted)
        searches.run(batch.input(wanted), self._tables, self.records, found)
        return found

    def arrays(self, used: Sizes) -> dict[str, Array]:
        then, chosen = self._tables
        counts = then.arrays("then", used.keywords) | chosen.arrays("chosen", used.keywords)
        return counts | {"sessions": self.used_records}

    def sweep(self, expired: Expired) -> None:
        self._tables.then.sweep(expired.keywords, expired.keywords)
        self._tables.chosen.sweep(expired.items, expired.keywords)
        for held in self.used_records["keywords"], self.used_records["latest"]:
            zero(held, expired.keywords[held])


MARKOV, BEST_PATH, TOP_PATHS = (one_table(Paths, output) for output in paths.OUTPUTS)
NEXT_SEARCH = Strategy((NextSearch,), closed=True)
