"""Another recommender's lists beside ours, and what was later bought."""

import json
from datetime import timedelta

import msgspec
import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from nextclick.cli.app import build
from nextclick.errors import NextclickError
from nextclick.evaluation import evaluate, score_lists
from nextclick.evaluation.tables import sales_conclusion
from nextclick.events.contract import CatalogRow, Event, OrderLine
from nextclick.simulator import TravelSite
from tests.evaluation.logs import LATER, MONDAY, order, scoring, visit

DAY = timedelta(days=1)
LOG = scoring([replace(event, event_id=str(n)) for n, event in enumerate(visit("v", "1 2 3"), 7)])
FILES = {
    "plain.jsonl": '{"event_id": 7, "item_ids": [2]}\n{"event_id": 8, "item_ids": [1, 3]}',
    "replay.jsonl": '{"event_id": "7", "items": [{"item_id": "2"}]}\n'
    '{"event_id": "8", "items": [{"item_id": "1"}, {"item_id": "3"}]}',
    "wide.csv": "Event ID;Item IDs\n7;2\n8;1|3\n8;3\n",
    "long.csv": "event_id,item_id,rank\n8,3,10\n7,2,0\n8,1,9\n",
    "by-time.csv": 'visitor_id,timestamp,items\nv,2025-03-03T11:59:59.8Z,2\nv,2025-03-03T12:00:01.2Z,"1,3"\n',
}


def nextclick(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False).stdout


def mrr(lists):
    return score_lists(LOG, lists).scores.tasks["next"]["mrr@20"].value


@pytest.mark.parametrize("name", FILES)
def test_each_form_of_file(name, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    assert mrr(tmp_path / name) == 0.75


@pytest.mark.parametrize(
    "lists",
    [
        [(7, [2]), (8, [1, 3])],
        {np.int64(7): np.array([2]), 8.0: (1.0, 3.0)},
        pl.DataFrame({"event_id": [7, 8], "item_ids": [[2], [1, 3]]}),
    ],
)
def test_ids_may_be_numbers(lists):
    assert mrr(lists) == 0.75


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([], "no lists"),
        ([("e7", ["2"])], "No list matches .* 2025-03-03 12:00.* event_id .e7"),
        ([("7", ["sku-2"])], "such as .sku-2"),
        ([{"event_id": "7", "products": ["2"]}], "empty"),
        ([{"item_ids": ["2"]}], "list 1: it needs an event_id"),
        ([{"event_id": "7", "item_id": "2"}], "item_id has no rank"),
        ([{"event_id": "7", "items": [{"sku": "2"}]}], "an item has no item_id"),
    ],
)
def test_lists_that_would_score_nothing_are_refused(lists, message):
    with pytest.raises(NextclickError, match=message):
        mrr(lists)


def test_our_own_replayed_lists_tie_with_ours(tmp_path):
    site = TravelSite()
    log, lists, page = (tmp_path / name for name in ("log.jsonl", "lists.parquet", "page.html"))
    log.write_bytes(msgspec.json.Encoder().encode_lines(list(site.events(300))))
    nextclick("replay", log, "--top", 10, "--out", lists)
    found = json.loads(
        nextclick("evaluate", log, "--lists", lists, "--strategy", "learned", "--json", "--out", page)
    )
    for measure in ("cases", "hr@20", "mrr@20", "revenue_foreseen", "coverage"):
        assert found["logged"]["next"][measure] == found["learned"]["next"][measure] > 0
    assert "too close to call on the share of revenue" in page.read_text(encoding="utf-8")


def test_all_are_scored_where_there_is_a_logged_list_and_at_its_length():
    history = [
        event for n, text in enumerate(["A B", "A B", "A C"]) for event in visit(f"w{n}", text, MONDAY - DAY)
    ]
    log = scoring(visit("v", "A C B"), history)

    def scores(listed):
        found = evaluate(log, ["vstan-live"], lists={"v0": listed, "lost": listed}).as_json()
        return {name: (tasks["next"]["cases"], tasks["next"]["mrr@20"]) for name, tasks in found.items()}

    assert scores(["C", "B"]) == {"vstan-live": (1, 0.5), "logged": (1, 1)}
    assert scores(["C"]) == {"vstan-live": (1, 0), "logged": (1, 1)}


