"""A session's log: a line for each event, with its list. It is their JSON, less all that can be put back.

JSON holds no control characters, so those part the fields and stand for common names.
"""

from itertools import accumulate

import msgspec
import numpy as np

from nextclick.engine.writer.splicing import QUOTE, find, put, put_byte, put_number, text
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, inline, inner

# An entry's fields. An empty type is a view, and an empty id stands for that of the list.
# An event without a list ends after DETAILS.
TYPE, TIME, ITEM_ID, EVENT_ID, DETAILS, SCENARIO, ITEMS, SOURCES, RULES, NOTES = range(10)
FIELD_COUNT = NOTES + 1
END_OF_FIELD = 1
AROUND_ITEM = 2  # before and after each id in ITEMS

# Stored as `_FIRST_CODE` plus their places here, so a new one goes last. There is room for sixteen.
_NAMES = (
    *("default", "session", "history", "neighbours", "keywords", "content", "popular", "catalog", "given"),
    *("bought_together", "purchases", "campaign", "pin", "new"),
)
_FIRST_CODE = 16
_AFTER_CODES = _FIRST_CODE + len(_NAMES)
_SPELLED = text(b"".join(msgspec.json.encode(name) + b"," for name in _NAMES))
_SPELLING_STARTS = np.array([0, *accumulate(len(name) + 3 for name in _NAMES)])
_DASH = ord("-")

ITEM_ID_KEY, EVENT_ID_KEY = text(b',"item_id":'), text(b',"event_id":')
_LIST_ID_KEY, _SCENARIO_KEY = text(b'{"recommendation_id":'), text(b',"scenario":')


def field_starts() -> Array:
    """Scratch for `split`."""
    return np.empty(FIELD_COUNT + 1, np.intp)


def stored_name(name: str) -> bytes:
    """Of a scenario or a source."""
    return bytes([_FIRST_CODE + _NAMES.index(name)]) if name in _NAMES else msgspec.json.encode(name) + b","


def outline(entry: bytes) -> tuple[str, str | None, list[str]]:
    """An entry's type, its item, and the items of its list."""
    fields = entry.split(bytes([END_OF_FIELD]))
    listed = fields[ITEMS][1:-1].replace(bytes([AROUND_ITEM]), b'","') if len(fields) > ITEMS else b""
    item_id, *item_ids = msgspec.json.decode(
        b"[%s%s]" % (fields[ITEM_ID] or b"null", listed and b',"%s"' % listed)
    )
    return fields[TYPE].decode() or "view", item_id, item_ids


@inner
def put_names(out: Array, size: int, stored: Array) -> int:
    """Each as JSON, with a comma after it."""
    for byte in stored:
        if _FIRST_CODE <= byte < _AFTER_CODES:
            place = byte - _FIRST_CODE
            size = put(out, size, _SPELLED[_SPELLING_STARTS[place] : _SPELLING_STARTS[place + 1]])
        else:
            size = put_byte(out, size, byte)
    return size


@inner
def _put_list_id(out: Array, size: int, session_id: Array, number: int) -> int:
    """From the session's id as JSON."""
    size = put_byte(out, put(out, size, session_id[:-1]), _DASH)
    return put_byte(out, put_number(out, size, number), QUOTE)


@inner
def split(entry: Array, starts: Array) -> None:
    """Afterwards a field is `entry[starts[field] : starts[field + 1] - 1]`, and empty if it is lacking."""
    starts[0] = 0
    for field in range(FIELD_COUNT):
        starts[field + 1] = find(entry, starts[field], END_OF_FIELD) + 1


@inline
def put_field(out: Array, size: int, entry: Array, starts: Array, field: int) -> int:
    return put(out, size, entry[starts[field] : starts[field + 1] - 1])


@inline
def has_field(starts: Array, field: int) -> bool:
    return bool(starts[field + 1] - starts[field] > 1)


@inner
def put_event_id(out: Array, size: int, entry: Array, starts: Array, session_id: Array, number: int) -> int:
    size = put(out, size, EVENT_ID_KEY)
    if has_field(starts, as_int(EVENT_ID)):
        return put_field(out, size, entry, starts, as_int(EVENT_ID))
    return _put_list_id(out, size, session_id, number)


@inner
def open_list(out: Array, size: int, entry: Array, starts: Array, session_id: Array, number: int) -> int:
    """The ids that a recommendation and a session's list both begin with."""
    size = _put_list_id(out, put(out, size, _LIST_ID_KEY), session_id, number)
    return put_event_id(out, size, entry, starts, session_id, number)


@inner
def put_scenario(out: Array, size: int, entry: Array, starts: Array) -> int:
    """With a comma after it."""
    return put_names(out, put(out, size, _SCENARIO_KEY), entry[starts[SCENARIO] : starts[SCENARIO + 1] - 1])
