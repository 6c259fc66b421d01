from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from nextclick import Engine, Event
from nextclick.engine.sessions import tracker
from tests.engine.clicks import START, at, event, ids_for, restored, visits


def session_ids(output):
    return [answer.session_id for answer in output.recommendations]


@pytest.mark.parametrize("start", [0, 0.001, 0.123456, 7.7])
def test_exactly_thirty_minutes_continues_a_session_and_more_does_not(start):
    times = [start, start + 1800, start + 3600.001]
    output = Engine().process([event("ann", "a", seconds) for seconds in times])
    first, second, third = session_ids(output)
    assert first == second != third
    (closed,) = output.sessions
    assert (closed.started_at, closed.ended_at, closed.event_count) == (at(start), at(start + 1800), 2)
    assert [shown.recommendation_id for shown in closed.lists] == [
        answer.recommendation_id for answer in output.recommendations[:2]
    ]


def test_other_visitors_events_close_a_session_but_their_requests_do_not():
    engine = Engine()
    assert not engine.process([event("ann", "a"), event("bob", seconds=5000, type="request")]).sessions
    assert [each.visitor_id for each in engine.process([event("cy", "a", 5001)]).sessions] == ["ann"]
    assert engine.session("bob").event_count == 1


def test_ticks_close_sessions_and_make_no_event_late():
    engine = Engine()
    engine.process([event("ann", "a")])
    assert not engine.tick(1800).sessions
    assert len(engine.tick(1).sessions) == 1
    engine.tick(86400)
    assert len(set(session_ids(engine.process([event("bob", "a", 5), event("bob", "b", 9)])))) == 1
    assert [each.item_id for each in engine.neighbours("a")] == ["b"]


def test_ticks_close_a_session_of_requests_alone():
    engine = Engine()
    engine.process([event("ann", type="request")])
    assert len(engine.tick(1801).sessions) == 1


def test_an_event_out_of_order_joins_its_open_session():
    engine = Engine()
    assert len(set(session_ids(engine.process([event("ann", "a", 600), event("ann", "b", 0)])))) == 1
    assert (engine.session("ann").started_at, engine.session("ann").ended_at) == (at(0), at(600))


def test_a_late_copy_of_a_closed_sessions_first_event_starts_a_session_with_another_id():
    first, _, again = session_ids(
        Engine().process([event("ann", "a"), event("bob", "a", 4000), event("ann", "a")])
    )
    assert first != again


def test_a_backlog_is_learned_and_answered():
    engine = Engine()
    engine.process([event("live", "x", 2400)])
    backlog = visits("a b", "a b")
    output = engine.process(backlog, arrivals=[at(2400).timestamp()] * 4)
    assert len(output.recommendations) == 4 and len(set(session_ids(output))) == 2
    assert engine.neighbours("a")[0].after == pytest.approx(2, rel=1e-3)


def test_a_partition_that_lags_by_an_hour_keeps_its_sessions():
    engine = Engine()
    first = engine.process([event("ann", "a")], partition=0)
    assert not engine.process([event("bob", "a", 3600)], partition=1).sessions
    assert session_ids(engine.process([event("ann", "b", 60)], partition=0)) == session_ids(first)


@pytest.mark.parametrize("partitions", [(0, 1), (1, 0)])
def test_a_session_in_two_partitions_closes_in_the_lower_whichever_came_first(partitions):
    engine = Engine()
    engine.process([event("ann", "a")], partition=partitions[0])
    engine.learn([event("ann", "b", 1)], partition=partitions[1])
    assert engine.partition_of("ann") == 0 and not engine.tick(4000, partition=1).sessions
    assert [each.event_count for each in engine.tick(4000, partition=0).sessions] == [2]


@pytest.mark.parametrize("year", [1970, 9999])
def test_a_wrong_device_clock_closes_no_session_and_decays_no_count(year):
    engine = Engine()
    engine.process(visits("a b"))
    wrong = Event("odd", "view", datetime(year, 1, 1, tzinfo=UTC), "z")
    output = engine.process([wrong], arrivals=[at(2).timestamp()])
    assert len(output.recommendations) == 1 and not output.sessions
    assert engine.neighbours("a")[0].after == pytest.approx(1, rel=1e-4)


