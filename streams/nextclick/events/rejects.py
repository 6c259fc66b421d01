"""Rejects that are always safe to store and send."""

from collections.abc import Mapping

import msgspec

from nextclick.events import limits
from nextclick.events.contract import Reject
from nextclick.events.trackers.access_log import without_address
from nextclick.events.values import Invalid, Unused, shown


def reject(why: Invalid, origin: str, original: object) -> Reject:
    text = "" if isinstance(why, Unused) else without_address(_as_text(original))
    return Reject(why.reason, _encodable(origin), _encodable(text), _encodable(why.detail))


def _as_text(original: object) -> str:
    if isinstance(original, (Mapping, list, msgspec.Struct)):
        try:
            original = msgspec.json.encode(original)
        except (TypeError, ValueError, RecursionError, OverflowError, msgspec.EncodeError):
            return shown(original)
    if isinstance(original, bytes):
        original = original[: limits.ORIGINAL_LENGTH].decode(errors="backslashreplace")
    return original[: limits.ORIGINAL_LENGTH] if isinstance(original, str) else shown(original)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
