"""Packed sessions and JSON from arrays, against plain objects and msgspec."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nextclick import CatalogRow, Engine, Event
from nextclick.engine.sessions import open_session
from nextclick.events.contract import Profile, Session, ShownList
from nextclick.events.rules import Boost, Campaign, Experiment, Pin, Variant
from nextclick.simulator import TravelSite
from tests.engine.clicks import at, event, logs, run, set_rules

TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\r\u2028'), min_size=1, max_size=12)
SPLIT = Experiment(
    variants=(Variant("one", "learned"), Variant("two", "popular"), Variant("none", "holdout"))
)


def assert_same_json(output):
    assert output.recommendations_json == list(map(msgspec.json.encode, output.recommendations))
    assert output.sessions_json == list(map(msgspec.json.encode, output.sessions))


@settings(max_examples=25)
@given(logs(), st.lists(TEXTS, min_size=14, max_size=14, unique=True), st.booleans())
def test_json_from_arrays_is_what_msgspec_writes(events, texts, has_rules):
    engine, names = Engine(), dict(zip("abcdefghij", texts, strict=False))
    engine.update_catalog(CatalogRow(f"{key}{text}", title=text) for key, text in names.items())
    if has_rules:
        pin, campaign = Pin(item_id=f"a{texts[0]}", name=texts[10]), Campaign(item_id=f"b{texts[1]}")
        huge = Boost(item_id=f"c{texts[2]}", factor=1000)
        set_rules(engine, **{f"pin{texts[11]}": pin}, campaign=campaign, boost=huge, split=SPLIT)
    for each in events:
        each.visitor_id += texts[12]
        each.item_id = each.item_id and each.item_id + names[each.item_id]
        each.query = each.query and texts[13]
    assert_same_json(engine.process(events))
    assert_same_json(engine.close_sessions())


def test_so_it_is_on_a_sites_traffic():
    site, engine = TravelSite(seed=2), Engine()
    engine.update_catalog(site.catalog())
    assert_same_json(engine.process(list(site.events(150))))


@settings(max_examples=25)
@given(logs(), st.booleans())
def test_a_closed_session_holds_the_events_and_lists_that_were_given_out(events, has_rules):
    engine = Engine()
    if has_rules:
        set_rules(engine, pin=Pin(item_id="a"), split=SPLIT)
    output = engine.process(events)
    sessions = [*output.sessions, *engine.close_sessions().sessions]
    for session in sessions:
        own = [place for place, each in enumerate(output.session_ids) if each == session.session_id]
        assert session.lists == [output.lists[place] for place in own]
        answered = [each for each in session.events if each.type != "impression"]
        sent = [(output.answered[place], output.lists[place].event_id) for place in own]
        assert answered == [replace(each, event_id=event_id) for each, event_id in sent]
        assert session.event_count == len(session.events)
    consenting = sum(each.consent for each in events)
    assert sum(each.event_count for each in sessions) == consenting - output.redeliveries


def test_how_much_of_a_session_stays_packed_changes_nothing(monkeypatch):
    events = list(TravelSite(seed=3).events(60))
    for number, each in enumerate(events):
        each.page_id = f"page-{number // 40}"
    engines = Engine(), Engine()
    packed = run(engines[0], events)
    monkeypatch.setattr(open_session, "LONGEST_LOG", 300)
    assert run(engines[1], events) == packed and engines[0].stats() == engines[1].stats()


def test_an_open_session_is_a_copy_that_later_events_leave_alone():
    engine = Engine()
    [shown] = engine.process([event("ann", "tent", event_id="1")]).lists
    session = engine.session("ann")
    engine.process([event("ann", "stove", 60)])
    lists = [ShownList(shown.recommendation_id, "1", "default", (), ())]
    events, profile = [Event("ann", "view", at(0), "tent", "1")], Profile({"tent": 1}, clicks=1)
    assert session == Session(session.session_id, "ann", at(0), at(0), 1, events, profile, lists)


def test_a_preview_never_draws_a_new_item():
    engine = Engine()
    engine.update_catalog(CatalogRow(f"old{n}") for n in range(9))
    engine.process([event("ann", f"old{n}") for n in range(9)])
    engine.update_catalog([CatalogRow("new")])
    previews = (engine.preview([event("", None, seconds, "request")]) for seconds in range(200))
    assert not any(item.source == "new" for items in previews for item in items)
