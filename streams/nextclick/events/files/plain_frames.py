"""The short cut for Parquet: rows that plainly need nothing become events a column at a time."""

from datetime import UTC, datetime
from itertools import repeat
from typing import Any, get_args

import msgspec
import polars as pl

from nextclick.events import limits
from nextclick.events.contract import Event, EventType
from nextclick.events.values import NO_ID

_IDS = ("visitor_id", "item_id", "event_id")
_REQUIRED = {"visitor_id", "timestamp", "item_id"}
# A float holds the microseconds of any time before this one.
_LATEST = datetime(2100, 1, 1, tzinfo=UTC)


def plain_events(frame: pl.DataFrame) -> list[Event] | None:
    """None if the contract's rules might have anything to say of any row."""
    schema = dict(frame.schema)
    time = schema.pop("timestamp", None)
    if not (
        _REQUIRED <= {*frame.columns} <= {*_IDS, "timestamp", "type"}
        and all(kind == pl.String for kind in schema.values())
        and isinstance(time, pl.Datetime)
        and time.time_unit != "ns"
        and not any(column.null_count() for column in frame)
    ):
        return None
    seconds = frame["timestamp"].dt.epoch("us").to_numpy() / 1e6
    ids = pl.col(name for name in _IDS if name in schema)
    checks = [(ids.str.len_bytes() <= limits.ID_LENGTH) & ~ids.is_in(NO_ID) & ~ids.str.contains("[^!-~]")]
    if "type" in schema:
        checks.append(pl.col("type").is_in(get_args(EventType)))
    in_range = 0 <= seconds.min() <= seconds.max() < _LATEST.timestamp()
    if not (in_range and frame.select(pl.all_horizontal(checks).all()).item()):
        return None

    def column(name: str, default: object = None) -> Any:
        return frame[name].to_list() if name in schema else repeat(default)

    times = msgspec.convert(seconds.tolist(), list[datetime], strict=False)
    return list(
        map(Event, column("visitor_id"), column("type", "view"), times, column("item_id"), column("event_id"))
    )
