"""Writes sessions' logs out again, as JSON arrays of events and of lists."""

from nextclick.engine.writer import log_format
from nextclick.engine.writer.log_format import (
    has_field,
    open_list,
    put_event_id,
    put_field,
    put_names,
    put_scenario,
    split,
)
from nextclick.engine.writer.splicing import (
    CLOSING_BRACE,
    COMMA,
    HEAD_SIZE,
    NEWLINE,
    QUOTE,
    begin_records,
    end_record,
    find,
    put,
    put_byte,
    text,
)
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, batch_kernel, inner

_VISITOR, _TYPE, _TIME = text(b'{"visitor_id":'), text(b',"type":"'), text(b'","timestamp":"')
_ITEM_IDS, _BETWEEN_IDS, _SOURCES = text(b'"item_ids":['), text(b'","'), text(b'],"sources":[')
_VIEW = text(b"view")
_OPENING_BRACKET, _CLOSING_BRACKET = b"[]"


@inner
def _put_event(
    out: Array, size: int, entry: Array, starts: Array, visitor: Array, session: Array, number: int
) -> int:
    size = put(out, put(out, size, _VISITOR), visitor)
    size = put_field(out, put(out, size, _TYPE), entry, starts, as_int(log_format.TYPE))
    if not has_field(starts, as_int(log_format.TYPE)):
        size = put(out, size, _VIEW)
    size = put_field(out, put(out, size, _TIME), entry, starts, as_int(log_format.TIME))
    size = put_byte(out, size, QUOTE)
    if has_field(starts, as_int(log_format.ITEM_ID)):
        size = put_field(
            out, put(out, size, log_format.ITEM_ID_KEY), entry, starts, as_int(log_format.ITEM_ID)
        )
    size = put_event_id(out, size, entry, starts, session, number)
    return put_field(out, size, entry, starts, as_int(log_format.DETAILS))


@inner
def _put_list(out: Array, size: int, entry: Array, starts: Array, session: Array, number: int) -> int:
    size = open_list(out, size, entry, starts, session, number)
    size = put(out, put_scenario(out, size, entry, starts), _ITEM_IDS)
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


@batch_kernel
def write_sessions(
    logs: Array, spans: Array, visitor_ids: Array, session_ids: Array, starts: Array, out: Array
) -> int:
    """Two arrays for each session. Its row of `spans` has its log's size, and the number of the event before.

    The ids are JSON Lines, and `starts` is scratch.
    """
    log_at = visitor_at = session_at = as_int(0)
    start = begin_records(out, 2 * len(spans))
    for index in range(len(spans)):
        log = logs[log_at : log_at + spans[index, 0]]
        visitor = visitor_ids[visitor_at : find(visitor_ids, visitor_at, NEWLINE)]
        session = session_ids[session_at : find(session_ids, session_at, NEWLINE)]
        log_at, visitor_at = log_at + len(log), visitor_at + len(visitor) + 1
        session_at += len(session) + 1
        for of_lists in range(2):
            size = put_byte(out, start, _OPENING_BRACKET)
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
            start = end_record(out, start, put_byte(out, size - (size > start + 1), _CLOSING_BRACKET))
    return start - HEAD_SIZE
