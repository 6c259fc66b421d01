"""The fast path, for events that need no interpreting. What it does not take is left to `fields`."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, cast

import msgspec

from nextclick.events import limits
from nextclick.events.contract import Event
from nextclick.events.fields import FIELDS, LINE_NAMES, NEEDS_ITEM, TYPE_NAMES, contract_name
from nextclick.events.orders import WITH_LINES, complete_order
from nextclick.events.times import EARLIEST, from_epoch
from nextclick.events.values import NO_ID, Invalid

# A message this short is within the limit on an event's size, whatever it holds.
SHORT_MESSAGE = limits.EVENT_BYTES // 8
_MOST_IGNORED = 50
_SCALAR = str | int | float | bool | None
_FIRST_YEAR = EARLIEST.year + 1  # so that no time zone moves a time out of range
_BUILDER = """
def build(typed, visitor, kind, when, item, event_id):
    if {no_details}:
        return Event(visitor, kind, when, item, event_id)
    if not ({placeholder}):
        return Event(visitor, kind, when, item, event_id, {details})
"""


class TypedDecoder:
    """Decodes JSON to a struct of the fields' strict types. It learns to ignore a site's own fields."""

    def __init__(self) -> None:
        self._ignore(set())

    def note(self, fields: Mapping[Any, Any]) -> None:
        if len(self._ignored) >= _MOST_IGNORED:
            return
        added = {
            key
            for key in fields.keys() - contract_name.known - self._ignored
            if isinstance(key, str) and key.isidentifier() and contract_name(key) not in contract_name.known
        }
        if added:
            self._ignore(self._ignored.union(sorted(added)[:_MOST_IGNORED]))

    def _ignore(self, keys: set[str]) -> None:
        visitor, *others = FIELDS
        fields: list[Any] = [(visitor.name, visitor.strict_type)]
        fields += [(field.name, field.strict_type | None, None) for field in others]
        fields += [(name, _SCALAR, None) for name in (*LINE_NAMES, *TYPE_NAMES)]
        fields += [
            (f"extra{number}", _SCALAR, msgspec.field(default=None, name=key))
            for number, key in enumerate(keys)
        ]
        self._ignored = keys
        self.type = msgspec.defstruct("TypedEvent", fields, forbid_unknown_fields=True, gc=False)
        self.decode = msgspec.json.Decoder(self.type).decode


def _builder() -> Callable[..., Event | None]:
    """Generated, as `dataclasses` does it: a loop over the fields makes parsing a sixth slower."""
    details = FIELDS[5:]  # most events have only the first five fields
    texts = [f"typed.{field.name}" for field in details if field.kind in ("id", "text")]
    source = _BUILDER.format(
        no_details=" and ".join(f"typed.{field.name} is None" for field in details),
        placeholder=" or ".join(f"{text} is not None and {text}.strip() in NO_ID" for text in texts),
        details=", ".join(
            f"{field.default} if typed.{field.name} is None else finish_{field.name}(typed.{field.name})"
            if field.finish
            else f"typed.{field.name}"
            for field in details
        ),
    )
    scope: dict[str, Any] = {f"finish_{field.name}": field.finish for field in details}
    scope |= {"Event": Event, "NO_ID": NO_ID}
    exec(source, scope)
    return cast(Callable[..., Event | None], scope["build"])


_build = _builder()
_line, _NO_LINE = attrgetter(*LINE_NAMES), (None,) * len(LINE_NAMES)
_hints, _NO_HINTS = attrgetter("order_id", *TYPE_NAMES), (None,) * (1 + len(TYPE_NAMES))


def fast_path(types: Mapping[str, str]) -> Callable[[Any], Event | None]:
    """A function from a `TypedDecoder`'s struct to its event, or to None if `Contract` must read it."""
    type_of: dict[str | None, Any] = {None: "view"}
    type_of |= {name: kind for name, kind in types.items() if name.strip() and kind != "ignore"}

    def event_of(typed: Any) -> Event | None:
        visitor, item, event_id, when = typed.visitor_id, typed.item_id, typed.event_id, typed.timestamp
        kind = type_of.get(typed.type)
        if (
            kind is None
            or visitor.strip() in NO_ID
            or (kind in NEEDS_ITEM if item is None else item.strip() in NO_ID)
            or (event_id is not None and event_id.strip() in NO_ID)
            or (kind in WITH_LINES and _line(typed) != _NO_LINE)
            or (typed.type is None and _hints(typed) != _NO_HINTS)
        ):
            return None
        if type(when) is datetime:
            if not _FIRST_YEAR <= when.year < 9999:
                return None
            if when.tzinfo is not UTC:
                when = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
        elif when is not None:
            if type(when) not in (int, float):  # a subclass of datetime could not be encoded
                return None
            when = from_epoch(when)
        try:
            event = _build(typed, visitor, kind, when, item, event_id)
            if typed.lines and event is not None:
                complete_order(event)
                if kind in NEEDS_ITEM and not (event.item_id or event.item_ids):
                    return None
        except Invalid:
            return None
        return event

    return event_of
