"""An engine that follows another's effects holds what that one holds, and can go on in its place."""

from random import Random
from typing import get_args

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nextclick import CatalogRow, Engine, EngineSettings
from nextclick.engine.effects import records
from nextclick.engine.sessions.followed_session import decoded
from nextclick.events.contract import user_hash, visitor_hash
from nextclick.events.rules import ListOptions
from nextclick.simulator import TravelSite
from tests.engine.clicks import (
    at,
    event,
    follow,
    ids_for,
    items_for,
    logs,
    receive,
    restored,
    run,
    sent_by,
    visits,
)

ITEMS = [f"item{number}" for number in range(40)]
CATALOG = [
    CatalogRow(item, f"{['red', 'blue'][n % 2]} tent {n % 7}", price=10 + n, group="g" if n < 3 else None)
    for n, item in enumerate(ITEMS[:30])
]


RERANK = ListOptions(strategy="rerank")


def shop(old_items=0, max_items=1000):
    engine = Engine(EngineSettings(partial_catalog=True, max_items=max_items))
    engine.update_catalog(CATALOG)
    engine.learn([event("earlier", f"old{n}", n - 9000, user_id=f"u{n // 50}") for n in range(old_items)])
    engine.close_sessions()
    return engine


def untidy(seed, count=1500):
    """Sign-ins, orders, result pages, crawlers, keyless callers, redeliveries and long pauses."""
    chance, seconds, events = Random(seed), 0, []
    pick = chance.choice

    def some(pool=ITEMS):
        return tuple(chance.sample(pool, chance.randint(1, 4)))

    def order():
        return {"order_id": f"o{chance.randrange(30)}", "value": pick([None, 20.0, 1e6])}

    actions = [
        *[lambda: {"item": pick(ITEMS)}] * 6,
        lambda: {"item": pick(["g", "/about", f"new{chance.randrange(400)}"])},
        lambda: {
            "item": pick(ITEMS),
            "type": pick(["add_to_cart", "remove_from_cart", "dismiss", "request"]),
        },
        lambda: {"item": pick(ITEMS), "user_id": pick(["ann", "bob"])},
        lambda: {"type": pick(["enter", "impression", "sign_out", "request"])},
        lambda: {"type": "purchase", "item_ids": some([*ITEMS, "/gift"]), **pick([{}, order()])},
        lambda: {"type": "refund", **order()},
        lambda: {"query": pick(["red tent", "tent", "rome", f"rare{chance.randrange(50)}", "a@b.example"])},
        lambda: {"query": "tent", "item_ids": some([*ITEMS[:4], "unknown"]), "facets": {"city": ("Rome",)}},
        lambda: {"type": "request", "options": RERANK, "item_ids": some([*ITEMS[:4], "unknown"])},
        lambda: {"item": pick(ITEMS[:4]), "consent": chance.random() < 0.7},
    ]
    for number in range(count):
        seconds += pick([1801, -4000, 9 * 86400, 100 * 86400]) if chance.random() < 0.01 else pick([0, 5, 60])
        visitor = chance.randrange(12)
        fields = {"sender": pick([None, None, f"net{visitor % 3}"]), "event_id": pick([None, f"e{number}"])}
        fields["user_agent"] = "Googlebot/2.1" if visitor == 0 else None
        events.append(event(f"v{visitor}", seconds=seconds, **fields, **pick(actions)()))
        if chance.random() < 0.02:
            events.append(pick(events[-5:]))
    return events


def held_by(engine):
    """All that a snapshot has, but for the tally of hits, which only an owner keeps."""
    state, model, sessions = engine._state, engine._state.model, engine._state.sessions
    arrays = {
        (name, part): array
        for name, signal in state.signals().items()
        for part, array in signal.arrays(model.sizes).items()
    }
    return {
        "arrays": arrays,
        "sessions": sorted(engine.open_sessions(), key=lambda each: each.session_id),
        "heads": {e.session_id: replace(decoded(e), log=b"", base=None) for e in engine.packed_sessions()},
        "people": (sessions.users.by_device, state.exclusions.by_visitor, model.buyers.numbers),
        "slots": (model.visitors.remembered, model.visitors.free, model.history.end),
        "checks": (state.influence.record(), sessions.revenue, sessions.visits, sessions.clocks),
        "prints": [each.tobytes() for each in (sessions.counted_lines.tables, *state.fingerprints.values())],
        "names": (model.items.numbers, model.keywords.numbers, model.typed_alone, model.facet_names),
        "counts": (state.tally.events_learned, model.sweep_at),
    }


def assert_same(follower, owner):
    found, expected = held_by(follower), held_by(owner)
    arrays = expected.pop("arrays")
    for name, array in arrays.items():  # a source may make its tables for a list that teaches nothing
        assert np.array_equal(found["arrays"].get(name, np.zeros_like(array)), array), name
    for name in expected:
        assert found[name] == expected[name], name


