"""Lists as Parquet, built by columns: an object for each item would cost more than ranking it."""

from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from nextclick.engine.chunk import Chunk
from nextclick.engine.output import Output
from nextclick.events.contract import Recommendation
from nextclick.hosts.replay.parquet import Columnar, MakeFrame

SCHEMA = Columnar(Recommendation).schema


def lists_frame(output: Output) -> MakeFrame:
    events, items, lengths = _columns(output)
    seconds = np.fromiter(map(datetime.timestamp, events.pop("timestamp")), np.float64, len(lengths))
    # Python's objects are read here; the rest needs no interpreter, and runs on the writer's thread.
    rows = pl.DataFrame(events, {name: SCHEMA[name] for name in events})
    entries = pl.DataFrame(items, {name: pl.Float64 if name == "score" else pl.String for name in items})

    def make() -> pl.DataFrame:
        owners = pl.Series("row", np.repeat(np.arange(len(lengths)), lengths)).set_sorted()
        grouped = pl.DataFrame([owners, entries.to_struct("items")]).group_by("row", maintain_order=True)
        lists = pl.concat([pl.Series([[]], dtype=SCHEMA["items"]), grouped.agg("items")["items"]])
        return rows.with_columns(
            timestamp=pl.Series((seconds * 1e6).round().astype(np.int64)).cast(SCHEMA["timestamp"]),
            items=lists.gather(np.cumsum(lengths > 0) * (lengths > 0)),
        ).select(SCHEMA.names())

    return make


def _columns(output: Output) -> tuple[dict[str, list[Any]], dict[str, Any], Any]:
    """The recommendations' fields, their items' fields, and each list's length."""
    chunks, answered, session_ids = output.chunks, output.answered, output.session_ids
    list_ids, event_ids = (
        list(chain.from_iterable(each)) for each in zip(*map(Chunk.ids, chunks), strict=True)
    )
    specs, parts = (
        [plan.spec for chunk in chunks for plan in chunk.plans if plan],
        [c.entries for c in chunks],
    )
    events: dict[str, list[Any]] = {
        "recommendation_id": list_ids,
        "event_id": event_ids,
        "visitor_id": [event.visitor_id for event in answered],
        "session_id": session_ids,
        "timestamp": [event.timestamp for event in answered],
        **{
            name: list(map(attrgetter(name), specs))
            for name in ("scenario", "experiment", "variant", "notice")
        },
    }
    items = {
        "item_id": list(chain.from_iterable(part.item_ids for part in parts)),
        "score": np.concatenate([part.scores() for part in parts]),
        "source": list(chain.from_iterable(part.sources() for part in parts)),
        "reason": list(chain.from_iterable(part.reasons() for part in parts)),
        "rule_id": list(chain.from_iterable(part.rule_ids for part in parts)),
    }
    return events, items, np.concatenate([np.diff(part.listed.ends, prepend=0) for part in parts])