def test_a_list_may_be_logged_with_a_request_or_for_a_placement():
    def request(seconds, event_id, scenario=None):
        return Event(
            "v", "request", MONDAY + timedelta(seconds=seconds), event_id=event_id, scenario=scenario
        )

    requests = [request(-5, "home"), request(0.5, "item"), request(2.5, "cart", "cart")]
    log = scoring(visit("v", "A B B+ C+"), history=visit("v", "X", MONDAY - DAY)) + requests
    evaluation = evaluate(
        log, lists={"home": ["X", "A"], "item": ["B"], "cart": ["B", "A", "X", "C"], "?": []}
    )
    found = {task: record["mrr@20"] for task, record in evaluation.as_json()["logged"].items()}
    assert found == {"next": 1, "new": 1, "cart": 0.3333, "home": 0.5}
    assert evaluation.unmatched_lists == 1


def sales(events, lists, catalog=()):
    found = score_lists(scoring(events), lists, catalog=catalog).sales
    return found.purchases.value, found.revenue, found.revenue_share.value


PHONE_AND_CHARGER = order("v", "phone charger", LATER, value=200, order_id="1")
PRICES = [CatalogRow("phone", price=175), CatalogRow("charger", price=25), CatalogRow("A")]


def test_a_purchase_counts_once_for_its_own_price():
    lists, lines = (
        {"v0": ["charger"], "v1": ["charger"]},
        (OrderLine("phone", 1, 150), OrderLine("charger", 2, 25)),
    )
    browsing = visit("v", "A phone")
    assert sales([*browsing, PHONE_AND_CHARGER], lists, PRICES) == (0.5, 25, 0.125)
    assert sales([*browsing, replace(PHONE_AND_CHARGER, lines=lines)], lists, PRICES) == (0.5, 50, 0.25)


def test_an_item_in_the_cart_or_on_the_page_is_not_foreseen():
    events = [*visit("v", "phone phone+ A"), PHONE_AND_CHARGER]
    assert sales(events, {"v0": ["phone"], "v2": ["phone", "charger"]}, PRICES) == (0.5, 25, 0.125)


@pytest.mark.parametrize(
    ("refund", "revenue"),
    [
        ({"order_id": "1", "value": 100}, 12.5),
        ({"order_id": "1", "item_id": "charger"}, 0),
        ({"item_id": "charger", "value": 5}, 20),
    ],
)
def test_refunds_take_revenue_back(refund, revenue):
    events = [*visit("v", "A phone"), PHONE_AND_CHARGER, Event("v", "refund", LATER + DAY, **refund)]
    assert sales(events, {"v0": ["charger"]}, PRICES)[1] == revenue


def test_a_clear_lead_in_revenue_is_called_either_way():
    log = [
        replace(event, value=10.0 if event.type == "purchase" else None)
        for n in range(100)
        for event in visit(f"v{n}-", "A B!" if n % 10 else "A C!", MONDAY + timedelta(minutes=n))
    ]
    wrong, right = ({event.event_id: [item] for event in log} for item in "CB")
    assert sales_conclusion(evaluate(log, ["vstan-live"], lists=wrong)).startswith("vstan-live leads logged")
    assert sales_conclusion(evaluate(log, ["recent"], lists=right)).startswith("logged leads recent")


def test_an_order_that_is_sent_again_counts_once():
    again = replace(PHONE_AND_CHARGER, event_id="again")
    log = [*scoring([*visit("v", "A phone"), PHONE_AND_CHARGER]), again]
    assert score_lists(log, {"v0": ["charger"]}, catalog=PRICES).sales.revenue == 25


def test_a_strangers_implausible_order_counts_for_nothing():
    huge = order("x", "charger", LATER, value=9e11, sender="stranger")
    events = [*visit("v", "A phone"), *visit("x", "A", MONDAY + timedelta(seconds=5)), PHONE_AND_CHARGER]
    assert (
        score_lists(
            [*scoring(events), huge], {"v0": ["charger"], "x0": ["charger"]}, catalog=PRICES
        ).sales.revenue
        == 25
    )


def test_nor_does_one_in_the_dropped_middle_of_a_long_session():
    asking = [Event("x", "request", LATER)] * 300
    dear = order("x", "charger", LATER, value=9e5, sender="stranger")
    events = [*visit("v", "A phone"), *visit("x", "A", MONDAY + timedelta(seconds=5)), PHONE_AND_CHARGER]
    log = [*scoring(events), *asking[:150], dear, *asking, *asking]
    assert score_lists(log, {"v0": ["charger"], "x0": ["charger"]}, catalog=PRICES).sales.revenue == 25
