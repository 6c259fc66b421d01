"""An open session. Its events and lists are kept packed, and become objects only when someone asks."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from nextclick.engine.sessions.searches import Searches
from nextclick.events.contract import Event, Profile, Session, ShownList

TIMEOUT = 1800.0000005  # exactly 30:00 continues a session, whatever the rounding of epoch seconds

# Stored by their places here, so a new one goes last. Any other source is stored by name.
_SOURCES = ("session", "history", "neighbours", "keywords", "content", "popular", "catalog", "given")
_CODES: dict[str, int | str] = {name: code for code, name in enumerate(_SOURCES)}

# An event without its visitor, and of its list: the scenario, or None if it has no list; the items; their
# sources; and the rules, experiment, variant and notice, if it has any.
_Notes = tuple[dict[str, str] | None, str | None, str | None, str | None]
_Entry = tuple[Event, str | None, tuple[str, ...], tuple[int | str, ...], _Notes | None]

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
    log: bytearray  # an entry for each event, written once its list is made
    logged: int = 0  # entries
    event_count: int = 0
    slot: int = 0  # of the visitor's state in the models; 0 until the first step
    moves: int = 0
    last_item: str | None = None
    page_item: str | None = None  # that of the page which was opened last
    last_list: tuple[str, ...] | None = None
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

    def append(self, event: Event, shown: ShownList | None) -> None:
        event = replace(event, visitor_id="")
        if shown is None:
            self.log += _encode((event, None, (), (), None))
        else:
            is_plain = not (shown.rule_ids or shown.experiment or shown.notice)
            notes = None if is_plain else (shown.rule_ids, shown.experiment, shown.variant, shown.notice)
            self.last_list = shown.item_ids
            self.log += _encode((event, shown.scenario, shown.item_ids, _coded(shown.sources), notes))
        self.logged += 1

    def session(self) -> Session:
        """A copy, which stays as it is while the session goes on."""
        visitor_id, base = self.visitor_id, self.base
        events, lists = (base.events[:], base.lists[:]) if base else ([], [])
        number = base.event_count if base else 0
        for event, scenario, item_ids, sources, notes in _decode_entries(self._log_as_array()):
            event.visitor_id, number = visitor_id, number + 1
            events.append(event)
            if scenario is not None:
                list_id, event_id = f"{self.session_id}-{number}", event.event_id or ""
                shown = ShownList(list_id, event_id, scenario, item_ids, _named(sources))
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
        self.log, self.logged = bytearray(), 0
        return self.base

    def details(self) -> Session:
        """`base`, for what few sessions have. The log stays packed."""
        if self.base is None:
            self.base = replace(self, log=bytearray(), logged=0, profile=Profile({})).session()
        return self.base

    def on_page(self, page_id: str) -> Iterator[tuple[Event, tuple[str, ...]]]:
        """The page's events so far, each with the items of its list."""
        if self.base:
            lists = {shown.event_id: shown.item_ids for shown in self.base.lists}
            events = (event for event in self.base.events if event.page_id == page_id)
            yield from ((event, lists.get(event.event_id or "", ())) for event in events)
        if (name := page_id.encode()) in self.log:
            entries = (_decode_entry(each) for each in _split(self._log_as_array()) if name in bytes(each))
            yield from ((event, item_ids) for event, _, item_ids, _, _ in entries if event.page_id == page_id)

    def _log_as_array(self) -> bytes:
        return _ARRAY + self.logged.to_bytes(4) + self.log


@lru_cache(maxsize=4096)
def _coded(sources: tuple[str, ...]) -> tuple[int | str, ...]:
    return tuple(map(_CODES.get, sources, sources))


@lru_cache(maxsize=4096)
def _named(sources: tuple[int | str, ...]) -> tuple[str, ...]:
    return tuple([each if isinstance(each, str) else _SOURCES[each] for each in sources])
