"""The `[engine]` settings."""

from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta, Struct

from nextclick.errors import NextclickError
from nextclick.events.rules import LONGEST_LIST, Length


class EngineSettings(Struct, frozen=True, forbid_unknown_fields=True):
    top: Length = 5
    strategy: str = "learned"
    time_zone: str = "UTC"
    max_items: Annotated[int, Meta(ge=1000, le=50_000_000)] = 1_500_000
    shortest_session: Annotated[int, Meta(ge=2, le=32)] = 2
    also_run: tuple[str, ...] = ()
    sources: dict[str, str] = {}

    def __post_init__(self) -> None:
        if not 1 <= self.top <= LONGEST_LIST:
            raise NextclickError(f"A list holds 1 to {LONGEST_LIST} items, not {self.top}. Change `top`.")
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise NextclickError(
                f"engine.time_zone {self.time_zone!r} is unknown. Use a name like Europe/Rome."
            ) from None
