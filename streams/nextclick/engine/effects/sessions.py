"""Brings a follower's sessions up to those of their owner."""

from collections.abc import Iterable
from itertools import islice

from nextclick.engine.effects.records import ClosedSession
from nextclick.engine.sessions.followed_session import FollowedSession, decoded
from nextclick.engine.sessions.open_session import LONGEST_LOG, TIMEOUT, OpenSession
from nextclick.engine.sessions.profiles import MOST_ITEMS
from nextclick.engine.sessions.tracker import SessionTracker
from nextclick.engine.sessions.trimming import MOST_STORED


def close_sessions(sessions: SessionTracker, partition: int, closed: Iterable[ClosedSession]) -> None:
    for each in closed:
        found = sessions.by_key.get(each.key)
        if found and (found.session_id == each.session_id or found.partition == partition):
            sessions.remove(found)


def update_sessions(sessions: SessionTracker, partition: int, changed: Iterable[FollowedSession]) -> None:
    """It uses them up, and leaves their slots for the caller to set."""
    for news in changed:
        found, news.partition = sessions.by_key.get(news.key), partition
        earlier = news.event_count - news.log.count(b"\n")
        is_short = news.event_count <= MOST_STORED
        if found is None and not earlier and is_short:
            sessions.add(news)
        elif (
            isinstance(found, FollowedSession)
            and (found.session_id, found.partition, found.event_count)
            == (news.session_id, partition, earlier)
            and is_short
            and len(found.log) < LONGEST_LOG
        ):
            found.started, found.latest, found.active_at = news.started, news.latest, news.active_at
            found.event_count, found.user, found.rest = news.event_count, news.user, news.rest
            found.log, found.searches = found.log + news.log, news.searches or found.searches
        else:
            _merge(sessions, decoded(found) if found else None, news.decoded(), earlier)


def _merge(sessions: SessionTracker, found: OpenSession | None, news: OpenSession, earlier: int) -> None:
    """For a session that is long, was this engine's own, has a gap, or meets another of the same visitor."""
    entries, details, added = news.log, news.base, news.event_count - earlier
    if found and found.session_id != news.session_id:
        if found.started - news.latest > TIMEOUT:
            return  # its partition is read late, and it has closed since
        if found.partition == news.partition or news.started - found.latest > TIMEOUT:
            found = None  # it was erased, or its closing is in a gap or yet to be read
    known = found.event_count if found else 0
    missing = max(earlier - known, 0) if not found or found.session_id == news.session_id else 0
    news.log, news.base = (found.log, found.base) if found else (b"", None)
    current = _joined(found, news) if found else news
    current.event_count = known + missing + added
    if missing:  # later events must keep their numbers
        current.unpack().event_count += missing
    if details:
        own = current.details()
        own.prices, own.implausible, own.surplus = details.prices, details.implausible, details.surplus
    current.append(entries)
    sessions.put(current)


def _joined(found: OpenSession, news: OpenSession) -> OpenSession:
    """Where two workers each opened a session for the visitor, that of the lower partition takes in both."""
    kept, other = (found, news) if found.partition < news.partition else (news, found)
    if found.partition != news.partition:
        kept.started, kept.latest = min(kept.started, other.started), max(kept.latest, other.latest)
        kept.active_at = max(kept.active_at, other.active_at)
        kept.profile.items = dict(islice((other.profile.items | kept.profile.items).items(), MOST_ITEMS))
    if kept.searches is None:
        kept.searches, kept.profile.keywords = other.searches, other.profile.keywords
    return kept
