"""An open session. Its events and lists are kept packed, and become objects only when someone asks."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from nextclick.engine.sessions.searches import Searches
from nextclick.events.contract import Event, EventType, Profile, Session, ShownList
from nextclick.events.rules import DEFAULT_SCENARIO

TIMEOUT = 1800.0000005  # exactly 30:00 continues a session, whatever the rounding of epoch seconds

# Stored by their places here, so a new one goes last. Any other source is stored by name.
_SOURCES = ("session", "history", "neighbours", "keywords", "content", "popular", "catalog", "given")
_CODES: dict[str, int | str] = {name: code for code, name in enumerate(_SOURCES)}

# An entry has an event, and of its list: the scenario, or None if it has no list; the items; their sources;
# and the rules, experiment, variant and notice, if it has any. What follows from the session is left out.
_Click = tuple[EventType, datetime | None, str | None, str | None]  # an event with no further fields
_Notes = tuple[dict[str, str] | None, str | None, str | None, str | None]
_Entry = tuple[Event | _Click, str | None, tuple[str, ...], tuple[int | str, ...], _Notes | None]
_MOST_PACKED = 32_000  # bytes; appending copies them

_encode = msgspec.msgpack.Encoder().encode
_decode_entries = msgspec.msgpack.Decoder(list[_Entry]).decode
_decode_entry = msgspec.msgpack.Decoder(_Entry).decode
_split = msgspec.msgpack.Decoder(list[Raw]).decode
_ARRAY = b"\xdd"  # MessagePack's mark, before a length of four bytes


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
    log: bytes = b""  # an entry for each event, written once its list is made
    logged: int = 0  # entries
    list_from: int = 0  # how far before the end of `log` the entry with the latest list begins
    list_size: int = 0  # of that entry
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
    base: Session | None = None  # the events before those of `log`, and what few sessions have

    @property
    def person(self) -> str:
        """Whose history, purchases and dismissals apply."""
        return self.user or self.key

    @property
    def stored_count(self) -> int:
        return self.logged + (len(self.base.events) if self.base else 0)

    def name_of(self, number: int) -> str:
        """The id of an event's list, and of the event too if it came with none."""
        return f"{self.session_id}-{number}"

    def append(self, event: Event, shown: ShownList | None) -> None:
        event_id = None if shown and shown.event_id == shown.recommendation_id else event.event_id
        if event == Event(event.visitor_id, event.type, event.timestamp, event.item_id, event.event_id):
            own: Event | _Click = event.type, event.timestamp, event.item_id, event_id
        else:
            own = replace(event, visitor_id="", event_id=event_id)
        if shown is None:
            entry = _encode((own, None, (), (), None))
            self.list_from += len(entry)
        else:
            is_plain = not (shown.rule_ids or shown.experiment or shown.notice)
            notes = None if is_plain else (shown.rule_ids, shown.experiment, shown.variant, shown.notice)
            scenario = "" if shown.scenario == DEFAULT_SCENARIO else shown.scenario
            entry = _encode((own, scenario, shown.item_ids, _coded(shown.sources), notes))
            self.list_from = self.list_size = len(entry)
        self.log += entry
        self.logged += 1
        if len(self.log) > _MOST_PACKED:
            self.unpack()

    def last_list_holds(self, item_id: str) -> bool | None:
        """None before the first list."""
        if not self.list_size:
            return item_id in self.base.lists[-1].item_ids if self.base and self.base.lists else None
        entry = self.log[-self.list_from :][: self.list_size]
        return item_id.encode() in entry and item_id in _decode_entry(entry)[2]

    def session(self) -> Session:
        """A copy, which stays as it is while the session goes on."""
        visitor_id, base = self.visitor_id, self.base
        events, lists = (base.events[:], base.lists[:]) if base else ([], [])
        number = base.event_count if base else 0
        for event, scenario, item_ids, sources, notes in _decode_entries(self._log_as_array()):
            event = Event(visitor_id, *event) if isinstance(event, tuple) else event
            event.visitor_id, number = visitor_id, number + 1
            events.append(event)
            if scenario is not None:
                list_id = self.name_of(number)
                event.event_id = event_id = list_id if event.event_id is None else event.event_id
                shown = ShownList(list_id, event_id, scenario or DEFAULT_SCENARIO, item_ids, _named(sources))
                if notes:
                    shown.rule_ids, shown.experiment, shown.variant, shown.notice = notes
                lists.append(shown)
        started_at = datetime.fromtimestamp(self.started, UTC)
        ended_at = started_at if self.latest == self.started else datetime.fromtimestamp(self.latest, UTC)
        profile = replace(self.profile, items=self.profile.items.copy())
        session = Session(self.session_id, visitor_id, started_at, ended_at, number, events, profile, lists)
        session.bot, session.held_back, session.user_id = self.bot, self.held_back, self.user_id
        if base:
            session.trimmed, session.prices = base.trimmed, base.prices
            session.implausible, session.experiments = base.implausible, base.experiments
        return session

    def unpack(self) -> Session:
        """Moves the log into `base`, where it may be changed."""
        self.base = self.session()
        self.log, self.logged, self.list_size = b"", 0, 0
        return self.base

    def details(self) -> Session:
        """`base`, for what few sessions have. The log stays packed."""
        if self.base is None:
            self.base = replace(self, log=b"", logged=0, profile=Profile({})).session()
        return self.base

    def on_page(self, page_id: str) -> Iterator[tuple[Event, tuple[str, ...]]]:
        """The page's events so far, each with the items of its list."""
        if self.base:
            lists = {shown.event_id: shown.item_ids for shown in self.base.lists}
            events = (event for event in self.base.events if event.page_id == page_id)
            yield from ((event, lists.get(event.event_id or "", ())) for event in events)
        if (name := page_id.encode()) in self.log:
            for entry in _split(self._log_as_array()):
                if name in bytes(entry):
                    event, _, item_ids, *_ = _decode_entry(entry)
                    if isinstance(event, Event) and event.page_id == page_id:
                        yield event, item_ids

    def _log_as_array(self) -> bytes:
        return _ARRAY + self.logged.to_bytes(4) + self.log


@lru_cache(maxsize=4096)
def _coded(sources: tuple[str, ...]) -> tuple[int | str, ...]:
    return tuple(map(_CODES.get, sources, sources))


@lru_cache(maxsize=4096)
def _named(sources: tuple[int | str, ...]) -> tuple[str, ...]:
    return tuple([each if isinstance(each, str) else _SOURCES[each] for each in sources])
