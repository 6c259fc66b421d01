"""Writes sessions' logs out again, as JSON arrays of events and of lists."""

from nextclick.engine.writer import log_format
from nextclick.engine.writer.log_format import (
    has_field,
    put_event_id,
    put_field,
    put_list_id,
    put_names,
    split,
)
from nextclick.engine.writer.splicing import CLOSING_BRACE, COMMA, NEWLINE, QUOTE, find, put, put_byte, text
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, inner, kernel

_VISITOR, _TYPE, _TIME = text(b'{"visitor_id":'), text(b',"type":"'), text(b'","timestamp":"')
_ITEM_ID, _EVENT_ID, _ID = text(b',"item_id":'), text(b',"event_id":'), text(b'{"recommendation_id":')
_SCENARIO, _ITEM_IDS, _SOURCES = text(b',"scenario":'), text(b'"item_ids":['), text(b'],"sources":[')
_BETWEEN_IDS = text(b'","')
_OPENING_BRACKET, _CLOSING_BRACKET = b"[]"


@inner
def _put_event(
    out: Array, size: int, entry: Array, starts: Array, visitor: Array, session: Array, number: int
) -> int:
    size = put(out, put(out, size, _VISITOR), visitor)
    size = put_field(out, put(out, size, _TYPE), entry, starts, as_int(log_format.TYPE))
    size = put_field(out, put(out, size, _TIME), entry, starts, as_int(log_format.TIME))
    size = put_byte(out, size, QUOTE)
    if has_field(starts, as_int(log_format.ITEM_ID)):
        size = put_field(out, put(out, size, _ITEM_ID), entry, starts, as_int(log_format.ITEM_ID))
    size = put_event_id(out, put(out, size, _EVENT_ID), entry, starts, session, number)
    return put_field(out, size, entry, starts, as_int(log_format.DETAILS))


@inner
def _put_list(out: Array, size: int, entry: Array, starts: Array, session: Array, number: int) -> int:
    size = put_list_id(out, put(out, size, _ID), session, number)
    size = put_event_id(out, put(out, size, _EVENT_ID), entry, starts, session, number)
    scenario = entry[starts[log_format.SCENARIO] : starts[log_format.SCENARIO + 1] - 1]
    size = put(out, put_names(out, put(out, size, _SCENARIO), scenario), _ITEM_IDS)
    item_ids, at = entry[starts[log_format.ITEMS] + 1 : starts[log_format.ITEMS + 1] - 1], as_int(0)
    while at < len(item_ids):
        end = find(item_ids, at, log_format.AROUND_ITEM)
        size = put(out, size, _BETWEEN_IDS) if at else put_byte(out, size, QUOTE)
        size, at = put(out, size, item_ids[at:end]), end + 1
    size = put(out, put_byte(out, size, QUOTE) if at else size, _SOURCES)
    sources = entry[starts[log_format.SOURCES] : starts[log_format.SOURCES + 1] - 1]
    size = put_byte(out, put_names(out, size, sources) - (len(sources) > 0), _CLOSING_BRACKET)
    size = put_field(out, size, entry, starts, as_int(log_format.RULES))
    return put_field(out, size, entry, starts, as_int(log_format.NOTES))


@kernel
def write_sessions(
    logs: Array, spans: Array, visitor_ids: Array, session_ids: Array, starts: Array, ends: Array, out: Array
) -> None:
    """Two arrays for each session. Its row of `spans` has its log's size, and the number of the event before.

    The ids are JSON Lines, and `starts` is scratch.
    """
    size = log_at = visitor_at = session_at = as_int(0)
    for index in range(len(spans)):
        log = logs[log_at : log_at + spans[index, 0]]
        visitor = visitor_ids[visitor_at : find(visitor_ids, visitor_at, NEWLINE)]
        session = session_ids[session_at : find(session_ids, session_at, NEWLINE)]
        log_at, visitor_at = log_at + len(log), visitor_at + len(visitor) + 1
        session_at += len(session) + 1
        for of_lists in range(2):
            size = opened = put_byte(out, size, _OPENING_BRACKET)
            at, number = as_int(0), spans[index, 1]
            while at < len(log):
                entry = log[at : find(log, at, NEWLINE)]
                at, number = at + len(entry) + 1, number + 1
                split(entry, starts)
                if not of_lists:
                    size = _put_event(out, size, entry, starts, visitor, session, number)
                elif has_field(starts, as_int(log_format.SCENARIO)):
                    size = _put_list(out, size, entry, starts, session, number)
                else:
                    continue
                size = put_byte(out, put_byte(out, size, CLOSING_BRACE), COMMA)
            size = ends[2 * index + of_lists] = put_byte(out, size - (size > opened), _CLOSING_BRACKET)
