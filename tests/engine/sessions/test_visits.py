"""What one caller without a key can do to conversion and to an experiment, under made-up visitor ids."""

import io
from datetime import timedelta

import pytest

from nextclick import Engine, Event
from nextclick.analytics.enrolment import Enrolments, Participation
from nextclick.analytics.experiments import ExperimentResults
from nextclick.analytics.facts import analyse
from nextclick.analytics.summary import Summary
from nextclick.evaluation.counting import SURPLUS, CountedLog
from nextclick.events.rules import Experiment, RuleChange, Variant
from nextclick.settings import EngineSettings
from tests.engine.clicks import event

STRANGER, DAY = "f" * 12, 86_400
TRIAL = Experiment(variants=(Variant("a", "popular"), Variant("b", "popular")), measure="price_checks")


@pytest.fixture
def engine():
    engine = Engine()
    engine.update_rules([RuleChange("trial", TRIAL)])
    return engine


def visit(engine, visitors, seconds, sender_of, then=lambda number, variant: None):
    """Each opens an item and sees its list. `then` gives the type of one more event."""
    views = [event(each, "tent", seconds, sender=sender_of(n)) for n, each in enumerate(visitors)]
    output, later = engine.process(views), []
    for number, (view, shown) in enumerate(zip(views, output.recommendations, strict=True)):
        who, at = view.visitor_id, view.timestamp + timedelta(seconds=1)
        later.append(
            Event(who, "impression", at, recommendation_id=shown.recommendation_id, sender=view.sender)
        )
        if kind := then(number, shown.variant):
            later.append(Event(who, kind, at, "tent", value=10 * (kind == "purchase"), sender=view.sender))
    return output.sessions + engine.process(later).sessions


def honest(engine, seconds=0):
    kinds = {0: "purchase", 1: "price_check", 2: "price_check"}
    visitors = [f"v{seconds}-{n}" for n in range(1000)]
    return visit(engine, visitors, seconds, "{:012x}".format, lambda number, _: kinds.get(number % 10))


def figures(sessions):
    summary, enrolments = Summary(), Enrolments(())
    for session in sessions:
        summary.add(analyse(session))
    enrolments.add([Participation.of(each, analyse(each).totals) for each in sessions])
    return summary.total(), ExperimentResults("trial", TRIAL, enrolments.sums["trial"])


def test_made_up_visitors_move_neither_conversion_nor_a_verdict_on_any_day(engine):
    sessions = []
    for day, sender in enumerate([STRANGER, "e" * 12]):
        sessions += honest(engine, day * DAY)
        engine.snapshot(file := io.BytesIO())
        engine = Engine.restore(io.BytesIO(file.getvalue()))
        visitors = [f"fake{day}-{n}" for n in range(2000)]
        sessions += visit(
            engine,
            visitors,
            day * DAY + 60,
            lambda _, sender=sender: sender,
            lambda _, variant: variant == "b" and "price_check",
        )
    total, trial = figures(sessions + engine.close_sessions().sessions)
    assert (total.sessions, total.surplus, total.purchase) == (2080, 3920, 200)
    assert (trial.exposed, trial.readings("price_checks")[1].verdict) == (2080, "unclear")


def test_an_order_sent_with_a_key_counts_even_in_a_surplus_session(engine):
    sessions = honest(engine) + visit(engine, [f"office{n}" for n in range(100)], 60, lambda _: STRANGER)
    sessions += engine.process([event("office99", "tent", 70, "purchase", value=500)]).sessions
    # One who is in the experiment comes back from that address.
    sessions += visit(engine, ["v0-9"], 4000, lambda _: STRANGER, lambda *_: "purchase")
    total, trial = figures(sessions + engine.close_sessions().sessions)
    assert (total.surplus, total.purchase, total.revenue) == (61, 100, 1510)
    assert sum(arm.revenue for arm in trial.arms) == 1010


def test_all_visits_count_behind_one_proxy_under_each_days_name(engine):
    sessions = []
    for day in range(3):
        sessions += visit(engine, [f"v{n}" for n in range(100)], day * DAY, lambda _, day=day: f"{day:012x}")
    assert figures(sessions + engine.close_sessions().sessions)[0].sessions == 300


def test_an_evaluation_counts_the_same_visits():
    events = [event(f"v{n}", "tent", n, sender=f"{min(n, 50):012x}") for n in range(150)]
    log = CountedLog(events, EngineSettings(), [])
    assert (log.visits, log.left_out) == (71, {SURPLUS: 79})
