import io

import pytest

from nextclick import CatalogRow, Engine, EngineSettings, NextclickError
from nextclick.engine.sessions import visitors
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import Block
from tests.engine.clicks import at, event, ids_for, restored, run, set_rules, visits

DAY = 86400


def test_idle_items_and_keywords_are_forgotten_and_leave_nothing_to_their_numbers_next_owners():
    engine = Engine()
    engine.update_catalog([CatalogRow("listed")])
    engine.process([event("ann", query="old"), event("ann", "old"), event("ann", "listed")])
    engine.process(
        [event("bob", "x", 100 * DAY), event("bob", "x", 108 * DAY), event("cy", "new", 108 * DAY)]
    )
    assert (engine.stats().items, engine.stats().keywords) == (3, 0)
    assert not engine.neighbours("listed") and not engine.neighbours("new") and not engine.keywords("new")
    assert "history" not in engine.process([event("ann", "listed", 108 * DAY)]).lists[0].sources


def test_ever_new_items_and_visitors_level_off_whatever_the_batch_size(monkeypatch):
    monkeypatch.setattr(visitors, "MOST_REMEMBERED", 50)
    events = [each for n in range(1500) for each in visits(f"steady i{n} j{n} banned", seconds=n * 100)]
    engines = [Engine(EngineSettings(max_items=1000)) for _ in range(2)]
    for engine in engines:
        set_rules(engine, block=Block(item_id="banned"))
    answers = run(engines[0], events, 13)
    assert answers == run(engines[1], events, 5000)
    assert not any(item["item_id"] == "banned" for answer in answers[0] for item in answer["items"])
    assert 800 < engines[0].stats().items < 1000 and engines[0].neighbours("i1499")
    assert engines[0]._state.model.history.end < 100


def test_a_catalog_that_outgrows_the_limit_names_the_setting():
    with pytest.raises(NextclickError, match=r"engine\.max_items"):
        Engine(EngineSettings(max_items=1000)).update_catalog(CatalogRow(str(n)) for n in range(1000))


def test_erasure_drops_a_visitor_and_holds_through_a_restore_and_a_replay():
    history = [
        event("secret-visitor", "a", user_id="secret-user"),
        event("secret-visitor", "b", 4000, "purchase"),
    ]
    engine, file = Engine(), io.BytesIO()
    engine.process(history)
    engine.erase(visitor_hash("secret-visitor"), at(5000))
    engine.snapshot(file)
    assert b"secret" not in file.getvalue()
    engine = restored(engine)
    assert engine.session("secret-visitor") is None and not engine.excluded("secret-visitor")
    again = engine.process(history)
    assert not again.recommendations and [reject.original for reject in again.rejects] == ["", ""]
    assert engine.process([event("secret-visitor", "z", 5001)]).lists[0].sources == ("popular", "popular")
    assert [each.event_count for each in engine.close_sessions().sessions] == [1]


def test_erasure_reaches_earlier_visits_when_the_open_one_has_only_an_impression():
    engine = Engine()
    engine.process([event("ann", "a"), event("ann", seconds=4000, type="impression")])
    engine.erase(visitor_hash("ann"), at(5000))
    model = engine._state.model
    assert not model.history.arrays(model.sizes)["recent"]["size"].any()


def test_only_the_latest_marks_of_erasure_are_kept(monkeypatch):
    monkeypatch.setattr("nextclick.engine.sessions.tracker.MOST_ERASED", 3)
    engine, keys = Engine(), [visitor_hash(str(number)) for number in range(5)]
    for key in keys:
        engine.erase(key, at(0))
    assert list(engine.erasures) == keys[2:]


def test_an_erasure_that_comes_late_spares_the_visit_begun_since():
    engine = Engine()
    engine.process([event("ann", "a"), event("ann", "b", 4000)])
    engine.erase(visitor_hash("ann"), at(3000))
    assert sorted(engine.process([event("ann", "c", 4001)]).lists[0].sources) == ["popular", "session"]


def test_adopting_a_generation_swaps_the_counts_and_keeps_sessions_catalog_and_rules():
    live, rebuilt = Engine(EngineSettings(partial_catalog=True)), Engine()
    good = [*visits("a b c d"), event("ann", "a", 9)]
    live.process([*visits("a bug", "a bug", seconds=1), *good])
    live.update_catalog([CatalogRow("c", available=False)])
    set_rules(live, block=Block(item_id="d"))
    rebuilt.learn(good, practise=True)
    open_before = [session.session_id for session in live.open_sessions()]
    live.adopt(rebuilt)
    assert [session.session_id for session in live.open_sessions()] == open_before
    assert ids_for(live, event("bob", "a", 10)) == ["b"]
    live.process([event("ann", "e", 11), event("visitor-1-0", "b", 11)])
    assert [each.item_id for each in live.neighbours("e")] == ["a"]
