"""Lists as Parquet, built by columns: an object for each item would cost more than ranking it."""

from datetime import datetime

import numpy as np
import polars as pl

from nextclick.engine.output import Output
from nextclick.events.contract import Recommendation
from nextclick.hosts.replay.parquet import Columnar, MakeFrame

SCHEMA = Columnar(Recommendation).schema


def lists_frame(output: Output) -> MakeFrame:
    events, items, ends = output.columns()
    seconds = np.fromiter(map(datetime.timestamp, events.pop("timestamp")), np.float64, len(ends))
    # Python's objects are read here; the rest needs no interpreter, and runs on the writer's thread.
    rows = pl.DataFrame(events, {name: SCHEMA[name] for name in events})
    entries = pl.DataFrame(items, {name: pl.Float64 if name == "score" else pl.String for name in items})
    lengths = np.diff(ends, prepend=0)

    def make() -> pl.DataFrame:
        owners = pl.Series("row", np.repeat(np.arange(len(lengths)), lengths)).set_sorted()
        grouped = pl.DataFrame([owners, entries.to_struct("items")]).group_by("row", maintain_order=True)
        lists = pl.concat([pl.Series([[]], dtype=SCHEMA["items"]), grouped.agg("items")["items"]])
        return rows.with_columns(
            timestamp=pl.Series((seconds * 1e6).round().astype(np.int64)).cast(SCHEMA["timestamp"]),
            items=lists.gather(np.cumsum(lengths > 0) * (lengths > 0)),
        ).select(SCHEMA.names())

    return make
