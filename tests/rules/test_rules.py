from collections import Counter

import pytest

from nextclick import CatalogRow, Engine, NextclickError
from nextclick.events.rules import (
    Block,
    Boost,
    Bury,
    Campaign,
    Cap,
    Experiment,
    Filter,
    ListOptions,
    Pin,
    Range,
    Require,
    RuleChange,
    Scenario,
    Variant,
)
from nextclick.rules.files import Timeline, read_rules
from nextclick.settings import EngineSettings
from tests.engine.clicks import at, event, ids_for, items_for, set_rules, visits

BOOKS = (Filter("category", any_of=("BOOKS",)),)


@pytest.fixture
def engine():
    """After `a` come t0 to t4, in that order of count. Nobody has clicked the other items."""
    engine = Engine(EngineSettings(partial_catalog=True))
    for kind, price in ("tents", 100), ("books", 10):
        engine.update_catalog(
            CatalogRow(f"{kind[0]}{n}", price=price + n, attributes={"category": kind}) for n in range(200)
        )
    turns = range(1, 32)  # t0 on every second, t1 on every fourth, and so on
    engine.learn(visits(*[f"a t{(turn & -turn).bit_length() - 1}" for turn in turns] * 2))
    return engine


def after_a(engine, seconds=10, **fields):
    return ids_for(engine, event("asker", "a", seconds, "request", **fields))


def test_pins_take_their_positions_and_the_rest_keep_their_order(engine):
    set_rules(
        engine,
        one=Pin(item_id="b7", position=2),
        two=Pin(item_id="t0", position=4),
        far=Pin(item_id="b8", position=9),
    )
    assert after_a(engine) == ["t1", "b7", "t2", "t0", "t3"]


def test_block_beats_pin_and_holds_for_an_item_not_yet_seen(engine):
    set_rules(engine, pin=Pin(item_id="t0"), block=Block(item_id="t0"), later=Block(item_id="new"))
    engine.process(visits(*["a new"] * 99, seconds=2))
    assert after_a(engine)[:4] == ["t1", "t2", "t3", "t4"]
    engine.update_rules([RuleChange("later")])
    assert after_a(engine)[0] == "new"


def test_boost_lifts_and_bury_sinks(engine):
    set_rules(engine, up=Boost(item_id="t4", factor=1000), down=Bury(item_id="t0"))
    shown = after_a(engine)
    assert shown[:4] == ["t4", "t1", "t2", "t3"] and "t0" not in shown
    only_two = ListOptions(filters=(Filter("item_id", any_of=("t0", "b1")),))
    assert after_a(engine, options=only_two) == ["b1", "t0"]


def test_a_filter_fills_the_list_from_items_that_nobody_clicked_and_follows_the_catalog(engine):
    set_rules(engine, cheap=Require(filters=(*BOOKS, Filter("price", max=12))))
    assert sorted(after_a(engine)) == ["b0", "b1", "b2"]
    engine.update_catalog(
        [CatalogRow("b0", price=50), CatalogRow("t0", price=5, attributes={"category": "books"})]
    )
    assert sorted(after_a(engine)) == ["b1", "b2", "t0"]


def test_an_item_with_no_row_passes_only_a_filter_that_excludes(engine):
    def allowed(test):
        return ids_for(engine, event("x", "t0", 9, options=ListOptions(top=100, filters=(test,))))

    assert "a" in allowed(Filter("category", none_of=("tents",)))
    assert "a" not in allowed(Filter("price", min=0))


def test_a_cap_makes_room_for_other_categories(engine):
    set_rules(engine, cap=Cap(most=2))
    assert Counter(item_id[0] for item_id in after_a(engine)) == {"t": 2, "b": 2}


def test_many_different_filters_in_one_batch_are_all_kept(engine):
    asks = [
        event("x", None, 9, "request", options=ListOptions(filters=(Filter("price", min=p, max=p),)))
        for p in range(10, 100)
    ]
    assert [shown.item_ids for shown in engine.process(asks).lists] == [(f"b{n}",) for n in range(90)]


