"""Carts, home pages and results: which questions are asked, and what the simple methods answer."""

import math
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.evaluation import evaluate
from nextclick.evaluation.compare import Trial
from nextclick.evaluation.simple import SimpleMethods
from nextclick.events.contract import Event
from nextclick.events.rules import ListOptions
from tests.evaluation.logs import LATER, MONDAY, order, scoring, visit

DAY = timedelta(days=1)


def questions(events, task):
    """For each: the event after which it is asked, if any; the items given; and the answers."""
    trial = Trial(scoring([*events, *visit("z", "Y Z", events[-1].timestamp + DAY)]))
    rows, ids = list(trial.log.actions()), list(trial.scorer.encoded.products.codes)
    return [
        (
            rows[each.asked_at].event_id if each.after else None,
            " ".join(each.item_ids),
            " ".join(ids[code] for code in each.answers),
        )
        for each in trial.scorer.questions
        if each.task == task
    ]


def test_a_cart_is_asked_where_it_last_changed():
    assert questions(visit("v", "A A+ B B+ A- C C+ B+"), "cart") == [("v1", "A", "B"), ("v4", "B", "C")]


def test_the_hidden_line_of_an_order_was_never_in_the_cart():
    assert questions([*visit("v", "A+"), order("v", "A B", LATER)], "cart") == [(None, "A", "B")]
    assert questions([*visit("v", "A+ B+"), order("v", "A B", LATER)], "cart") == [("v0", "A", "B")]


def test_an_order_may_come_line_by_line():
    lines = [replace(event, order_id=id) for event, id in zip(visit("v", "A! B! C! D!"), "1112", strict=True)]
    assert questions(lines, "cart") == [("v0", "A", "B"), ("v1", "A B", "C")]


def test_home_is_asked_of_people_who_return():
    first = [replace(event, user_id="ann") for event in visit("laptop", "A")]
    again = [replace(event, user_id="ann") for event in visit("phone", "? B C", MONDAY + DAY)]
    events = [
        *first,
        *visit("v", "A"),
        *again,
        *visit("new", "D", LATER + DAY),
        order("v", "E F", LATER + DAY),
    ]
    assert questions(events, "home") == [(None, "", "B"), (None, "", "E F")]


@pytest.mark.parametrize(
    "page",
    [
        {"type": "search", "query": "sun"},
        {"type": "impression"},
        {"type": "request", "options": ListOptions(strategy="rerank")},
    ],
)
def test_a_page_of_results_is_answered_by_its_first_click(page):
    shown = Event("v", timestamp=MONDAY, item_ids=("A", "B", "C"), **page)
    assert questions([shown, *visit("v", "B B$ C", LATER)], "results") == [(None, "A B C", "B")]
    assert questions([shown, *visit("v", "D B", LATER)], "results") == []


def test_the_engine_is_asked_as_a_site_would_and_before_it_knows_the_answer(monkeypatch):
    sent, process = [], Engine.process
    monkeypatch.setattr(
        Engine, "process", lambda self, batch: sent.append((self, batch)) or process(self, batch)
    )
    page = Event("v", "impression", MONDAY + DAY, item_ids=("B", "C"))
    evaluate(scoring([page, *visit("v", "C C+ D+", MONDAY + DAY)], history=visit("v", "A")))
    last = [
        event for engine, batch in sent if engine is sent[-1][0] for event in batch if event.visitor_id == "v"
    ]
    assert [
        (e.scenario, e.options and e.options.strategy, e.item_ids) if e.type == "request" else e.item_id
        for e in last
    ] == [
        "A",
        ("home", None, None),
        (None, "rerank", ("B", "C")),
        "C",
        "C",
        ("cart", None, ("C",)),
        "D",
    ]


