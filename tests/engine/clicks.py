"""Handmade and random traffic for the engine's tests."""

import io
from datetime import UTC, datetime, timedelta

import msgspec
from hypothesis import strategies as st

from nextclick import Engine, Event
from nextclick.engine.effects.records import Effects
from nextclick.events.rules import RuleChange

START = datetime(2026, 3, 2, 9, tzinfo=UTC)  # a Monday


def at(seconds):
    return START + timedelta(seconds=seconds)


def event(visitor, item=None, seconds=0, type=None, **fields):
    return Event(visitor, type or ("view" if item else "search"), at(seconds), item, **fields)


def visits(*paths, seconds=0):
    """One visitor for each path, such as "a b c"."""
    return [
        event(f"visitor-{seconds}-{number}", item, seconds + step)
        for number, path in enumerate(paths)
        for step, item in enumerate(path.split())
    ]


def items_for(engine, *events):
    return engine.process(events).recommendations[-1].items


def ids_for(engine, *events):
    return [item.item_id for item in items_for(engine, *events)]


def set_rules(engine, **rules):
    engine.update_rules(RuleChange(rule_id, rule) for rule_id, rule in rules.items())


def restored(engine):
    file = io.BytesIO()
    engine.snapshot(file)
    file.seek(0)
    return Engine.restore(file)


def sent_by(owner):
    """Its effects since the last time, as another process would get them."""
    return msgspec.msgpack.encode(owner.take_effects())


def receive(follower, sent):
    for partition, effects in msgspec.msgpack.decode(sent, type=dict[int, Effects]).items():
        follower.follow(effects, partition=partition)


def follow(owner, follower):
    receive(follower, sent_by(owner))


def run(engine, events, size=1000):
    """All recommendations and closed sessions, as plain data."""
    outputs = [engine.process(events[start : start + size]) for start in range(0, len(events), size)]
    outputs.append(engine.close_sessions())
    return msgspec.to_builtins(
        [[each for output in outputs for each in part(output)] for part in (_answers, _sessions)]
    )


def _answers(output):
    return output.recommendations


def _sessions(output):
    return output.sessions


_ITEMS = st.sampled_from("abcdefghij")
_GAPS = st.sampled_from([0, 1, 20, 20, 20, 300, 1800, 1801, -50, -4000, 9 * 86400, 100 * 86400])
_ACTIONS = st.one_of(
    st.fixed_dictionaries({"item": _ITEMS}),
    st.fixed_dictionaries({"item": _ITEMS, "event_id": st.sampled_from("12")}),
    st.fixed_dictionaries(
        {"item": _ITEMS, "type": st.sampled_from(["price_check", "purchase", "dismiss", "request"])},
        optional={"item_ids": st.lists(_ITEMS, max_size=3).map(tuple), "consent": st.booleans()},
    ),
    st.fixed_dictionaries({"query": st.sampled_from(["red tent", "tent", "rome"])}),
    st.just({"facets": {"city": ("Rome",), "price": ("120",)}}),
    st.fixed_dictionaries({"type": st.sampled_from(["enter", "request", "impression", "checkout"])}),
)


@st.composite
def logs(draw):
    seconds, events = 0, []
    for visitor, gap, action in draw(
        st.lists(st.tuples(st.sampled_from("uvwx"), _GAPS, _ACTIONS), min_size=15, max_size=80)
    ):
        seconds += gap
        events.append(event(visitor, seconds=seconds, **action))
    return events
