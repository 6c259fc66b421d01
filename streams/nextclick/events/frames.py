"""Events from what a program holds: a data frame, or dicts."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Reject
from nextclick.events.files.order_rows import OrderRows
from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from nextclick.events.values import Invalid, Unused

Record = Event | Mapping[str, Any]


def records(given: Any) -> Iterable[Record]:
    """The rows of a polars or pandas frame, or a list of a single event. Other collections pass through."""
    if type(given) is list:
        return given
    if isinstance(given, (Event, Mapping)):
        return [given]
    if isinstance(given, (str, bytes)) or not (isinstance(given, Iterable) or hasattr(given, "lazy")):
        raise NextclickError(
            f"Expected events, dicts or a data frame, not {type(given).__name__}. Read a file with read_log."
        )
    if hasattr(given, "lazy"):  # polars, which is slow to import
        return cast(Iterable[Record], given.lazy().collect().iter_rows(named=True))
    if hasattr(given, "itertuples"):
        return _pandas_rows(given)
    return cast(Iterable[Record], given)


def _pandas_rows(frame: Any) -> Iterable[Record]:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
        # A list that came from Parquet is a numpy array.
        yield {name: cell.tolist() if hasattr(cell, "tolist") else cell for name, cell in row.items()}


def as_events(given: Any, settings: InputSettings | None = None) -> list[Event]:
    """In the order given, with the rows of one order joined. Stops at the first row that is not valid.

    >>> as_events([{"visitor_id": 7, "item_id": "tent"}])[0].type
    'view'
    """
    parser, events = Parser(settings), []
    for number, record in enumerate(records(given), 1):
        event = record if isinstance(record, Event) else parser.parse(record, "")
        if not isinstance(event, Reject):
            events.append(event)
        elif event.reason != Unused.REASON:
            raise NextclickError(f"Wrong event in row {number}: {Invalid(event.reason, event.detail)}.")
    parser.require_mappings()
    orders = OrderRows()
    return orders.add(events) + orders.finish()
