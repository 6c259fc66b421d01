"""Traffic that does not count, and the form that a log comes in, change no figure."""

from datetime import timedelta
from functools import cache

import msgspec
import polars as pl
import pytest
from msgspec.structs import replace

from nextclick.errors import NextclickError
from nextclick.evaluation import evaluate, score_lists
from nextclick.evaluation.tables import introduction
from nextclick.events.contract import Event
from nextclick.simulator import TravelSite
from tests.evaluation.logs import LATER, scoring, visit

EVENTS = list(TravelSite().events(150))
CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"


def figures(log):
    evaluation = evaluate(log, ["learned", "vstan-live"])
    for result in evaluation.results.values():
        result.microseconds = None
    return evaluation.as_json(), evaluation.sessions, evaluation.items, evaluation.events


clean = cache(lambda: figures(EVENTS))


def after_each(make, kind=None):
    return [
        each for event in EVENTS for each in ([event, make(event)] if kind in (None, event.type) else [event])
    ]


def crawl(count, step, **fields):
    start = EVENTS[-30].timestamp
    return [
        Event("robot", "view", start + n * timedelta(seconds=step), f"page{n % 3}", **fields)
        for n in range(count)
    ]


UNTIDY = {
    "a crawler by name": lambda: EVENTS + crawl(30, 10, user_agent=CRAWLER),
    "a crawler by pace": lambda: EVENTS + crawl(200, 0.1),
    "redeliveries": lambda: after_each(lambda event: event),
    "no consent": lambda: after_each(
        lambda e: replace(e, item_id="other", event_id=None, consent=False), "view"
    ),
    "impressions": lambda: after_each(
        lambda e: Event(
            e.visitor_id, "impression", e.timestamp, recommendation_id="r", item_ids=("h101", "h102")
        )
    ),
    "requests": lambda: after_each(lambda e: Event(e.visitor_id, "request", e.timestamp, "h101"), "search"),
    "requests for e-mails": lambda: after_each(lambda e: Event(f"mail{e.event_id}", "request", e.timestamp)),
}


@pytest.mark.parametrize("kind", UNTIDY)
def test_what_does_not_count_changes_nothing(kind):
    assert figures(UNTIDY[kind]()) == clean()


def test_it_says_what_it_left_out():
    log = [*EVENTS, *crawl(30, 10, user_agent=CRAWLER), *EVENTS[-2:], replace(EVENTS[0], consent=False)]
    said = introduction(evaluate(log, ["vstan-live"]))
    assert said[1] == "Events left out: 30 from crawlers, 2 sent again, 1 without consent."


def test_a_log_of_only_crawlers_says_so():
    with pytest.raises(NextclickError, match="30 are from crawlers"):
        evaluate(crawl(30, 10, user_agent=CRAWLER))


@pytest.mark.parametrize("kind", ["dismiss", "remove_from_cart", "refund", "sign_out"])
def test_only_browsing_is_a_step(kind):
    search, first, second = visit("v", "? A B")
    between = [Event("v", kind, event.timestamp, "X") for event in (search, first)]
    log = scoring([search, between[0], first, between[1], second])
    tasks = score_lists(log, {"v0": ["A"], "v1": ["B"]}).scores.tasks
    assert [(each["hr@5"].cases, each["hr@5"].value) for each in tasks.values()] == [(1, 1)] * 3


@pytest.mark.parametrize("form", [list, iter, pl.DataFrame, pl.LazyFrame])
def test_a_log_may_be_mappings_or_a_data_frame(form):
    log = scoring(visit("v", "1 2 3", LATER), history=visit("w", "1 2"))
    rows = [
        {
            "visitor_id": e.visitor_id,
            "type": e.type,
            "timestamp": e.timestamp,
            "item_id": e.item_id and int(e.item_id),
        }
        for e in log
    ]
    catalog = form([{"item_id": number} for number in (1, 2, 3)])
    found = evaluate(form(rows), ["vstan-live"], catalog=catalog).as_json()["vstan-live"]["next"]
    assert (found["cases"], found["hr@5"]) == (2, 0.5)


def test_a_wrong_event_is_named():
    rows = msgspec.to_builtins(visit("v", "A B"))
    with pytest.raises(NextclickError, match="visitor_id is missing"):
        evaluate([*rows, {"item_id": "A"}])
    with pytest.raises(NextclickError, match="Event 3 has no timestamp"):
        evaluate([*rows, {"visitor_id": "v", "item_id": "A"}])
