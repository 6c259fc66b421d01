"""The short cut for events that need no interpreting. The rules themselves are in `fields`."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from nextclick.events import limits
from nextclick.events.contract import Event, EventType
from nextclick.events.times import EARLIEST, from_epoch
from nextclick.events.values import NO_ID

# A message this short is within the limit on an event's size, whatever it holds.
SHORT_MESSAGE = limits.EVENT_BYTES // 8
_NO_ITEM_NEEDED = frozenset({"enter", "search", "request"})

Id = Annotated[str, Meta(max_length=limits.ID_LENGTH)]
Epoch = Annotated[int, Meta(ge=0, le=10**14)] | Annotated[float, Meta(ge=0, le=10**14)]


class Plain(Struct, forbid_unknown_fields=True, gc=False):
    visitor_id: Id
    type: str | None = None
    timestamp: datetime | Epoch | None = None
    item_id: Id | None = None
    event_id: Id | None = None
    query: Annotated[str, Meta(max_length=limits.QUERY_LENGTH)] | None = None
    user_id: Id | None = None
    url: str | None = None
    referrer: str | None = None
    user_agent: str | None = None


decode_plain = msgspec.json.Decoder(Plain).decode


def short_cut(types: Mapping[str, EventType]) -> Callable[[Plain], Event | None]:
    """A function that gives the event, or None if the contract's rules might have anything to say."""
    type_of: dict[str | None, Any] = {None: "view", **{name: types[name] for name in types if name.strip()}}

    def event_of(plain: Plain) -> Event | None:
        visitor, item, event_id, when = plain.visitor_id, plain.item_id, plain.event_id, plain.timestamp
        kind = type_of.get(plain.type)
        if (
            kind is None
            or visitor.strip() in NO_ID
            or (kind not in _NO_ITEM_NEEDED if item is None else item.strip() in NO_ID)
            or (event_id is not None and event_id.strip() in NO_ID)
        ):
            return None
        if isinstance(when, datetime):
            if when.tzinfo is not UTC:
                if not EARLIEST.year < when.year < 9999:
                    return None
                when = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
            elif when < EARLIEST:
                return None
        elif when is not None:
            when = from_epoch(when)
        query, user, url, referrer, agent = (
            plain.query,
            plain.user_id,
            plain.url,
            plain.referrer,
            plain.user_agent,
        )
        if query is user is url is referrer is agent is None:
            return Event(visitor, kind, when, item, event_id)
        for given in (query, user, url, referrer, agent):
            if given is not None and given.strip() in NO_ID:
                return None
        return Event(visitor, kind, when, item, event_id, query, None, None, user, url, referrer, agent)

    return event_of
