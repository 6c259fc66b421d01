"""The items that were published last."""

from nextclick.catalog.index import attribute_code
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, Source, rows_for
from nextclick.engine.strategies import Strategy
from nextclick_models import eligible
from nextclick_models.base.compiled import Array


class Latest(Source):
    name = "latest"
    reasons = (Reason("latest", "Among the latest"),)
    learns = False

    def run(self, batch: Batch, wanted: Array) -> Array:
        rows = rows_for(wanted, width=int(batch.specs.rows["top"].max()) + 1)
        stats = self.model.signals.popularity.stats
        eligible.latest(batch.states, batch.specs, wanted, stats, attribute_code("published_at"), rows)
        return rows


LATEST = Strategy((Latest,))