def answer_and_follow(owner, follower, events, chance):
    """In calls of any size, of which a commit takes any number."""
    start = 0
    while start < len(events):
        stop = start + chance.choice([1, 3, 20, 200])
        owner.process(events[start:stop], record=True)
        if chance.random() < 0.1:
            owner.tick(chance.choice([5, 1000]), record=True)
        if chance.random() < 0.5:
            follow(owner, follower)
        start = stop
    follow(owner, follower)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("old_items", [0, 915])  # which crowd the engine
def test_a_follower_holds_what_the_owner_holds_and_goes_on_as_it_would(seed, old_items, monkeypatch):
    monkeypatch.setattr("nextclick.engine.sessions.visitors.MOST_REMEMBERED", 6)
    owner, follower, events = shop(old_items), shop(old_items), untidy(seed)
    answer_and_follow(owner, follower, events[:1200], Random(seed))
    assert_same(follower, owner)
    assert run(restored(follower), events[1190:]) == run(owner, events[1190:])


def test_the_untidy_traffic_has_every_kind_of_effect():
    owner = shop()
    owner.process(untidy(0), record=True)
    kinds = {type(effect) for effect in owner.take_effects()[0].in_order}
    assert kinds == set(get_args(records.Effect))


@settings(max_examples=25)
@given(logs(), st.randoms())
def test_any_log_is_followed(events, chance):
    owner, follower = shop(), shop()
    answer_and_follow(owner, follower, events, chance)
    assert_same(follower, owner)


def test_a_sites_traffic_is_followed():
    site, owner, follower = TravelSite(seed=2), Engine(), Engine()
    for engine in owner, follower:
        engine.update_catalog(site.catalog())
    answer_and_follow(owner, follower, list(site.events(250)), Random(0))
    assert_same(follower, owner)


def test_workers_that_take_turns_give_what_one_would():
    events, workers, alone = untidy(7), [shop(), shop()], shop()
    for turn, start in enumerate(range(0, len(events), 37)):
        owner, part = workers[turn % 2], events[start : start + 37]
        output, expected = owner.process(part, record=True), alone.process(part)
        assert (output.recommendations, output.sessions) == (expected.recommendations, expected.sessions)
        follow(owner, workers[1 - turn % 2])


def test_partitions_that_share_a_call_are_followed_apart():
    events, together, apart = untidy(3, 600), shop(), shop()
    partitions = [int(each.visitor_id[1:]) % 3 for each in events]
    together.process([{"item_id": "no visitor"}, *events], partition=[1, *partitions], record=True)
    for each, partition in zip(events, partitions, strict=True):
        apart.process([each], partition=partition, record=True)
    sent, follower = sent_by(together), shop()
    receive(follower, sent), follow(apart, other := shop())
    assert_same(follower, other)
    assert held_by(follower)["sessions"] == held_by(together)["sessions"] != []


def test_a_follower_with_other_numbers_learns_the_same_counts():
    owner, follower, reference = shop(), shop(300), shop(300)
    events = [each for each in untidy(4, 400) if not each.sender]
    answer_and_follow(owner, follower, events, Random(0))
    reference.learn(events)
    assert [follower.neighbours(item) for item in ITEMS] == [reference.neighbours(item) for item in ITEMS]
    assert follower.keyword_counts() == reference.keyword_counts() != []


def test_a_follower_with_less_room_makes_some():
    owner, follower = shop(max_items=5000), shop()
    for start in range(0, 2000, 20):
        owner.process(visits(" ".join(f"n{n}" for n in range(start, start + 20)), seconds=start), record=True)
        follow(owner, follower)
    assert follower.neighbours("n1998")[0].item_id == owner.neighbours("n1998")[0].item_id


def test_a_long_session_is_trimmed_alike_and_sends_only_what_is_new():
    owner, follower, sizes = shop(), shop(), []
    owner.process([event("ann", query="red tent", facets={"city": tuple(ITEMS[:30])})], record=True)
    for start in range(0, 1300, 10):
        owner.process([event("ann", ITEMS[n % 5], n * 3) for n in range(start, start + 10)], record=True)
        sizes.append(len(sent := sent_by(owner)))
        receive(follower, sent)
    assert follower.session("ann").trimmed and max(sizes[1:]) < 1.5 * min(sizes) < sizes[0]
    assert_same(follower, owner)


def test_a_clock_that_was_a_day_ahead_is_set_back_alike():
    owner, follower = shop(), shop()
    for seconds in 86400, *range(0, 2400, 60):
        owner.process([event(f"v{seconds}", "a", seconds)], arrivals=[at(seconds).timestamp()], record=True)
        follow(owner, follower)
        assert held_by(follower)["heads"] == held_by(owner)["heads"]
    assert follower.session("v86400") is None


def test_requests_and_events_without_consent_leave_no_step():
    owner = shop()
    owner.process([event("ann", "item5", consent=False), event("bob", "item6", type="request")], record=True)
    assert b"ann" not in sent_by(owner)
    owner.process([event("bob", "item6", type="request")], record=True)
    assert owner.take_effects()[0].rows == b""


def slots_of(engine):
    """Each must be an open session's, a remembered visitor's or free, and only one of those."""
    visitors = engine._state.model.visitors
    held = [each.slot for each in engine.packed_sessions() if each.slot]
    return sorted([*held, *visitors.remembered.values(), *visitors.free])


