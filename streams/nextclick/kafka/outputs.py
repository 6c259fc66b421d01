"""Records as JSON, each small enough for its topic: one that is not would stop its partition for good."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from nextclick.engine.sessions.trimming import halved
from nextclick.events.contract import Reject, Session
from nextclick.kafka.clients import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from nextclick.engine.output import Output

Record = TypeVar("Record")

MOST_HALVINGS = 100

_encoder = msgspec.json.Encoder()


def encode_recommendations(output: "Output") -> list[bytes]:
    if _all_fit(output.recommendations_json):
        return output.recommendations_json
    return _encode(
        output.recommendations, lambda each: replace(each, items=each.items[: len(each.items) // 2])
    )


def encode_sessions(output: "Output") -> list[bytes]:
    return (
        output.sessions_json if _all_fit(output.sessions_json) else _encode(output.sessions, _halve_session)
    )


def encode_rejects(rejects: Sequence[Reject]) -> list[bytes]:
    return _encode(
        rejects,
        lambda each: replace(
            each, original=each.original[: len(each.original) // 2], detail=each.detail[:1000]
        ),
    )


def _all_fit(values: list[bytes]) -> bool:
    return max(map(len, values), default=0) <= MAX_RECORD_BYTES


def _encode(records: Sequence[Record], halve: Callable[[Record], Record]) -> list[bytes]:
    values = list(map(_encoder.encode, records))
    if not _all_fit(values):
        for index, record in enumerate(records):
            for _ in range(MOST_HALVINGS):
                if len(values[index]) <= MAX_RECORD_BYTES:
                    break
                record = halve(record)
                values[index] = _encoder.encode(record)
    return values


def _halve_session(session: Session) -> Session:
    """Halves the profile or the rest, whichever is larger. The session's totals stay."""
    profile = session.profile
    is_larger = len(_encoder.encode(profile)) * 2 > len(_encoder.encode(session))
    if not (is_larger and (profile.items or profile.keywords)):
        return halved(session)
    items, keywords = dict(_ends(list(profile.items.items()))), profile.keywords[: len(profile.keywords) // 2]
    return replace(session, profile=replace(profile, items=items, keywords=keywords))


def _ends(parts: list[Record]) -> list[Record]:
    kept = len(parts) // 2
    return parts[: kept // 2] + parts[len(parts) - (kept - kept // 2) :]
