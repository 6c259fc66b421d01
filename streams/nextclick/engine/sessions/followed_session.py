"""Another worker's open session. Most close before anyone asks for them, so they stay encoded until then."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.searches import Searches
from nextclick.events.contract import Profile, Session


class _Encoded(Struct, array_like=True, gc=False):
    items: dict[str, int]
    referrer: str | None
    search_count: int
    clicks: int
    visitor_type: str | None
    moves: int
    last_item: str | None
    page_item: str | None
    last_referrer: str | None
    results: tuple[str, ...] | None
    user_id: str | None
    change: int
    bot: bool
    held_back: bool
    of_lone_sender: bool | None
    details: Session | None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Encoded).decode
_decode_searches = msgspec.msgpack.Decoder(Searches).decode


class FollowedSession(Struct, array_like=True, gc=False):
    """Its fields mean what those of an `OpenSession` do."""

    session_id: str
    visitor_id: str
    key: str
    user: str
    partition: int
    started: float
    latest: float
    active_at: float
    event_count: int
    log: bytes
    searches: bytes
    rest: bytes
    slot: int = 0

    def decoded(self) -> OpenSession:
        rest, searches = _decode(self.rest), _decode_searches(self.searches) if self.searches else None
        keywords = searches.weighted() if searches else ()
        profile = Profile(
            rest.items, keywords, rest.referrer, rest.search_count, rest.clicks, rest.visitor_type
        )
        return OpenSession(
            self.session_id,
            self.visitor_id,
            self.key,
            self.partition,
            self.started,
            self.latest,
            self.active_at,
            profile,
            self.log,
            self.event_count,
            self.slot,
            rest.moves,
            rest.last_item,
            rest.page_item,
            rest.last_referrer,
            searches,
            rest.results,
            self.user,
            rest.user_id,
            rest.change,
            rest.bot,
            rest.held_back,
            rest.of_lone_sender,
            rest.details,
        )


def news_of(own: OpenSession, entries: bytes, has_searched: bool) -> FollowedSession:
    """The session as it is, with only these entries in its log, and its searches only if they changed."""
    profile, base = own.profile, own.base
    rest = _Encoded(
        profile.items,
        profile.referrer,
        profile.searches,
        profile.clicks,
        profile.visitor_type,
        own.moves,
        own.last_item,
        own.page_item,
        own.last_referrer,
        own.results,
        own.user_id,
        own.change,
        own.bot,
        own.held_back,
        own.of_lone_sender,
        base and replace(base, event_count=0, events=[], profile=Profile({}), lists=[], trimmed=None),
    )
    return FollowedSession(
        own.session_id,
        own.visitor_id,
        own.key,
        own.user,
        own.partition,
        own.started,
        own.latest,
        own.active_at,
        own.event_count,
        entries,
        _encode(own.searches) if has_searched and own.searches else b"",
        _encode(rest),
    )


AnySession = OpenSession | FollowedSession


def decoded(current: AnySession) -> OpenSession:
    return current if isinstance(current, OpenSession) else current.decoded()
