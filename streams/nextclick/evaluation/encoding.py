"""A log encoded as a few numbers for each event, which is all that scoring lists needs."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextclick.errors import NextclickError
from nextclick.events.contract import FUNNEL, Event

Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NO_ITEM = -1
SCORED_FROM = 0.8
_SESSION_GAP_MS = 30 * 60 * 1000


@dataclass(frozen=True)
class EncodedLog:
    """`events` has `row`, `session`, `item` (or null), `depth` in the funnel (or 0), `search`, local `time`,
    and `weekend` by the session's start. `clicks` has a row for each item of each funnel event.
    """

    events: pl.DataFrame
    clicks: pl.DataFrame
    item_codes: dict[str, int]

    def __len__(self) -> int:
        return self.events.height

    @property
    def first_scored(self) -> int:
        return int(len(self) * SCORED_FROM)

    def column(self, name: str) -> Ints:
        return self.events[name].fill_null(NO_ITEM).cast(pl.Int32).to_numpy(writable=True)


def encode_log(
    events: Iterable[Event], catalog_ids: Iterable[str] = (), time_zone: str = "UTC"
) -> EncodedLog:
    codes = {item_id: code for code, item_id in enumerate(dict.fromkeys(catalog_ids))}
    visitor_codes: dict[str, int] = {}
    visitors, items, depths, times = array("i"), array("i"), array("b"), array("d")
    listed_rows, listed_items = array("i"), array("i")
    depth_of = {**FUNNEL, "search": -1}.get
    for row, event in enumerate(events):
        if event.timestamp is None:
            raise NextclickError(f"Event {row + 1} has no timestamp. An evaluation needs one on each event.")
        times.append(event.timestamp.timestamp())
        visitors.append(visitor_codes.setdefault(event.visitor_id, len(visitor_codes)))
        items.append(NO_ITEM if event.item_id is None else codes.setdefault(event.item_id, len(codes)))
        depths.append(depth_of(event.type, 0))
        if event.item_ids and event.type in FUNNEL:
            for item_id in dict.fromkeys(event.item_ids):
                if item_id != event.item_id:
                    listed_rows.append(row)
                    listed_items.append(codes.setdefault(item_id, len(codes)))
    if not times:
        raise NextclickError("There are no events to evaluate. Check the log.")

    micros = np.rint(np.asarray(times) * 1e6).astype(np.int64)
    if (np.diff(micros) < 0).any():
        raise NextclickError("The events are not in order of time. Sort them by timestamp.")
    time = pl.Series(micros).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(time_zone)
    sessions, first_rows = _sessions(np.asarray(visitors), micros)
    frame = pl.DataFrame(
        {
            "row": np.arange(len(times), dtype=np.int32),
            "session": sessions,
            "item": pl.Series(np.asarray(items)).replace(NO_ITEM, None),
            "depth": np.maximum(np.asarray(depths), 0),
            "search": np.asarray(depths) < 0,
            "time": time,
            "weekend": (time.gather(first_rows).dt.weekday() > 5).gather(sessions),
        }
    )
    listed = frame[np.asarray(listed_rows)].with_columns(item=np.asarray(listed_items))
    clicks = pl.concat([frame.filter(pl.col("depth") > 0, pl.col("item").is_not_null()), listed])
    return EncodedLog(frame, clicks.select("row", "session", "item", "depth"), codes)


def _sessions(visitors: Ints, micros: NDArray[np.int64]) -> tuple[Ints, NDArray[np.intp]]:
    """Each row's session, numbered in order of their starts, and each session's first row."""
    order = np.argsort(visitors, kind="stable")
    starts = np.ones(len(order), dtype=bool)
    starts[1:] = (np.diff(visitors[order]) != 0) | (np.diff(micros[order]) // 1000 > _SESSION_GAP_MS)
    first_rows, numbers = np.unique(order[starts], return_inverse=True)
    sessions = np.empty(len(order), dtype=np.int32)
    sessions[order] = numbers[np.cumsum(starts) - 1]
    return sessions, first_rows
