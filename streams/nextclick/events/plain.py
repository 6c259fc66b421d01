"""The short cut for events that need no interpreting. The rules themselves are in `fields`."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from nextclick.events import limits
from nextclick.events.contract import Event, EventType
from nextclick.events.fields import NEEDS_ITEM, contract_name, read_facets, read_traits
from nextclick.events.times import EARLIEST, from_epoch
from nextclick.events.values import LARGEST_NUMBER, NO_ID, Invalid

# A message this short is within the limit on an event's size, whatever it holds.
SHORT_MESSAGE = limits.EVENT_BYTES // 8
_MOST_OVERLOOKED = 50

Id = Annotated[str, Meta(max_length=limits.ID_LENGTH)]
Name = Annotated[str, Meta(max_length=limits.NAME_LENGTH)]
_SMALL = Meta(ge=0, lt=LARGEST_NUMBER)


class Plain(Struct, forbid_unknown_fields=True, gc=False):
    visitor_id: Id
    type: Name | None = None
    timestamp: (
        datetime | Annotated[int, Meta(ge=0, le=10**17)] | Annotated[float, Meta(ge=0, le=10**11)] | None
    ) = None
    item_id: Id | None = None
    event_id: Id | None = None
    query: Annotated[str, Meta(max_length=limits.QUERY_LENGTH)] | None = None
    facets: dict[str, str | list[str]] | None = None
    item_ids: Annotated[tuple[Id, ...], Meta(min_length=1, max_length=limits.ITEM_IDS)] | None = None
    user_id: Id | None = None
    url: str | None = None
    referrer: str | None = None
    user_agent: str | None = None
    value: Annotated[float, _SMALL] | None = None
    result_count: Annotated[int, _SMALL] | None = None
    scenario: Name | None = None
    recommendation_id: Id | None = None
    consent: bool | None = None
    traits: dict[str, str] | None = None


class Shapes:
    """Makes a `Plain` of JSON or a mapping, and comes to overlook the fields that a site adds for itself."""

    def __init__(self) -> None:
        self._overlooked: frozenset[str] = frozenset()
        self.type: type[Plain] = Plain
        self.decode = msgspec.json.Decoder(Plain).decode

    def note(self, fields: Mapping[Any, Any]) -> None:
        if len(self._overlooked) >= _MOST_OVERLOOKED:
            return
        added = {
            key
            for key in fields.keys() - contract_name.known - self._overlooked
            if isinstance(key, str) and key.isidentifier() and contract_name(key) not in contract_name.known
        }
        if added:
            self._overlooked |= set(sorted(added)[:_MOST_OVERLOOKED])
            extras = [
                (f"extra{number}", str | int | float | bool | None, msgspec.field(default=None, name=key))
                for number, key in enumerate(self._overlooked)
            ]
            self.type = msgspec.defstruct("Plain", extras, bases=(Plain,))  # type: ignore[assignment]
            self.decode = msgspec.json.Decoder(self.type).decode


def short_cut(types: Mapping[str, EventType]) -> Callable[[Plain], Event | None]:
    """A function that gives the event, or None if the contract's rules might have anything to say."""
    type_of: dict[str | None, Any] = {None: "view", **{name: types[name] for name in types if name.strip()}}

    def event_of(plain: Plain) -> Event | None:
        visitor, item, event_id, when = plain.visitor_id, plain.item_id, plain.event_id, plain.timestamp
        kind = type_of.get(plain.type)
        if (
            kind is None
            or visitor.strip() in NO_ID
            or (kind in NEEDS_ITEM if item is None else item.strip() in NO_ID)
            or (event_id is not None and event_id.strip() in NO_ID)
        ):
            return None
        if isinstance(when, datetime):
            if type(when) is not datetime or not EARLIEST.year < when.year < 9999:
                return None
            if when.tzinfo is not UTC:
                when = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
        elif when is not None:
            when = from_epoch(when)
        # fmt: off
        if (
            plain.query is None and plain.facets is None and plain.item_ids is None and plain.user_id is None
            and plain.url is None and plain.referrer is None and plain.user_agent is None
            and plain.value is None and plain.result_count is None and plain.scenario is None
            and plain.recommendation_id is None and plain.consent is None and plain.traits is None
        ):
            return Event(visitor, kind, when, item, event_id)
        # fmt: on
        return _with_details(plain, kind, when)

    return event_of


def _with_details(plain: Plain, kind: EventType, when: datetime | None) -> Event | None:
    texts = (plain.query, plain.user_id, plain.url, plain.referrer, plain.user_agent, plain.scenario)
    for text in (*texts, plain.recommendation_id, *(plain.item_ids or ())):
        if text is not None and text.strip() in NO_ID:
            return None
    try:
        facets = read_facets(plain.facets) if plain.facets else None
        traits = read_traits(plain.traits) if plain.traits else None
    except Invalid:
        return None
    # fmt: off
    return Event(
        plain.visitor_id, kind, when, plain.item_id, plain.event_id, plain.query, facets, plain.item_ids,
        plain.user_id, plain.url, plain.referrer, plain.user_agent, plain.value, plain.result_count,
        plain.scenario, plain.recommendation_id, plain.consent is not False, traits,
    )
    # fmt: on
