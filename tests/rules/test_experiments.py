from collections import Counter

import pytest

from nextclick import Engine, NextclickError
from nextclick.events.contract import user_visitor
from nextclick.events.rules import Experiment, ListOptions, Variant
from nextclick.rules.experiments import refuse_overlaps, subject_of, variant_of
from nextclick.rules.files import read_rules
from tests.engine.clicks import at, event, set_rules, visits

STRATEGIES = (Variant("a", "popular"), Variant("b", "learned"))
WITH_HOLDOUT = (Variant("none", "holdout"), Variant("ours", "popular"))


@pytest.fixture
def engine():
    engine = Engine()
    engine.learn(visits("a b c d e f g"))
    return engine


def answers(engine, **fields):
    events = [each for n in range(60) for each in (event(f"v{n}", "b", 8), event(f"v{n}", "a", 9, **fields))]
    return engine.process(events).recommendations[1::2]


@pytest.mark.parametrize(
    "fields",
    [{"scenario": "cart"}, {"scenario": "recently_viewed"}, {"options": ListOptions(strategy="recent")}],
)
def test_a_holdout_in_all_scenarios_gets_no_list_anywhere(engine, fields):
    set_rules(engine, trial=Experiment(variants=WITH_HOLDOUT))
    assert {(each.variant, bool(each.items)) for each in answers(engine, **fields)} == {
        ("none", False),
        ("ours", True),
    }


def test_other_variants_leave_a_scenarios_own_strategy_alone(engine):
    set_rules(engine, trial=Experiment(variants=WITH_HOLDOUT))
    lists = answers(engine, scenario="recently_viewed")
    assert {item.item_id for each in lists for item in each.items} == {"b"}
    set_rules(engine, trial=Experiment(variants=STRATEGIES))
    assert {each.experiment for each in answers(engine, scenario="recently_viewed")} == {None}


@pytest.mark.parametrize(
    ("first", "second", "refused"),
    [
        ({}, {}, "all scenarios"),
        ({}, {"scenarios": ("home",)}, "the scenario home"),
        ({"scenarios": ("item", "home")}, {"scenarios": ("home",)}, "the scenario home"),
        ({"variants": WITH_HOLDOUT}, {"scenarios": ("recently_viewed",)}, "recently_viewed"),
        ({}, {"scenarios": ("recently_viewed",)}, None),
        ({"scenarios": ("item",)}, {"scenarios": ("home",)}, None),
        ({"ends_at": at(-1)}, {}, None),
        ({"ends_at": at(100)}, {"starts_at": at(100)}, None),
    ],
)
def test_a_second_experiment_on_a_scenario_is_refused(first, second, refused):
    before = {"one": Experiment(**{"variants": STRATEGIES} | first)}
    after = before | {"two": Experiment(variants=STRATEGIES, **second)}
    try:
        refuse_overlaps(["two"], before, after, at(0))
    except NextclickError as error:
        assert refused and refused in str(error) and "“one”" in str(error)
    else:
        assert not refused


def test_a_signed_in_user_has_one_variant_on_every_device(engine):
    set_rules(engine, trial=(trial := Experiment(variants=STRATEGIES)))
    for user in map(str, range(20)):
        signed_in = [event(f"{device}{user}", "a", 9, user_id=user) for device in ("phone", "laptop")]
        by_mail = event(user_visitor(user), None, 10, "request", user_id=user)
        lists = engine.process([*signed_in, event(f"phone{user}", "b", 10), by_mail]).lists
        # A gateway with no answer from a worker assigns the same.
        assert {shown.variant for shown in lists} == {variant_of("trial", trial, subject_of(by_mail)).name}


def test_a_file_may_not_hold_two_either(tmp_path):
    table = 'kind = "experiment"\nvariants = [{name="a", strategy="popular"}, {name="b", strategy="learned"}]'
    (tmp_path / "r.toml").write_text(f"[one]\n{table}\n[two]\n{table}")
    with pytest.raises(NextclickError, match="overlap"):
        read_rules(tmp_path / "r.toml")


def test_stored_experiments_that_overlap_share_the_visitors_openly(engine):
    set_rules(engine, one=Experiment(variants=STRATEGIES), two=Experiment(variants=STRATEGIES))
    lists = answers(engine)
    assert min(Counter((each.experiment, each.variant) for each in lists).values()) > 5
    assert {each.experiment for each in lists} == {"one", "two"} and "one, two overlap" in lists[0].notice
