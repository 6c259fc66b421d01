"""The `[engine]` settings."""

from typing import Annotated

from msgspec import Meta, Struct

from nextclick.events.rules import Length


class EngineSettings(Struct, frozen=True, forbid_unknown_fields=True):
    top: Length = 5
    strategy: str = "learned"
    time_zone: str = "UTC"
    max_items: Annotated[int, Meta(ge=1000, le=50_000_000)] = 1_500_000
