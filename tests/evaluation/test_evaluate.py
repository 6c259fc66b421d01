import json
import re
from datetime import timedelta

import msgspec
import pytest
from typer.testing import CliRunner

from nextclick.cli.app import build
from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.evaluation import evaluate, score_lists
from nextclick.evaluation.tables import conclusion
from nextclick.evaluation.tasks import CLICK_TASKS
from nextclick.events.contract import Event
from nextclick.events.rules import ListOptions
from nextclick.settings import EngineSettings
from nextclick.simulator import TravelSite
from tests.evaluation.logs import LATER, MONDAY, scoring, visit

EVENTS = list(TravelSite().events(600))


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "<b>clicks.jsonl"
    path.write_bytes(msgspec.json.Encoder().encode_lines(EVENTS[:2000]))
    return path


def nextclick(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)


def test_it_scores_the_engines_own_lists_despite_impressions_and_redeliveries():
    events = []
    for index, event in enumerate(EVENTS):
        events += [event, event] if index % 7 == 0 else [event]
        if index % 11 == 0:
            events.append(Event(event.visitor_id, "impression", event.timestamp, recommendation_id="r"))
    lists = Engine(EngineSettings(top=40)).process(events).lists
    expected = score_lists(events, [(shown.event_id, shown.item_ids) for shown in lists])
    found = evaluate(events).results["learned"].scores.tasks
    assert [found[task] for task in CLICK_TASKS] == [expected.scores.tasks[task] for task in CLICK_TASKS]


@pytest.mark.parametrize("change", [{"event_id": None}, {"options": ListOptions(top=1, strategy="recent")}])
def test_ids_and_logged_options_change_nothing(change):
    changed = [msgspec.structs.replace(event, **change) for event in EVENTS]
    before, after = (evaluate(log, ["popular"]).results["popular"] for log in (EVENTS, changed))
    assert before.scores.tasks == after.scores.tasks


def test_a_clear_lead_is_called_and_a_tie_is_not():
    assert conclusion(evaluate(EVENTS, ["popular", "learned"]), "next").startswith("learned leads popular")
    unforeseeable = scoring(visit("v", "A B") + visit("w", "C D", LATER))
    assert "too close" in conclusion(evaluate(unforeseeable, ["vstan-live", "vstan-nightly"]), "next")


def test_a_model_for_one_type_of_day_has_not_seen_the_other():
    sunday = MONDAY - timedelta(days=1)
    log = scoring(visit("v", "A B"), history=visit("w", "A B", sunday))
    learned_on = evaluate(log, ["vstan-live"], day_types=True).results["vstan-live"].day_types
    rates = {days: tested["all"].tasks["next"]["hr@5"].value for days, tested in learned_on.items()}
    assert rates == {"all": 1, "weekdays": 0, "weekends": 1}


def test_json_has_a_record_for_each_strategy_and_task(log):
    found = json.loads(nextclick("evaluate", log, "--json").stdout)
    assert list(found) == ["learned", "popular", "vstan-live", "vstan-nightly"]
    for tasks in found.values():
        assert list(tasks)[:3] == ["next", "new", "search"]
        assert all(0 <= task["hr@5"] <= task["hr@20"] <= 1 for task in tasks.values())
    assert list(found["learned"]["home"]["simple_methods"]) == [
        "own-counts",
        "blend",
        "last-viewed",
        "unseen-popular",
    ]


def test_tables_and_a_page_that_stands_alone(log, tmp_path):
    page = tmp_path / "page.html"
    printed = nextclick("evaluate", log, "--strategy", "popular", "--day-types", "--out", page).stdout
    html = page.read_text(encoding="utf-8")
    for heading in ("NDCG@20", "Coverage", "Step reduction", "Learned on"):
        assert heading in printed
        assert heading in html
    assert "<b>clicks" not in html
    assert "&lt;b&gt;clicks" in html
    assert not re.search(r'<(script|link)[^>]*(src|href)="(?!data:)', html)
    curves = re.findall(r'<script type="application/json">(.*?)</script>', html)
    assert [len(json.loads(curve)["series"][0]["values"]) for curve in curves] == [20] * 4


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--strategy", "lerned", "Choose from .*learned"),
        ("--goal", "sale", "Choose from .*purchase"),
        ("--out", "clicks.jsonl", "does not end in .html"),
        ("--out", "nowhere/page.html", "no folder nowhere"),
    ],
)
def test_a_wrong_option_is_named_before_the_log_is_read(option, value, message):
    with pytest.raises(NextclickError, match=message):
        nextclick("evaluate", "absent.jsonl", option, value)
