"""The stored form of effects. It holds ids and never numbers, which differ from one engine to the next."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from nextclick.engine.sessions.clock import FAR_FUTURE, Clock
from nextclick.engine.sessions.followed_session import FollowedSession
from nextclick.events.contract import Event
from nextclick_models.base import steps

# The part of a step that is the same in every engine. Of its flags, a follower takes only these.
ROW = np.dtype([("time", "<f8"), ("flags", "<u4"), ("level", "u1"), ("event_lines", "<u2")])
ROW_FIELDS = list(ROW.names or ())
ROW_FLAGS = (
    steps.TEACHES
    | steps.DISMISS
    | steps.SEEN_BEFORE
    | steps.PASSING
    | steps.WEEKEND
    | steps.CLOSES
    | steps.TRAINS
    | steps.JOINS_USER
)
_FAR_PAST = -1e11  # before the year 1

_Place = Annotated[int, Meta(ge=0)]  # of a step among the rows
_Time = Annotated[float, Meta(ge=_FAR_PAST, le=FAR_FUTURE)]
# A keyword, its code, weight and kind, and whether the visitor brought it in.
Term = tuple[
    tuple[str, str],
    Annotated[int, Meta(ge=0, lt=1 << 32)],
    Annotated[float, Meta(ge=0, le=1)],
    Annotated[int, Meta(ge=0, le=steps.STEM)],
    bool,
]


class _Effect(Struct, array_like=True, gc=False):
    """A change to what sessions share. The tags are stored."""


class Opened(_Effect, tag=1):
    sender: str | None
    time: _Time


class Keyed(_Effect, tag=2):
    """A run of events that taught, and had no sender. The time is that of the first."""

    time: _Time
    count: Annotated[int, Meta(ge=1, lt=1 << 32)]


class Judged(_Effect, tag=3):
    sender: str
    level: int
    item_ids: tuple[str, ...]
    time: _Time


class OrderConfirmed(_Effect, tag=4):
    pass


class Witnessed(_Effect, tag=5):
    name: str
    witness: str
    needed: int


class Swept(_Effect, tag=6):
    at: _Place
    time: _Time


class StoodIn(_Effect, tag=7):
    """As `Named`, for a page of results with new stand-ins."""

    item_ids: list[str]


class OfSession(_Effect):
    """It is left out if the session's visitor has been erased."""

    session_id: str


class Began(OfSession, tag=8):
    at: _Place


class Ended(OfSession, tag=9):
    pass


class Linked(OfSession, tag=10):
    user_id: str


class ChangedHands(OfSession, tag=11):
    at: _Place
    user: str
    change: int


class Identified(OfSession, tag=12):
    """The step is a user's, or a buyer's."""

    at: _Place
    person: str
    signed_in: bool
    buys: bool


class Searched(OfSession, tag=13):
    at: _Place
    person: str
    query: str
    terms: Annotated[list[Term], Meta(max_length=steps.TERMS)]


class Named(OfSession, tag=14):
    """A new item took a number. A follower gives them out in the same order."""

    item_id: str


class Dismissed(OfSession, tag=15):
    person: str
    item_id: str


class Claimed(OfSession, tag=16):
    """A purchase or refund, as it came, with what its session then was."""

    event: Event
    time: _Time
    user: str
    bot: bool
    event_count: int


class Ordered(OfSession, tag=17):
    at: _Place
    item_ids: Annotated[list[str], Meta(min_length=1, max_length=1000)]  # empty for an unknown item


class ChoseResult(OfSession, tag=18):
    at: _Place
    item_ids: Annotated[tuple[str, ...], Meta(max_length=1000)]


Effect = (
    Opened
    | Keyed
    | Judged
    | OrderConfirmed
    | Witnessed
    | Swept
    | StoodIn
    | Began
    | Ended
    | Linked
    | ChangedHands
    | Identified
    | Searched
    | Named
    | Dismissed
    | Claimed
    | Ordered
    | ChoseResult
)


class ClosedSession(Struct, array_like=True, gc=False):
    session_id: str
    key: str
    user: str
    started: float


class Effects(Struct):
    """Of one partition, since the last were taken. A session comes once, as it is at the end."""

    events_learned: int
    clock: Clock
    set_back_to: list[float]
    fingerprints: bytes
    closed: list[ClosedSession]
    open: list[FollowedSession]
    in_order: list[Effect]
    # For each step that leaves a trace:
    rows: bytes
    session_ids: list[str]
    item_ids: list[str]
    events: list[bytes]  # MessagePack arrays, as few sources read them; nil but at an event's first step

    def __post_init__(self) -> None:
        """Compiled code checks no index."""
        rows = np.frombuffer(self.rows, ROW)
        if not len(rows) == len(self.session_ids) == len(self.item_ids) or len(self.fingerprints) % 8:
            raise ValueError("its columns differ in length")
        if (np.arange(len(rows)) + rows["event_lines"] >= len(rows)).any():
            raise ValueError("an event's steps are missing")
        if (rows["level"] > steps.PURCHASE).any():
            raise ValueError("a step is beyond the funnel")
        is_dated = (rows["time"] >= _FAR_PAST) & (rows["time"] <= FAR_FUTURE)
        if not (is_dated.all() and self.clock.time < np.inf):
            raise ValueError("its times are wrong")
