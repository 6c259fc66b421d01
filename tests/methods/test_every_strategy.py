"""What every strategy must do. To register one is to put it under these tests."""

import io
from collections import defaultdict
from datetime import timedelta
from itertools import cycle, pairwise
from random import Random

import pytest
from msgspec.structs import replace

from nextclick import Engine, EngineSettings, Event
from nextclick.engine.strategies import STRATEGIES, find_strategy
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import Block, ListOptions, RuleChange, Scenario
from tests.engine.clicks import follow
from tests.methods.shop import catalog, ids, traffic

HYBRIDS = [
    "weighted(markov:2, cosine)",
    "mixed(linked, factors:2, popular)",
    "switching(bought_together, recent)",
]
EVENTS, CATALOG = traffic(), catalog(30)
HALF, END = len(EVENTS) // 2, EVENTS[-1].timestamp

every_strategy = pytest.mark.parametrize("name", [*STRATEGIES, *HYBRIDS, "followers"])
# The ranker learns from every move.
every_strategy_that_only_counts = pytest.mark.parametrize(
    "name", [name for name in STRATEGIES if "learned" not in STRATEGIES[name].sources] + ["followers"]
)


@pytest.fixture
def make(name, followers):
    def make(rows=CATALOG, top=5):
        engine = Engine(EngineSettings(strategy=name, top=top, max_items=2000, sources=followers))
        engine.update_catalog(rows)
        return engine

    return make


def lists(engine, events):
    return [each.items for each in engine.process(events).recommendations]


def probes(visitor, at, **fields):
    """Requests, which teach nothing, from several angles."""
    angles = [{}, {"item_id": "item0"}, {"item_id": "item1"}, {"query": "word0 step1"}]
    angles.append({"item_ids": ("item3", "item6", "item7"), "traits": {"country": "D"}})
    return [Event(visitor, "request", at, **angle, **fields) for angle in angles]


def test_every_source_has_a_section_of_its_own():
    kinds = {source for each in STRATEGIES.values() for source in each.sources if not isinstance(source, str)}
    assert len({kind.name for kind in kinds}) == len(kinds) > 10


@every_strategy
def test_batch_size_changes_nothing(make, name, monkeypatch):
    monkeypatch.setattr("nextclick.engine.pipeline._CHUNK", 40)  # the whole log's then overlap
    whole, engine, random, cuts = lists(make(), EVENTS), make(), Random(1), [0]
    while cuts[-1] < len(EVENTS):
        cuts.append(cuts[-1] + random.choice((1, 1, 2, 5, 30)))
    assert [each for start, end in pairwise(cuts) for each in lists(engine, EVENTS[start:end])] == whole
    own = [item for items in whole for item in items if item.source not in ("popular", "catalog")]
    assert len(own) > 50 or name == "popular", "the traffic must give the strategy something to say"


@every_strategy
def test_a_restored_engine_goes_on_as_the_saved_one(make):
    engine, file = make(), io.BytesIO()
    engine.process(EVENTS[:HALF])
    engine.snapshot(file)
    file.seek(0)
    assert lists(Engine.restore(file), EVENTS[HALF:]) == lists(engine, EVENTS[HALF:])


@every_strategy
def test_an_engine_that_only_learned_or_followed_answers_as_the_one_that_answered(make):
    answering, learning, following = make(), make(), make()
    answering.process(EVENTS[:HALF], record=True)
    learning.learn(EVENTS[:HALF])
    follow(answering, following)
    assert (
        lists(learning, EVENTS[HALF:]) == lists(following, EVENTS[HALF:]) == lists(answering, EVENTS[HALF:])
    )


@every_strategy
def test_an_erased_visitor_is_a_stranger(make):
    engine = make()
    engine.process(EVENTS)
    marks = {"user_id": "their account", "traits": {"country": "F"}}
    steps = [
        {"type": "search", "query": "word1 step1"},
        *({"type": "add_to_cart", "item_id": f"item{n}"} for n in (1, 7)),
    ]
    engine.process([Event("leaver", timestamp=END, **step, **marks) for step in steps])
    slot = engine._state.sessions.open["leaver"].slot

    engine.erase(visitor_hash("leaver"), END)

    for source in engine._state.sources.values():
        for trace in ("leaver", "their account"):
            assert trace.encode() not in source.save()
            assert visitor_hash(trace).encode() not in source.save()
        assert not hasattr(source, "records") or not any(source.records[slot].tobytes())
    later = END + timedelta(seconds=1)
    stranger = lists(engine, probes("stranger", later))
    assert lists(engine, probes("leaver", later)) == stranger
    assert lists(engine, probes("their other device", later, user_id="their account")) == stranger


