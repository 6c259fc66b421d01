from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.console import wording
from nextclick.console.rule_forms import FormError, RuleForm, form_of, joined, kind_of, rule_of, split
from nextclick.engine.strategies import find_strategy
from nextclick.events import rules
from nextclick.events.rules import Filter, Range

ROME = ZoneInfo("Europe/Rome")
FILTERS = (
    Filter("destination", any_of=("Crete", "Prado, Brazil")),
    Filter("kind", none_of=("hostel",)),
    Filter("price", min=50, max=149.5),
    Filter("stars", min=4),
    Filter("opened", min="2026-01-01", max="2026-05-31T18:00:00+02:00"),
    Filter("published_at", max_age_days=0.5),
    Filter("brand", relative="different"),
    Filter("stores", facet="store"),
)
EVERY_KIND = [
    rules.Campaign(
        name="Summer",
        item_id="007",
        keywords=("spa", 'the "best", ever'),
        facets={"destination": ("Crete", "Rome"), "price": Range(max=100)},
        importance=2.5,
        starts_at=datetime(2026, 6, 1, 10, tzinfo=UTC),
        ends_at=datetime(2026, 12, 1, 10, 0, 30, tzinfo=UTC),
        scenarios=("home", "search"),
    ),
    rules.Pin(filters=FILTERS, position=3),
    rules.Boost(by="margin", factor=1.5),
    rules.Bury(item_id="a/b:c"),
    rules.Block(filters=FILTERS),
    rules.Require(filters=FILTERS[:1]),
    rules.Cap(attribute="brand", most=2),
    rules.Scenario(name="Blog", top=3, strategy="popular", filters=FILTERS, match_facets=False),
    rules.Experiment(
        variants=(rules.Variant("a", "holdout"), rules.Variant("b", "learned", 9)), measure="revenue"
    ),
]


def test_the_editor_knows_every_kind_and_offers_only_real_strategies():
    assert {type(rule) for rule in EVERY_KIND} == set(rules.Rule.__args__)
    for name in wording.STRATEGIES:
        find_strategy(name)
    assert set(map(kind_of, EVERY_KIND)) == set(wording.KINDS)


@pytest.mark.parametrize("rule", EVERY_KIND, ids=kind_of)
def test_opening_a_rule_and_saving_it_changes_nothing(rule):
    assert rule_of(kind_of(rule), form_of(rule, ROME), ROME) == rule
    assert wording.describe(rule, str)


def test_a_boost_by_another_number_keeps_no_condition_on_the_first():
    form = form_of(rules.Boost(by="margin"), ROME)
    form["by"] = "rating"
    assert rule_of("boost", form, ROME) == rules.Boost(by="rating")


def test_times_are_typed_on_the_sites_clock():
    rule = rule_of("block", RuleForm(items="one", item_id="a", starts_at="2026-06-01T12:00"), ROME)
    assert rule.starts_at == datetime(2026, 6, 1, 10, tzinfo=UTC)


def condition(test, value):
    return {"items": "matching", "filter_attribute": "price", "filter_test": test, "filter_value": value}


@pytest.mark.parametrize(
    ("kind", "fields", "field", "words"),
    [
        ("campaign", {"item_id": ""}, "item_id", "Choose an item"),
        ("block", {"items": "matching"}, "filter_attribute", "at least one condition"),
        ("block", condition("max", "1,200"), "filter_value", "written like 1200"),
        ("block", condition("min", "nan"), "filter_value", "must be a number"),
        ("block", condition("between", "50"), "filter_value", "like 50 and 150"),
        ("block", condition("any_of", " , "), "filter_value", "Give a value"),
        (
            "block",
            {"starts_at": "2026-06-02T00:00", "ends_at": "2026-06-01T00:00"},
            "ends_at",
            "after the start",
        ),
        ("block", {"starts_at": "01/02/2026"}, "starts_at", "like 2026-05-31"),
        ("pin", {"position": "0"}, "position", "from 1 to 100"),
        ("pin", {"position": "1.5"}, "position", "whole number"),
        ("scenario", {"strategy": "clever"}, "strategy", "clever"),
        ("experiment", {}, "variant_name", "two to eight"),
    ],
)
def test_a_mistake_names_its_field_and_what_to_do(kind, fields, field, words):
    with pytest.raises(FormError, match=words) as raised:
        rule_of(kind, RuleForm({"items": "one", "item_id": "a", **fields}), ROME)
    assert raised.value.field == field


@given(st.lists(st.text(st.characters(exclude_categories=["Cc", "Cs"])).map(str.strip).filter(bool)))
def test_any_values_survive_being_written_with_commas(values):
    assert split(joined(values), "field") == values