def assert_no_slot_is_lost(engine):
    assert slots_of(engine) == list(range(1, engine._state.model.history.end))


@pytest.mark.parametrize("seed", range(8))
def test_workers_lose_no_slot_to_gaps_erasures_or_visitors_in_two_partitions(seed):
    chance, workers, events = Random(seed), [shop(), shop(), shop()], untidy(seed, 900)
    waiting = [[], [], []]
    for start in range(0, len(events), 6):
        own = chance.randrange(3)
        workers[own].process(events[start : start + 6], partition=own, record=True)
        if chance.random() < 0.1:
            chance.choice(workers).erase(visitor_hash(events[start].visitor_id), events[start].timestamp)
        if chance.random() < 0.6:
            sent = sent_by(workers[own])
            for other in {0, 1, 2} - {own}:
                waiting[other] += [sent] * (chance.random() < 0.9)
        reader = chance.randrange(3)
        while waiting[reader]:
            receive(workers[reader], waiting[reader].pop(0))
        for each in workers:
            assert_no_slot_is_lost(each)
    for each in workers:
        assert all(session.event_count >= len(session.events) for session in each.close_sessions().sessions)


def test_after_a_gap_a_sessions_lists_keep_their_ids():
    owner, follower = shop(), shop()
    for step, item in enumerate("abcd"):
        owner.process([event("ann", item, step)], record=True)
        if (sent := sent_by(owner)) and item in "bd":
            receive(follower, sent)
    assert follower.session("ann").lists == owner.session("ann").lists[1::2]
    assert follower.neighbours("b")[0].item_id == "d"
    later = [event("ann", "e", 9)]
    assert (
        follower.process(later).lists[0].recommendation_id == owner.process(later).lists[0].recommendation_id
    )


def test_a_visitor_in_two_partitions_has_one_session_which_closes_in_the_lower():
    workers, third = [shop(), shop()], shop()
    for partition, worker in enumerate(workers):
        worker.process([event("ann", "ab"[partition], partition)], partition=partition, record=True)
    sent = list(map(sent_by, workers))
    (
        receive(workers[0], sent[1]),
        receive(workers[1], sent[0]),
        receive(third, sent[1]),
        receive(third, sent[0]),
    )
    closed = []
    for engine in *workers, third:
        assert engine.partition_of("ann") == 0 and not engine.tick(4000, partition=1).sessions
        [session] = engine.tick(4000, partition=0).sessions
        closed.append(
            (session.session_id, {each.item_id for each in session.events}, {*session.profile.items})
        )
    assert closed == [(closed[0][0], {"a", "b"}, {"a", "b"})] * 3


@pytest.mark.parametrize("erased", [visitor_hash("ann"), user_hash("account")])
@pytest.mark.parametrize("hears_first", [True, False])
@pytest.mark.parametrize("commits_between", [True, False])
def test_an_erasure_holds_whether_it_comes_before_or_after_the_batch(erased, hears_first, commits_between):
    owner, follower, sent = shop(), shop(), []
    before = [{"item": "item5"}, {"query": "my secret"}, {"item": "item6", "type": "dismiss"}]
    before.append({"item": "item7", "type": "purchase"})
    owner.process([event("ann", user_id="account", **each) for each in before], record=True)
    owner.process([event("bob", "item8"), event("bob", "item9", 1)], record=True)
    sent += [sent_by(owner)] if commits_between else []
    owner.erase(erased, at(10))
    owner.process([event("ann", "item10", 20)], record=True)
    sent.append(sent_by(owner))
    if hears_first:
        follower.erase(erased, at(10))
    for each in sent:
        receive(follower, each)
    if not hears_first:
        follower.erase(erased, at(10))
    assert held_by(follower)["sessions"] == held_by(owner)["sessions"]
    assert follower.excluded("ann") == [] and follower.neighbours("item8")[0].item_id == "item9"
    assert not any("secret" in value for _, value in follower._state.model.keywords.numbers)
    follower.close_sessions()
    seen = event("ann", type="request", seconds=30, options=ListOptions(strategy="recent"))
    assert "item5" not in [
        e.item_id for e in items_for(follower, seen) if e.source not in ("popular", "catalog")
    ]
    assert_no_slot_is_lost(follower)


def test_damaged_rows_are_refused_or_harmless():
    """`make bounds` runs this with every index checked."""
    owner, chance, refused = shop(), Random(0), 0
    owner.process(untidy(0, 150), record=True)
    whole = msgspec.msgpack.decode(sent_by(owner))[0]
    for _ in range(40):
        rows = bytearray(whole["rows"])
        for _ in range(chance.choice([1, 5, 30])):
            rows[chance.randrange(len(rows))] = chance.randrange(256)
        try:
            receive(follower := shop(), msgspec.msgpack.encode({0: whole | {"rows": rows}}))
        except msgspec.ValidationError:
            refused += 1
        else:
            assert len(ids_for(follower, event("new", "item1"))) == 5
    assert 5 < refused < 35