@every_strategy
def test_new_items_and_keywords_inherit_nothing_with_their_numbers(make):
    used, unused = make(rows=(), top=100), make(rows=(), top=100)
    old = [replace(event, options=None, user_id=None) for event in traffic(items=9)]
    used.process(old)
    model = used._state.model
    numbers = model.items.end, model.keywords.end
    quiet = [Event("passer-by", "enter", END + timedelta(days=days)) for days in (100, 110)]
    for engine in used, unused:
        engine.process(quiet)
    assert used.stats().items == used.stats().keywords == 0
    for source in used._state.sources.values():
        assert b"item" not in source.save()
        assert not any(
            part["size"].any() for label, part in source.arrays(model.sizes).items() if "heads" in label
        )

    at, visitors = quiet[-1].timestamp, list(dict.fromkeys(event.visitor_id for event in old))
    fresh = []
    for number, visitor in enumerate(visitors[: numbers[0] - 1]):
        fresh.append(Event(visitor, "search", at, query=f"q{number % 5}", traits={"country": "D"}))
        fresh.append(Event(visitor, "view", at, f"new{number}"))
    again = [Event(event.visitor_id, "request", at, event.item_id, query=event.query) for event in fresh]

    def said(engine):
        engine.process(fresh)
        return [{(item.item_id, item.reason) for item in items} for items in lists(engine, again)]

    assert said(used) == said(unused)
    assert (model.items.end, model.keywords.end) == numbers


def test_all_at_once_on_a_site_whose_items_outgrow_the_engine():
    """Numbers are reused while sessions that hold them are still open."""
    events, scenarios = [], cycle([*STRATEGIES, "rerank"])
    for index, event in enumerate(traffic(visits=400)):
        item_ids = event.item_ids and tuple(f"{item_id} {index}" for item_id in event.item_ids)
        item_id = event.item_id and f"{event.item_id} {index // 40}"
        events.append(replace(event, item_id=item_id, item_ids=item_ids, scenario=next(scenarios)))

    def run(size):
        engine = Engine(EngineSettings(max_items=1000))
        engine.update_rules(RuleChange(name, Scenario(strategy=name)) for name in STRATEGIES)
        found = [
            each
            for start in range(0, len(events), size)
            for each in lists(engine, events[start : start + size])
        ]
        assert engine.stats().items < 1000 < len({event.item_id for event in events})
        return found

    whole = run(len(events))
    assert run(37) == whole
    assert all(item.item_id and not item.reason.endswith(" ") for items in whole for item in items)


@every_strategy
def test_lists_hold_only_eligible_items(make, name):
    engine, strategy = make(), find_strategy(name)
    engine.update_rules([RuleChange("no", Block(item_id="item3"))])
    never = {"item3", *(row.item_id for row in CATALOG if not row.available)}
    groups, done_with = {row.item_id: row.group for row in CATALOG}, defaultdict(set)
    for event, answer in zip(EVENTS, engine.process(EVENTS).recommendations, strict=True):
        items = answer.items
        own = {event.item_id, *(event.item_ids or ())}
        visit = answer.session_id
        if event.type in ("purchase", "dismiss"):
            done_with[event.user_id if event.type == "dismiss" else visit] |= own
        if strategy.reranks:
            assert set(ids(items)) <= own
            own = {event.item_id}
        assert not set(ids(items)) & (never | own | done_with[event.user_id] | done_with[visit])
        assert len({groups.get(item_id) or item_id for item_id in ids(items)}) == len(items)
        assert all(first.score >= second.score >= 0 for first, second in pairwise(items))
        assert not any("{}" in item.reason or item.reason.endswith(" ") for item in items)
        assert strategy.closed or len(items) == (event.options.top if event.options else 5)


@every_strategy
def test_bots_requests_and_events_without_consent_teach_nothing(make):
    disguises = [{"user_agent": "Googlebot/2.1"}, {"consent": False}, {"type": "request"}]
    mixed = []
    for index, (event, other) in enumerate(zip(EVENTS, traffic(visits=140, seed=1), strict=False)):
        if other.type != "request":
            disguise = disguises[index % 3] | {
                "visitor_id": f"noise{index % 9}",
                "timestamp": event.timestamp,
            }
            mixed.append(replace(other, item_ids=None, user_id=None, **disguise))
        mixed.append(event)
    answers = make().process(mixed).recommendations
    assert [each.items for each in answers if "noise" not in each.visitor_id] == lists(make(), EVENTS)


@every_strategy_that_only_counts
def test_one_session_adds_only_so_much(make):
    def after(rounds):
        engine = make()
        engine.process(EVENTS)
        pushed = [
            Event(
                "pusher", "add_to_cart", END + timedelta(seconds=second), f"item{second % 2 * 7}", user_id="p"
            )
            for second in range(2 * rounds)
        ]
        later = END + timedelta(hours=1)
        engine.process([*pushed, Event("closer", "enter", END + timedelta(minutes=10))])
        engine.close_sessions()
        found = lists(engine, probes("asker", later, options=ListOptions(top=20)))
        return {
            (n, place, item.item_id, item.reason): item.score
            for n, items in enumerate(found)
            for place, item in enumerate(items)
        }

    assert after(rounds=10) == pytest.approx(after(rounds=100), abs=2e-6)  # scores are rounded