def test_a_campaign_takes_one_slot_when_it_is_triggered_and_in_its_period(engine):
    sale = Campaign(item_id="b9", name="Sale", keywords=("Red Tent",), starts_at=at(100), ends_at=at(200))
    set_rules(engine, sale=sale)
    first, *others = items_for(engine, event("ann", None, 100, query="a big red tent"))
    assert (first.item_id, first.source, first.reason, first.rule_id) == (
        "b9",
        "campaign",
        "Featured: Sale",
        "sale",
    )
    assert len(others) == 4 and engine.session("ann").lists[0].rule_ids == {"b9": "sale"}
    for late_or_other in (
        event("bob", None, 150, query="red"),
        event("ann", "a", 200),
        event("cy", None, 150, query="red tent"),
    ):
        assert "campaign" not in engine.process([late_or_other]).lists[0].sources


def test_importance_then_preference_chooses_among_campaigns(engine):
    rome, cheap = {"city": "Rome"}, {"price": Range(max=125)}
    set_rules(engine, rome=Campaign(item_id="b1", facets=rome), cheap=Campaign(item_id="b2", facets=cheap))
    searches = [event("ann", facets={"city": (city,), "price": ("120",)}) for city in ("Oslo", "rome")]
    shown = ids_for(engine, *searches)
    assert shown[0] == "b2" and "b1" not in shown
    assert ids_for(engine, event("bob", facets={"city": ("Rome",), "price": ("130",)}))[0] == "b1"
    set_rules(engine, rome=Campaign(item_id="b1", facets=rome, importance=2))
    assert ids_for(engine, event("ann", "a"))[0] == "b1"
    assert ids_for(engine, event("ann", "b1"))[0] == "b2"


def test_a_campaign_on_a_filter_shows_the_visitors_best_match(engine):
    set_rules(
        engine, dear=Campaign(filters=(Filter("price", min=103), Filter("category", any_of=("tents",))))
    )
    assert after_a(engine) == ["t3", "t0", "t1", "t2", "t4"]


def test_scenarios_have_their_own_length_strategy_and_rules_and_a_call_narrows_them(engine):
    set_rules(engine, side=Scenario(top=2, filters=BOOKS), pin=Pin(item_id="b9", scenarios=("side",)))
    assert after_a(engine, scenario="side")[0] == "b9" and len(after_a(engine, scenario="side")) == 2
    assert after_a(engine, scenario="side", options=ListOptions(top=3, filters=())) == ["b9", "b0", "b1"]
    dear = ListOptions(strategy="popular", filters=(Filter("price", min=150),))  # it keeps equals in order
    assert after_a(engine, scenario="side", options=dear) == ["b140", "b141"]
    assert after_a(engine, scenario="unheard-of") == after_a(engine) == ["t0", "t1", "t2", "t3", "t4"]
    recent = event("ann", None, 20, "request", scenario="recently_viewed")
    assert ids_for(engine, event("ann", "b3", 11), event("ann", "t9", 12), recent) == ["t9", "b3"]


def test_a_new_item_gets_a_small_share_for_a_week(engine):
    engine.update_catalog([CatalogRow("fresh")])

    def share(seconds):
        lists = engine.process([event(f"v{n}", "a", seconds, "request") for n in range(2000)]).lists
        return sum(shown.sources[4] == "new" for shown in lists) / 2000

    assert 0.03 < share(10) < 0.07 and share(8 * 86400) == 0


def test_the_share_of_new_items_goes_to_those_that_are_still_new_and_may_be_listed(engine):
    engine.update_catalog(CatalogRow(f"old{n}", attributes={"category": "books"}) for n in range(99))
    engine.process(visits("a t0", seconds=30 * 86400))
    engine.update_catalog(CatalogRow(f"tent{n}", attributes={"category": "tents"}) for n in range(99))
    engine.update_catalog([CatalogRow("fresh", attributes={"category": "books"})])
    set_rules(engine, books=Require(filters=BOOKS))
    lists = engine.process([event(f"v{n}", "a", 30 * 86400 + 9, "request") for n in range(2000)]).lists
    assert 60 < sum((shown.item_ids[4], shown.sources[4]) == ("fresh", "new") for shown in lists) < 140


