"""Rejects that are always safe to store and send."""

import re
from collections.abc import Mapping

import msgspec

from nextclick.events import limits
from nextclick.events.contract import Reject
from nextclick.events.trackers.access_log import without_client
from nextclick.events.trackers.addresses import masked
from nextclick.events.values import FLAGS, Invalid, Unused, shown

_NO = "|".join(re.escape(word) for word, meaning in FLAGS.items() if not meaning)
# Matched in the text, since the record may be one that cannot be decoded.
_REFUSAL = re.compile(rf"""consent(?<!\wconsent)[\\"'\s]{{0,9}}[:=][\\"'\s]{{0,99}}(?:{_NO})\b""")


def reject(why: Invalid, origin: str, original: object, *, refused: bool = False) -> Reject:
    """Keeps no address, and nothing of a visitor who `refused` consent or whose text says so."""
    text = "" if isinstance(why, Unused) else _as_text(original)
    if refused or _REFUSAL.search(text.lower()):
        return Reject(why.reason, _encodable(origin), "")
    kept = masked(without_client(text[: limits.ORIGINAL_LENGTH]))
    return Reject(why.reason, _encodable(origin), _encodable(kept), _encodable(masked(why.detail)))


def is_refusal(consent: object) -> bool:
    return isinstance(consent, (str, int, float)) and FLAGS.get(shown(consent).strip("' ").lower()) is False


def _as_text(original: object) -> str:
    if isinstance(original, (Mapping, list, msgspec.Struct)):
        try:
            original = msgspec.json.encode(original)
        except (TypeError, ValueError, RecursionError, OverflowError, msgspec.EncodeError):
            return shown(original)
    if isinstance(original, bytes):
        original = original[: limits.MESSAGE_BYTES].decode(errors="backslashreplace")
    return original[: limits.MESSAGE_BYTES] if isinstance(original, str) else shown(original)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