def test_arrival_dates_an_event_that_has_no_time_or_runs_ahead():
    events = [Event("ann", "view", None, "a"), event("bob", "a", 299), event("cy", "a", 301)]
    output = Engine().process(events, arrivals=[START.timestamp()] * 3)
    assert [answer.timestamp for answer in output.recommendations] == [START, at(299), START]
    assert events[0].timestamp is None and events[0].event_id is None


def test_bad_events_become_rejects_and_the_rest_are_answered():
    far = Event("ann", "view", datetime(9999, 1, 1), "a")
    given = [
        b"{",
        {"visitor_id": "null", "item_id": "a"},
        Event("ann", "view", None, "a"),
        far,
        event("ann", "a"),
    ]
    output = Engine().process(given)
    assert len(output.recommendations) == 1 and len(output.rejects) == 4
    assert [reject.reason for reject in output.rejects[2:]] == [
        "timestamp is missing",
        "timestamp is in the future",
    ]
    assert "visitor_id" in output.rejects[1].reason


def test_only_an_exact_copy_with_a_supplied_id_is_a_redelivery():
    sent, bare = event("ann", "a", event_id="1"), event("ann", "c")
    engine = Engine()
    output = engine.process(
        [sent, sent, replace(sent, item_id="b"), replace(sent, visitor_id="bob"), bare, bare]
    )
    assert (len(output.recommendations), output.redeliveries) == (5, 1)
    assert output.recommendations[-1].event_id != output.recommendations[-2].event_id
    engine.close_sessions()
    assert not engine.process([sent]).recommendations


def test_an_impression_is_kept_and_not_answered():
    engine = Engine()
    assert not engine.process([event("ann", type="impression", item_ids=("a", "b"))]).recommendations
    assert engine.session("ann").event_count == 1 and engine.stats().items == 0


def test_a_session_that_never_pauses_stays_bounded_and_stops_teaching():
    engine = Engine()
    engine.process([event("crawler", f"page-{number}", number * 600) for number in range(3000)])
    session = engine.session("crawler")
    assert session.event_count == 3000 and session.bot
    assert len(session.events) == len(session.lists) == tracker.MOST_STORED
    assert (session.events[0].item_id, session.events[-1].item_id) == ("page-0", "page-2999")
    assert len(session.profile.items) == 250 and not engine.neighbours("page-600")


def test_a_known_crawler_is_answered_and_teaches_nothing():
    engine = Engine()
    engine.process(visits("a b"))
    agent = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
    assert ids_for(engine, event("bot", "z", user_agent=agent), event("bot", "a", 1)) == ["b"]
    assert engine.stats().items == 2


def test_one_session_adds_a_capped_weight():
    engine = Engine()
    engine.process(
        [event("ann", query="tent")] + [event("ann", "ab"[step % 2], step * 5) for step in range(100)]
    )
    assert engine.neighbours("a")[0].after == pytest.approx(3, rel=1e-3)
    assert max(count.clicks for count in engine.top_keywords(9)) == pytest.approx(3, rel=1e-3)


def test_too_many_open_sessions_close_the_longest_idle(monkeypatch):
    monkeypatch.setattr(tracker, "MOST_OPEN", 2)
    output = Engine().process([event(who, "a", step) for step, who in enumerate(["ann", "bob", "ann", "cy"])])
    assert [each.visitor_id for each in output.sessions] == ["bob"]


def test_sessions_close_on_time_after_a_clock_was_a_day_ahead():
    engine, closed = Engine(), []
    engine.process(
        [event("early", "a", 86400), event("early", "b", 86401)], arrivals=[at(86401).timestamp()] * 2
    )
    engine = restored(engine)
    for minute in range(40):
        output = engine.process(
            [event(f"v{minute}", "a", minute * 60)], arrivals=[at(minute * 60).timestamp()]
        )
        closed += [session.visitor_id for session in output.sessions]
    assert {"early", "v0", "v5"} <= set(closed) and "v15" not in closed
