"""Writes the entries of sessions' logs, from events and the lists that answer them."""

from typing import NamedTuple

from nextclick.engine.writer.log_format import AROUND_ITEM, END_OF_FIELD, EVENT_ID_KEY, ITEM_ID_KEY
from nextclick.engine.writer.splicing import (
    CLOSING_BRACE,
    COMMA,
    HEAD_SIZE,
    NEWLINE,
    begin_records,
    end_of_value,
    end_record,
    find,
    put,
    put_byte,
    starts_with,
    text,
)
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, batch_kernel, inner

_VISITOR, _TYPE, _TIME = map(len, ('{"visitor_id":', ',"type":', ',"timestamp":'))
_RULE_IDS, _VIEW = text(b',"rule_ids":{'), text(b'"view"')
_COLON = ord(":")


class ListedItems(NamedTuple):
    """Of many lists, end to end."""

    ends: Array  # by list
    reasons: Array
    millionths: Array  # of the score
    item_ids: Array  # JSON Lines
    rule_ids: Array  # JSON Lines, of only the items that a rule placed


class Phrases(NamedTuple):
    """By reason: its source as a log stores it, and its JSON before and after the cause."""

    whole: Array
    starts: Array  # of the three, and then their end
    names_rule: Array


@inner
def _put_optional(out: Array, size: int, event: Array, at: int, key: Array) -> tuple[int, int]:
    """Gives the new size, and where the event goes on."""
    if starts_with(event, at, key):
        start, at = at + len(key), end_of_value(event, at + len(key))
        size = put(out, size, event[start:at])
    return put_byte(out, size, END_OF_FIELD), at


@inner
def _put_event(out: Array, size: int, event: Array) -> int:
    at = end_of_value(event, as_int(_VISITOR))
    for key_size in (_TYPE, _TIME):
        start, at = at + key_size, end_of_value(event, at + key_size)
        if not starts_with(event, start, _VIEW):
            size = put(out, size, event[start + 1 : at - 1])
        size = put_byte(out, size, END_OF_FIELD)
    size, at = _put_optional(out, size, event, at, ITEM_ID_KEY)
    size, at = _put_optional(out, size, event, at, EVENT_ID_KEY)
    return put(out, size, event[at:-1])


@batch_kernel
def write_entries(
    count: int, events: Array, plans: Array, items: ListedItems, phrases: Phrases, out: Array
) -> int:
    """`events` are JSON Lines. `plans` has two lines for each: its list's stored scenario, and its notes.

    Both are empty for an event without a list.
    """
    event_at = plan_at = id_at = rule_at = first = lists = as_int(0)
    start = begin_records(out, count)
    for _ in range(count):
        event_end, scenario_end = find(events, event_at, NEWLINE), find(plans, plan_at, NEWLINE)
        notes_end = find(plans, scenario_end + 1, NEWLINE)
        size = _put_event(out, start, events[event_at:event_end])
        if scenario_end > plan_at:
            reasons, first_id = items.reasons[first : items.ends[lists]], id_at
            first, lists = items.ends[lists], lists + 1
            size = put(out, put_byte(out, size, END_OF_FIELD), plans[plan_at:scenario_end])
            size = put_byte(out, put_byte(out, size, END_OF_FIELD), AROUND_ITEM)
            for _ in reasons:
                id_end = find(items.item_ids, id_at, NEWLINE)
                size = put_byte(out, put(out, size, items.item_ids[id_at + 1 : id_end - 1]), AROUND_ITEM)
                id_at = id_end + 1
            size, placed = put_byte(out, size, END_OF_FIELD), 0
            for reason in reasons:
                size = put(out, size, phrases.whole[phrases.starts[reason, 0] : phrases.starts[reason, 1]])
                placed += phrases.names_rule[reason]
            size = put_byte(out, size, END_OF_FIELD)
            if placed:
                size, rule_at = _put_rules(out, size, reasons, items, phrases.names_rule, first_id, rule_at)
            size = put(out, put_byte(out, size, END_OF_FIELD), plans[scenario_end + 1 : notes_end])
        start = end_record(out, start, put_byte(out, size, NEWLINE))
        event_at, plan_at = event_end + 1, notes_end + 1
    return start - HEAD_SIZE


@inner
def _put_rules(
    out: Array, size: int, reasons: Array, items: ListedItems, names_rule: Array, id_at: int, rule_at: int
) -> tuple[int, int]:
    """Gives the new size, and where the next list's rules begin."""
    size = put(out, size, _RULE_IDS)
    for reason in reasons:
        id_end = find(items.item_ids, id_at, NEWLINE)
        if names_rule[reason]:
            rule_end = find(items.rule_ids, rule_at, NEWLINE)
            size = put_byte(out, put(out, size, items.item_ids[id_at:id_end]), _COLON)
            size, rule_at = (
                put_byte(out, put(out, size, items.rule_ids[rule_at:rule_end]), COMMA),
                rule_end + 1,
            )
        id_at = id_end + 1
    return put_byte(out, size - 1, CLOSING_BRACE), rule_at
