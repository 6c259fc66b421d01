"""Writes recommendations as JSON, from their entries of the log and what those leave out."""

from typing import NamedTuple

from nextclick.engine.writer import log_format
from nextclick.engine.writer.log_entries import ListedItems, Phrases
from nextclick.engine.writer.log_format import has_field, open_list, put_field, put_scenario, split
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
    put_millionths,
    text,
)
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, batch_kernel, inline

_VISITOR, _SESSION, _TIME = text(b',"visitor_id":'), text(b',"session_id":'), text(b',"timestamp":"')
_ITEMS, _ITEM_ID, _SCORE = text(b'"items":['), text(b'{"item_id":'), text(b',"score":')
_CLOSING_BRACKET = ord("]")


class AnswerParts(NamedTuple):
    entries: Array
    numbers: Array  # by entry: of its event in the session
    # JSON Lines. By entry:
    visitor_ids: Array
    session_ids: Array
    labels: Array  # by item: of its reason's cause


@inline
def _put_line(out: Array, size: int, lines: Array, at: int, margin: int) -> tuple[int, int]:
    """The line from `at`, less so many bytes at each end. Gives the new size, and the next line's place."""
    end = find(lines, at, NEWLINE)
    return put(out, size, lines[at + margin : end - margin]), end + 1


@batch_kernel
def write_recommendations(
    given: AnswerParts, items: ListedItems, phrases: Phrases, starts: Array, out: Array
) -> int:
    """One for each entry that has a list. `starts` is scratch."""
    start, whole, none, quotes = begin_records(out, len(items.ends)), phrases.whole, as_int(0), as_int(1)
    entry_at = visitor_at = session_at = id_at = label_at = rule_at = first = lists = none
    for number in given.numbers:
        entry = given.entries[entry_at : find(given.entries, entry_at, NEWLINE)]
        visitor = given.visitor_ids[visitor_at : find(given.visitor_ids, visitor_at, NEWLINE)]
        session = given.session_ids[session_at : find(given.session_ids, session_at, NEWLINE)]
        entry_at, visitor_at = entry_at + len(entry) + 1, visitor_at + len(visitor) + 1
        session_at += len(session) + 1
        split(entry, starts)
        if not has_field(starts, as_int(log_format.SCENARIO)):
            continue
        size = put(out, put(out, open_list(out, start, entry, starts, session, number), _VISITOR), visitor)
        size = put(out, put(out, size, _SESSION), session)
        size = put_field(out, put(out, size, _TIME), entry, starts, as_int(log_format.TIME))
        size = put(out, put_scenario(out, put_byte(out, size, QUOTE), entry, starts), _ITEMS)
        for place in range(first, items.ends[lists]):
            own = phrases.starts[items.reasons[place]]
            size, id_at = _put_line(out, put(out, size, _ITEM_ID), items.item_ids, id_at, none)
            size = put_millionths(out, put(out, size, _SCORE), items.millionths[place])
            size, label_at = _put_line(
                out, put(out, size, whole[own[1] : own[2]]), given.labels, label_at, quotes
            )
            size = put(out, size, whole[own[2] : own[3]])
            if phrases.names_rule[items.reasons[place]]:
                size, rule_at = _put_line(out, size, items.rule_ids, rule_at, none)
            size = put_byte(out, put_byte(out, size, CLOSING_BRACE), COMMA)
        size = put_byte(out, size - (items.ends[lists] > first), _CLOSING_BRACKET)
        size = put_field(out, size, entry, starts, as_int(log_format.NOTES))
        start = end_record(out, start, put_byte(out, size, CLOSING_BRACE))
        first, lists = items.ends[lists], lists + 1
    return start - HEAD_SIZE
