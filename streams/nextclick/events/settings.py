"""The `[input]` settings."""

from msgspec import Struct

from nextclick.events.contract import EventType


class InputSettings(Struct, frozen=True, forbid_unknown_fields=True):
    types: dict[str, EventType] = {}
    fields: dict[str, str] = {}
    day_first: bool | None = None
    encoding: str | None = None
