"""An open session. Its events and lists are kept as a log of bytes, and become objects only on demand."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import replace

from nextclick.engine.sessions.searches import Searches
from nextclick.engine.writer import log_format
from nextclick.engine.writer.sessions import write_sessions
from nextclick.engine.writer.splicing import json_lines, text, written
from nextclick.events.contract import Event, Profile, Session, ShownList

TIMEOUT = 1800.0000005  # exactly 30:00 continues a session, whatever the rounding of epoch seconds

LONGEST_LOG = 32_000  # bytes, as appending copies them; a longer one is unpacked
_AROUND_ITEM = bytes([log_format.AROUND_ITEM])
_LISTED = _AROUND_ITEM + b"%s" + _AROUND_ITEM
_encode = msgspec.json.Encoder().encode
_decode_events = msgspec.json.Decoder(list[Event]).decode
_decode_lists = msgspec.json.Decoder(list[ShownList]).decode


class OpenSession(Struct, array_like=True, gc=False):
    """What the engine needs to continue a session, and to write it out when it closes."""

    session_id: str
    visitor_id: str
    key: str  # the visitor's hash; empty for an event without consent, of which nothing is kept
    partition: int
    started: float
    latest: float
    active_at: float  # in stream time; it closes `TIMEOUT` later
    profile: Profile
    log: bytes = b""  # see writer/log_format.py; an event enters it once its list is made
    event_count: int = 0
    slot: int = 0  # of the visitor's state in the models; 0 until the first step
    moves: int = 0
    last_item: str | None = None
    page_item: str | None = None  # that of the page which was opened last
    last_referrer: str | None = None
    searches: Searches | None = None
    results: tuple[str, ...] | None = None  # the page of results that its next click may be on
    user: str = ""  # the hash of the user who is signed in on the device
    user_id: str | None = None
    change: int = 0  # of who uses the device, until the engine has followed it
    bot: bool = False
    held_back: bool = False
    of_lone_sender: bool | None = None  # None while no event has had a sender
    base: Session | None = None  # the events before those of `log`, and what few sessions have

    @property
    def person(self) -> str:
        """Whose history, purchases and dismissals apply."""
        return self.user or self.key

    @property
    def unpacked_count(self) -> int:
        """Of the events before those of `log`, dropped ones too."""
        return self.base.event_count if self.base else 0

    def name_of(self, number: int) -> str:
        """The id of an event's list, and of the event too if it came with none."""
        return f"{self.session_id}-{number}"

    def append(self, entry: bytes) -> None:
        self.log = log = self.log + entry
        if len(log) > LONGEST_LOG:
            self.unpack()

    def last_list_holds(self, item_id: str) -> bool | None:
        """None if it was empty, and before the first list."""
        log = self.log
        if (end := log.rfind(_AROUND_ITEM)) < 0:
            listed = self.base.lists[-1].item_ids if self.base and self.base.lists else ()
            return item_id in listed if listed else None
        if log[end - 1] == log_format.END_OF_FIELD:
            return None
        return log.find(_LISTED % _encode(item_id)[1:-1], log.rfind(b"\n", 0, end) + 1) >= 0

    def session(self) -> Session:
        """A copy, which stays as it is while the session goes on."""
        return as_sessions([self])[0]

    def unpack(self) -> Session:
        """Moves the log into `base`, where it may be changed."""
        self.base, self.log = self.session(), b""
        return self.base

    def details(self) -> Session:
        """`base`, for what few sessions have. The log stays as it is."""
        if self.base is None:
            started_at = datetime.fromtimestamp(self.started, UTC)
            self.base = Session(
                self.session_id, self.visitor_id, started_at, started_at, 0, [], Profile({}), []
            )
        return self.base

    def on_page(self, page_id: str) -> Iterator[tuple[str, str | None, Sequence[str]]]:
        """For each of the page's events so far: its type, its item, and the items of its list."""
        if self.base and (events := [event for event in self.base.events if event.page_id == page_id]):
            listed = {shown.event_id: shown.item_ids for shown in self.base.lists}
            yield from ((each.type, each.item_id, listed.get(each.event_id or "", ())) for each in events)
        if (name := b',"page_id":' + _encode(page_id)) in self.log:
            yield from (log_format.outline(entry) for entry in self.log.split(b"\n") if name in entry)


# A session, its event, the time, and the event's position in the input. With no event, the session closes.
Admitted = tuple[OpenSession, Event | None, float, int]


def as_sessions(sessions: Sequence[OpenSession]) -> list[Session]:
    arrays = _arrays(sessions)
    found = _with(sessions, map(_decode_events, arrays[::2]), map(_decode_lists, arrays[1::2]))
    for each, session in zip(sessions, found, strict=True):
        if each.base:
            session.events, session.lists = each.base.events + session.events, each.base.lists + session.lists
        session.profile = replace(each.profile, items=each.profile.items.copy())
        session.event_count = each.unpacked_count + each.log.count(b"\n")  # later events may still wait
    return found


def as_json(sessions: Sequence[OpenSession]) -> list[bytes]:
    """What encoding `as_sessions` gives, with no object made for any event or list."""
    arrays = list(map(Raw, _arrays(sessions)))
    found = _with(sessions, arrays[::2], arrays[1::2])
    return [
        _encode(each.session() if each.base and each.base.event_count else session)
        for each, session in zip(sessions, found, strict=True)
    ]


def _with(sessions: Sequence[OpenSession], events: Iterable[Any], lists: Iterable[Any]) -> list[Session]:
    found = []
    for each, own_events, own_lists in zip(sessions, events, lists, strict=True):
        started_at = datetime.fromtimestamp(each.started, UTC)
        ended_at = started_at if each.latest == each.started else datetime.fromtimestamp(each.latest, UTC)
        session = Session(
            each.session_id,
            each.visitor_id,
            started_at,
            ended_at,
            each.event_count,
            own_events,
            each.profile,
            own_lists,
            each.bot,
            each.held_back,
            None,
            each.user_id,
        )
        if base := each.base:
            session.trimmed, session.prices, session.surplus = base.trimmed, base.prices, base.surplus
            session.implausible, session.experiments = base.implausible, base.experiments
        found.append(session)
    return found


def _arrays(sessions: Sequence[OpenSession]) -> list[bytes]:
    """For each log, the JSON of its events and then that of its lists."""
    if not sessions:
        return []
    logs = b"".join([each.log for each in sessions])
    spans = np.array([(len(each.log), each.unpacked_count) for each in sessions], np.intp)
    visitor_ids = json_lines([each.visitor_id for each in sessions])
    session_ids = json_lines([each.session_id for each in sessions])
    given = text(logs), spans, visitor_ids, session_ids, log_format.field_starts()
    return written(write_sessions, 6 * len(logs) + 20 * len(sessions), *given)
