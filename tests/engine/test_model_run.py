"""The models run in a thread while the next chunk gathers, and that changes nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nextclick import Engine, EngineSettings
from nextclick.engine import pipeline
from nextclick.events.rules import Boost, Campaign, Cap, Filter, ListOptions, Pin
from nextclick.simulator import TravelSite
from tests.engine.clicks import follow, logs, run, set_rules

SITE = TravelSite(seed=3)


class Timed:
    """In place of the thread, for the two extremes of its timing."""

    def __init__(self, *_, late):
        self.late = late

    def submit(self, work):
        done = None if self.late else work()
        return SimpleNamespace(result=lambda: done or work())

    def shutdown(self):
        pass


TIMINGS = {"real": ThreadPoolExecutor, "early": partial(Timed, late=False), "late": partial(Timed, late=True)}
every_timing = pytest.mark.parametrize("timing", TIMINGS)


def in_chunks(patch, steps, timing):
    patch.setattr(pipeline, "_CHUNK", steps)
    patch.setattr(pipeline, "ThreadPoolExecutor", TIMINGS[timing])


def untidy_traffic():
    """With all that makes the engine add to its tables as it plans: new items, filters and strategies."""
    chance, events = Random(0), []
    strategies = [None, None, None, "popular", "mixed(learned, popular)"]
    for number, event in enumerate(SITE.events(120)):
        cheap = (Filter("price", max=chance.randrange(60, 300)),) * (chance.random() < 0.3)
        changes = {
            "options": ListOptions(strategy=chance.choice(strategies), filters=cheap),
            "page_id": chance.choice([None] * 9 + [str(number // 100)]),
            "user_id": chance.choice([None] * 60 + ["ann", "bob"]),
            "item_id": event.item_id and chance.choice([event.item_id] * 20 + [f"new-{number}"]),
        }
        events.append(replace(event, **changes))
    return events


def shop():
    engine, rows = Engine(EngineSettings(partial_catalog=True)), SITE.catalog()
    engine.update_catalog(rows)
    set_rules(
        engine,
        a=Campaign(filters=(Filter("price", max=90),)),
        b=Boost(by="stars"),
        c=Cap(attribute="destination", most=2),
        d=Pin(item_id=rows[0].item_id, position=3),
    )
    return engine


@pytest.fixture(scope="module")
def one_by_one():
    engine, events = shop(), untidy_traffic()
    return events, run(engine, events, 1), engine.stats(), engine.ranker_stats()


@every_timing
@pytest.mark.parametrize("steps", [1, 9])
def test_chunks_give_what_single_events_do(one_by_one, monkeypatch, timing, steps):
    engine, (events, *expected) = shop(), one_by_one
    in_chunks(monkeypatch, steps, timing)
    assert [run(engine, events, len(events)), engine.stats(), engine.ranker_stats()] == expected


@every_timing
@settings(max_examples=10)
@given(logs(), st.integers(1, 6))
def test_any_log_gives_the_same_to_an_owner_and_a_follower(timing, events, steps):
    expected = run(Engine(), events, 1)
    with pytest.MonkeyPatch.context() as patch:
        in_chunks(patch, steps, timing)
        assert run(Engine(), events) == expected
        owner, follower = Engine(), Engine()
        owner.process(events, record=True)
        follow(owner, follower)
    assert list(follower.open_sessions()) == list(owner.open_sessions())


def model_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("models")]


def test_a_call_leaves_no_thread_even_if_it_is_interrupted(monkeypatch):
    engine, events, seen = Engine(), list(SITE.events(200, days=1)), []
    add = pipeline.Pipeline._add_with_list

    def add_until_interrupted(self, current, event, time, position, flags):
        if position == 700:
            seen.extend(model_threads())
            raise KeyboardInterrupt
        add(self, current, event, time, position, flags)

    assert len(Engine().process(events).positions) > 700 and not model_threads()
    monkeypatch.setattr(pipeline.Pipeline, "_add_with_list", add_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        engine.process(events)
    assert len(seen) == 1 and not model_threads()


def test_an_error_in_the_thread_reaches_the_caller(monkeypatch):
    def fail(*_):
        raise MemoryError(threading.current_thread().name)

    monkeypatch.setattr("nextclick_models.pipeline.run", fail)
    with pytest.raises(MemoryError, match="models"):
        Engine().process(list(SITE.events(200, days=1)))
    assert not model_threads()
