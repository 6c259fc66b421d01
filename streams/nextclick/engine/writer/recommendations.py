"""Writes recommendations as JSON, from their entries of the log and what those leave out."""

from typing import NamedTuple

import numpy as np

from nextclick.engine.writer import log_format
from nextclick.engine.writer.log_entries import ListedItems, Phrases
from nextclick.engine.writer.log_format import (
    has_field,
    put_event_id,
    put_field,
    put_list_id,
    put_names,
    split,
)
from nextclick.engine.writer.splicing import CLOSING_BRACE, COMMA, NEWLINE, find, put, put_byte, text
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, inner, kernel

_ID, _EVENT_ID, _VISITOR = text(b'{"recommendation_id":'), text(b',"event_id":'), text(b',"visitor_id":')
_SESSION, _TIME, _SCENARIO = text(b',"session_id":'), text(b',"timestamp":"'), text(b'","scenario":')
_ITEMS, _ITEM_ID, _SCORE = text(b'"items":['), text(b'{"item_id":'), text(b',"score":')
_CLOSING_BRACKET = ord("]")
_AT_ID, _AT_SCORE, _AT_LABEL, _AT_RULE = range(4)


class AnswerParts(NamedTuple):
    entries: Array
    numbers: Array  # by entry: of its event in the session
    # JSON Lines. By entry:
    visitor_ids: Array
    session_ids: Array
    # By item:
    scores: Array
    labels: Array  # of its reason's cause
    # Scratch:
    starts: Array
    cursors: Array  # in the four lines that items have


def answer_parts(entries: Array, numbers: Array, *lines: Array) -> AnswerParts:
    visitor_ids, session_ids, scores, labels = lines
    scratch = np.zeros(log_format.FIELD_COUNT + 1, np.intp), np.zeros(4, np.intp)
    return AnswerParts(entries, numbers, visitor_ids, session_ids, scores, labels, *scratch)


@inner
def _put_line(out: Array, size: int, lines: Array, cursors: Array, which: int, margin: int) -> int:
    """The next line, less so many bytes at each end."""
    start = cursors[which]
    cursors[which] = find(lines, start, NEWLINE) + 1
    return put(out, size, lines[start + margin : cursors[which] - 1 - margin])


@kernel
def write_recommendations(
    given: AnswerParts, items: ListedItems, phrases: Phrases, ends: Array, out: Array
) -> None:
    """One for each entry that has a list."""
    starts, cursors, whole, none, quotes = given.starts, given.cursors, phrases.whole, as_int(0), as_int(1)
    size = entry_at = visitor_at = session_at = first = lists = as_int(0)
    for which in range(len(cursors)):
        cursors[which] = 0
    for number in given.numbers:
        entry = given.entries[entry_at : find(given.entries, entry_at, NEWLINE)]
        visitor = given.visitor_ids[visitor_at : find(given.visitor_ids, visitor_at, NEWLINE)]
        session = given.session_ids[session_at : find(given.session_ids, session_at, NEWLINE)]
        entry_at, visitor_at = entry_at + len(entry) + 1, visitor_at + len(visitor) + 1
        session_at += len(session) + 1
        split(entry, starts)
        if not has_field(starts, as_int(log_format.SCENARIO)):
            continue
        size = put_list_id(out, put(out, size, _ID), session, number)
        size = put_event_id(out, put(out, size, _EVENT_ID), entry, starts, session, number)
        size = put(out, put(out, size, _VISITOR), visitor)
        size = put(out, put(out, size, _SESSION), session)
        size = put_field(out, put(out, size, _TIME), entry, starts, as_int(log_format.TIME))
        scenario = entry[starts[log_format.SCENARIO] : starts[log_format.SCENARIO + 1] - 1]
        size = put(out, put_names(out, put(out, size, _SCENARIO), scenario), _ITEMS)
        for reason in items.reasons[first : items.ends[lists]]:
            own = phrases.starts[reason]
            size = _put_line(out, put(out, size, _ITEM_ID), items.item_ids, cursors, as_int(_AT_ID), none)
            size = _put_line(out, put(out, size, _SCORE), given.scores, cursors, as_int(_AT_SCORE), none)
            size = put(out, size, whole[own[1] : own[2]])
            size = _put_line(out, size, given.labels, cursors, as_int(_AT_LABEL), quotes)
            size = put(out, size, whole[own[2] : own[3]])
            if phrases.names_rule[reason]:
                size = _put_line(out, size, items.rule_ids, cursors, as_int(_AT_RULE), none)
            size = put_byte(out, put_byte(out, size, CLOSING_BRACE), COMMA)
        size = put_byte(out, size - (items.ends[lists] > first), _CLOSING_BRACKET)
        size = put_field(out, size, entry, starts, as_int(log_format.NOTES))
        size = ends[lists] = put_byte(out, size, CLOSING_BRACE)
        first, lists = items.ends[lists], lists + 1
