"""Each measure on an example that can be checked by hand."""

from datetime import timedelta

import pytest

from nextclick.errors import NextclickError
from nextclick.evaluation import score_lists
from nextclick.events.contract import Event
from tests.evaluation.logs import LATER, MONDAY, scoring, visit


def score(events, history=(), goal="purchase", **lists):
    lists = lists or {"v0": "A"}
    return score_lists(scoring(events, history), {id: text.split() for id, text in lists.items()}, goal=goal)


def test_the_three_tasks():
    tasks = score(visit("v", "? A A$ B A C"), v0="B A", v1="A C D B", v3="A", v4="B C").scores.tasks
    # next: B is 3rd once A is hidden, A is 1st, C is 2nd. new: B is 3rd; C is 1st, as B has been seen.
    assert (tasks["next"]["mrr@20"].cases, tasks["new"]["mrr@20"].cases) == (3, 2)
    assert tasks["next"]["mrr@20"].value == pytest.approx((1 / 3 + 1 + 1 / 2) / 3)
    assert tasks["new"]["ndcg@20"].value == pytest.approx((0.5 + 1) / 2)
    assert tasks["search"]["mrr@20"].value == 0.5


@pytest.mark.parametrize(("gap_s", "cases"), [(1800, 2), (1801, 1)])
def test_a_session_ends_after_more_than_thirty_minutes(gap_s, cases):
    events = visit("v", "A B") + visit("v", "C", MONDAY + timedelta(seconds=1 + gap_s))
    assert score(events).scores.tasks["next"]["hr@5"].cases == cases


def test_coverage_and_long_tail_share():
    result = score(visit("v", "A B", LATER), history=visit("w", "A C A D A E"), v0="B C D", v1="A")
    assert result.coverage == 4 / 5
    assert result.long_tail_share == 3 / 4  # A alone is the most clicked fifth


def test_shortcut_gain():
    # After A, D skips B and C. After B, C skips nothing. After C, nothing later is shown.
    gain = score(visit("v", "A B C D"), v0="B D", v1="C", v2="A").shortcut_gain
    assert (gain.value, gain.cases) == ((2 + 0) / 2, 2)


def test_hit_accuracy():
    # The mean is 7/4 clicks, so A, C and D are of interest. The list after A holds D; that after C does not.
    found = score(visit("v", "A A$ B C C$ D D!"), v1="B D", v4="A B").scores.hit_accuracy
    assert (found.value, found.cases) == (0.5, 2)


def test_similar_item_accuracy():
    # In the history A and B weigh 1/3 each and C -2/3: B is similar to A; C and the unknown D are not.
    history = visit("w", "A A B B C")
    found = score(visit("v", "E A A$", LATER), history, v2="B C D").scores.similar_item_accuracy
    assert (found.value, found.cases) == (pytest.approx(1 / 3), 3)


def test_step_reduction():
    # v is shown B with two of three searches to come; w, who searches once, never is.
    scores = score(visit("v", "? A ? ? B B! ?") + visit("w", "? B B!", LATER), v1="B", v3="B").scores
    assert (scores.step_reduction.value, scores.searches) == ((2 + 0) / 2, (3 + 1) / 2)


def test_the_goal_can_be_an_earlier_step():
    events = visit("v", "? ? A A$")
    assert score(events, v0="A").scores.step_reduction is None
    assert score(events, goal="price_check", v0="A").scores.step_reduction.value == 1


def test_an_order_of_several_items_reaches_the_goal():
    order = Event("v", "purchase", LATER, item_ids=("A", "B"))
    assert score([*visit("v", "? ? A"), order], v0="B").scores.step_reduction.value == 1


def test_sessions_are_tested_by_the_day_they_start():
    friday_night = MONDAY + timedelta(days=4, hours=11, minutes=59, seconds=59)
    events = visit("v", "A B C", friday_night) + visit("w", "A B", friday_night + timedelta(hours=9))
    tested = score(events, v0="B", v1="C").day_types["all"]
    rates = {days: scores.tasks["next"]["hr@5"].value for days, scores in tested.items()}
    assert rates == {"all": pytest.approx(2 / 3), "weekdays": 1, "weekends": 0}


@pytest.mark.parametrize("events", [[], visit("v", "A"), visit("v", "? ? ? ? ?"), visit("v", "A A A A A")])
def test_a_log_with_no_cases_says_so(events):
    with pytest.raises(NextclickError, match=r"nothing to score|no events"):
        score_lists(events, [])


def test_events_may_come_in_any_order():
    log, lists = scoring(visit("v", "A B C")), [("v0", ["B"]), ("v1", ["A", "C"])]
    assert score_lists(log[::-1], lists).scores.tasks["next"]["mrr@20"].value == 0.75