def test_a_pin_on_a_filter_is_the_same_for_visitors_who_are_alike(engine):
    set_rules(engine, pin=Pin(filters=BOOKS))
    firsts = {ids_for(engine, event(f"v{n}", "a", 9, "request"))[0] for n in range(20)}
    assert firsts == {engine.preview([event("", "a")])[0].item_id}


def test_an_experiment_splits_visitors_stably_by_weight(engine):
    variants = (Variant("ours", "learned", 3), Variant("none", "holdout"))
    set_rules(engine, trial=Experiment(variants=variants))
    first, second = (
        engine.process([event(f"v{n}", "a", t) for n in range(2000)]).recommendations for t in (9, 9000)
    )
    assert [a.variant for a in first] == [a.variant for a in second]
    assert {(a.experiment, a.variant, len(a.items)) for a in first} == {
        ("trial", "ours", 5),
        ("trial", "none", 0),
    }
    assert 440 < sum(a.variant == "none" for a in first) < 560


def test_a_preview_shows_a_change_and_keeps_nothing(engine):
    set_rules(engine, block=Block(item_id="t0"))
    before = after_a(engine), engine.stats()
    change = RuleChange("sale", Campaign(filters=BOOKS, keywords=("x",)))
    shown = engine.preview([event("", query="x"), event("", "a")], [change])
    assert shown[0].rule_id == "sale" and shown[1].item_id == "t1"
    assert engine.stats() == before[1] and after_a(engine) == before[0] and list(engine.rules) == ["block"]


def test_a_wrong_change_changes_nothing(engine):
    with pytest.raises(NextclickError, match="magic"):
        set_rules(engine, fine=Pin(item_id="b1"), wrong=Scenario(strategy="magic"))
    assert not engine.rules


def test_rules_come_from_toml_or_json_and_change_in_step_with_a_log(tmp_path):
    (tmp_path / "r.toml").write_text(
        '[sale]\nkind = "campaign"\nitem_id = 7\nends_at = 2026-04-01T00:00:00\n'
    )
    (sale,) = read_rules(tmp_path / "r.toml")
    assert (sale.id, sale.rule.item_id, sale.rule.ends_at.tzname()) == ("sale", "7", "UTC")
    lines = '{"id": "b", "at": "2026-03-02T09:00:02Z"}\n{"id": "b", "kind": "block", "item_id": "x"}\n'
    (tmp_path / "r.jsonl").write_text(lines)
    runs = Timeline(read_rules(tmp_path / "r.jsonl")).split(visits("a b c"))
    assert [([c.rule for c in changes], len(events)) for changes, events in runs] == [
        ([Block(item_id="x")], 2),
        ([None], 1),
    ]
    (tmp_path / "r.json").write_text('[{"id": "b", "kind": "block", "item": "x"}]')
    with pytest.raises(NextclickError, match=r"Rule 1 .* unknown field `item`"):
        read_rules(tmp_path / "r.json")


def test_hundreds_of_rules_all_hold_and_their_plan_is_made_once(engine):
    campaigns = {
        f"c{n}": Campaign(filters=(Filter("price", min=10 + n, max=10 + n),), keywords=(f"w{n}",))
        for n in range(80)
    }
    set_rules(engine, **campaigns, **{f"no{n}": Block(item_id=f"t{n}") for n in range(200)})
    lists = engine.process([event(f"v{n}", seconds=9, query=f"big w{n}") for n in range(80)]).lists
    assert [shown.rule_ids for shown in lists] == [{f"b{n}": f"c{n}"} for n in range(80)]
    assert not any(item_id[0] == "t" for shown in lists for item_id in shown.item_ids)
    assert not engine._pipeline._planner.tables.crowded