def test_a_log_of_orders_alone_is_scored():
    pairs = [f"tea{n} pot{n}" for n in range(10)]
    log = [order(f"v{n % 10}", pairs[n % 10], MONDAY + n * 4 * DAY) for n in range(200)]
    evaluation = evaluate(log, ["learned", "popular", "vstan-live"])
    found = evaluation.as_json()
    assert {name: list(tasks) for name, tasks in found.items()} == {
        name: ["cart", "home"] for name in ("learned", "popular")
    }
    assert found["learned"]["cart"]["cases"] == 40
    assert found["learned"]["cart"]["hr@5"] > 0.9 > found["popular"]["cart"]["hr@5"]
    assert found["learned"]["cart"]["simple_methods"]["basket-cosine"]["mrr@20"] == 1
    assert found["learned"]["home"]["simple_methods"]["own-counts"]["mrr@20"] == 1
    with pytest.raises(NextclickError, match="only for cart, home"):
        evaluate(log, ["vstan-live"])


def test_results_are_scored_beside_the_given_order():
    page = Event("v", "search", LATER, query="sun", item_ids=("A", "B", "C", "D"))
    evaluation = evaluate(scoring([page, *visit("v", "C", LATER)], history=visit("v", "C D X")))
    found = evaluation.as_json()["learned"]["results"]
    assert {name: each["mrr@20"] for name, each in found["simple_methods"].items()} == {
        "seen-first": 0.5,
        "as-given": 0.3333,
    }
    assert found["hr@5"] == 1


def plain_scores(orders, now, cart):
    """By the formulas at the top of simple.py, for the visitor and time of the order `now`."""

    def counts(some, days):
        found = Counter()
        for each in some:
            found.update(
                dict.fromkeys(each.item_ids, 0.5 ** ((now.timestamp - each.timestamp) / (days * DAY)))
            )
        return found

    def together(*items):
        return sum(
            counts([each], 90)[items[0]] / math.sqrt(len(each.item_ids))
            for each in orders
            if set(items) <= set(each.item_ids)
        )

    own, trend = counts([each for each in orders if each.visitor_id == now.visitor_id], 90), counts(orders, 7)
    recent, scores = (
        counts(orders, 1 / 144),
        {"own-counts": {}, "blend": {}, "basket-cosine": {}, "unseen-popular": {}},
    )
    clicked = [item for each in orders if each.visitor_id == now.visitor_id for item in each.item_ids]
    scores["last-viewed"] = {item: place for place, item in enumerate(clicked) if item not in cart}
    for item in trend.keys() - cart:
        share = trend[item] / max(trend.values())
        cosine = sum(
            together(item, held) ** 2 / together(item) / together(held) for held in cart if held in trend
        )
        scores["own-counts"][item] = own[item] + share / 2
        scores["blend"][item] = (
            math.log(cosine + 0.002) + 1.5 * math.log(own[item] + 0.4) + 0.3 * math.log(share + 0.01)
        )
        if cosine:
            scores["basket-cosine"][item] = cosine
        if item not in own:
            scores["unseen-popular"][item] = recent[item]
    return scores


ORDERS = st.tuples(
    st.sampled_from("uvw"),
    st.lists(st.sampled_from("ABCDEFG"), min_size=2, max_size=4, unique=True),
    st.integers(1, 200),
)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(ORDERS, min_size=5, max_size=15))
def test_the_simple_methods_follow_their_formulas(drawn):
    log, now = [], MONDAY
    for visitor, items, hours in drawn:
        log.append(order(visitor, " ".join(items), now := now + timedelta(hours=hours)))
    scorer = Trial(log).scorer
    model, ids = SimpleMethods(scorer.encoded, scorer.eligibility, 3), list(scorer.encoded.products.codes)
    for question in scorer.questions:
        expected = plain_scores(log[: question.row], log[question.row], set(question.item_ids))
        for name, codes in model.lists(question):
            best = sorted(expected[name].values(), reverse=True)[:3]
            assert [expected[name][ids[code]] for code in codes] == pytest.approx(best), name
