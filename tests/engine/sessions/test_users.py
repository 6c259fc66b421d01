import io

import pytest

from nextclick import Engine, EngineSettings
from nextclick.events.contract import user_visitor, visitor_hash
from nextclick.events.rules import ListOptions
from tests.engine.clicks import at, event, ids_for, restored, visits

HOUR = 3600


def recent(engine, device, seconds, **fields):
    return ids_for(
        engine, event(device, seconds=seconds, type="request", scenario="recently_viewed", **fields)
    )


def saved(engine):
    file = io.BytesIO()
    engine.snapshot(file)
    return file.getvalue()


@pytest.mark.parametrize("strategy", ["learned", "returning", "popular"])
def test_a_second_device_has_the_users_history_and_exclusions(strategy):
    engine = Engine(EngineSettings(strategy=strategy))
    engine.process(visits("tv radio tent mat", "tv radio tent mat"))
    engine.process(
        [
            event("phone", "tent", 10),
            event("phone", "tv", 11, "purchase"),
            event("phone", "radio", 12, "dismiss", user_id="u1"),
        ]
    )
    engine = restored(engine)
    assert sorted(ids_for(engine, event("laptop", seconds=2 * HOUR, type="enter", user_id="u1"))) == [
        "mat",
        "tent",
    ]
    assert recent(engine, "laptop", 2 * HOUR + 1) == ["tent"]


def test_a_user_can_be_asked_for_without_a_device_and_that_is_no_visit():
    engine = Engine()
    engine.process([event("phone", "tent", user_id="u1")])
    before = engine.stats()
    asking = event(user_visitor("u1"), seconds=9, type="request", scenario="recently_viewed", user_id="u1")
    assert [item.item_id for item in engine.lists_for([asking])[0].items] == ["tent"]
    assert engine.stats() == before


@pytest.mark.parametrize("leaving", [{"type": "sign_out"}, {"type": "enter", "user_id": "u2"}])
def test_a_shared_device_never_shows_one_users_history_to_the_next(leaving):
    engine = Engine()
    engine.process(
        [
            event("kiosk", "ring", user_id="u1"),
            event("kiosk", "hat", 1, "dismiss"),
            event("kiosk", seconds=5, **leaving),
        ]
    )
    assert recent(engine, "kiosk", 6) == recent(engine, "kiosk", 5 * HOUR) == engine.excluded("kiosk") == []
    assert recent(engine, "kiosk", 6 * HOUR, user_id="u1") == ["ring"]


def test_a_later_visit_on_a_linked_device_is_the_users():
    engine = Engine()
    engine.process([event("phone", "a", user_id="u1")])
    engine = restored(engine)
    engine.process([event("phone", "b", 2 * HOUR)])
    assert engine.session("phone").user_id == "u1"


def test_one_call_erases_a_user_on_every_device_with_what_only_they_typed():
    engine = Engine()
    engine.process(
        [
            event("phone", query="rare ailment", user_id="secret-user"),
            event("phone", "pills", 1),
            event("phone", "tv", 2, "purchase"),
            event("laptop", "mat", 3, "dismiss", user_id="secret-user"),
            event("bob", seconds=4, query="tent"),
            event("phone", seconds=5, query="tent"),
            event("bob", "tent", 6),
        ]
    )
    key = visitor_hash(user_visitor("secret-user"))
    assert sorted(engine.erase(key, at(10))) == sorted(map(visitor_hash, ("phone", "laptop")))
    assert engine.erase(key, at(10)) == []
    assert not any(text in saved(engine) for text in (b"ailment", b"secret-user", b"laptop"))
    assert {each.value for each in engine.top_keywords(9)} == {"tent"}
    assert recent(engine, "tablet", 20, user_id="secret-user") == engine.excluded("tablet") == []


@pytest.mark.parametrize("query", ["ann@mail.example", "+39 02 1234567"])
def test_an_address_or_a_phone_number_is_never_learned(query):
    engine = Engine()
    engine.process([each for who in "uvw" for each in (event(who, query=query), event(who, "invoice", 1))])
    asking = event("spy", seconds=2, query=query, options=ListOptions(strategy="keywords"))
    assert engine.stats().keywords == 0
    assert {item.source for item in engine.process([asking]).recommendations[0].items} == {"popular"}
