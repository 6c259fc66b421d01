from nextclick import Event
from nextclick.hosts.rounds import in_rounds
from tests.engine.clicks import START, at


def widgets(visitors, **fields):
    return [Event(visitor, "request", page_id="page", **fields) for visitor in visitors]


def test_first_lists_go_first_and_each_visitor_keeps_their_order():
    assert in_rounds(widgets("aaabbc"), [0] * 6) == [0, 3, 5, 1, 4, 2]


def test_events_far_apart_in_time_or_without_pages_stay_as_they_came():
    assert in_rounds(widgets("aab"), [0, 0, 3600]) == [0, 1, 2]
    assert in_rounds(widgets("aa") + widgets("b", timestamp=at(-3600)), [START.timestamp()] * 3) == [0, 1, 2]
    assert in_rounds([Event("a", "request")] * 2, [0, 0]) is None


def test_a_backlog_goes_in_rounds_a_few_seconds_at_a_time():
    assert in_rounds(widgets("aabbaabb"), [100, 100, 102, 102, 110, 110, 112, 112]) == [
        0,
        2,
        1,
        3,
        4,
        6,
        5,
        7,
    ]
