"""How the feed last fared. All servers share it, as one of the backend's documents."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

DOCUMENT = "feed/status"


class FeedLoad(Struct):
    """The latest feed that was taken."""

    at: datetime
    items: int
    changed: Annotated[int, Meta(description="Rows that were new or different, and so were written.")]
    withdrawn: int
    summary: Annotated[str, Meta(description="Which columns were used.")]
    digest: str
    lacks_line_end: bool


class FeedStatus(Struct):
    """The latest attempt to read a whole feed."""

    source: str
    checked_at: datetime
    problem: Annotated[str | None, Meta(description="Why it failed, if it did.")] = None
    loaded: FeedLoad | None = None

    def as_document(self) -> str:
        return msgspec.json.encode(self).decode()

    def describe(self) -> str:
        last = self.loaded
        if self.problem:
            kept = f" The catalog has the feed of {_time(last.at)}." if last else ""
            return f"The feed was not taken at {_time(self.checked_at)}. {self.problem}{kept}"
        if last is None:
            return f"{self.source} was checked at {_time(self.checked_at)}."
        return (
            f"{self.source} has {last.items:,} items, as checked at {_time(self.checked_at)}. "
            f"At {_time(last.at)}, {last.changed:,} were written and {last.withdrawn:,} withdrawn."
        )


def feed_status(documents: Mapping[str, str]) -> FeedStatus | None:
    """None if no feed was ever given."""
    try:
        return msgspec.json.decode(documents.get(DOCUMENT, "null"), type=FeedStatus | None)
    except msgspec.DecodeError:  # the next feed replaces it
        return None


def _time(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC"
