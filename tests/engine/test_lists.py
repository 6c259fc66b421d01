import random

import pytest
from hypothesis import given, settings

from nextclick import CatalogRow, Engine, EngineSettings, NextclickError
from nextclick.events.contract import FUNNEL
from nextclick.simulator import TravelSite
from tests.engine.clicks import event, ids_for, items_for, logs, visits


def test_the_first_few_clicks_give_a_sensible_list():
    engine = Engine()
    engine.process(visits("tent stove", "tent stove", "tent mat", "book", "book", "book", "book"))
    assert ids_for(engine, event("ann", "tent", 10)) == ["stove", "mat", "book"]
    assert ids_for(engine, event("bob", seconds=10, type="enter"))[0] in ("book", "tent")


def test_an_unavailable_item_is_on_no_path_and_the_list_is_refilled():
    engine = Engine(EngineSettings(partial_catalog=True))
    engine.process([event("ann", query="x"), event("ann", "b"), *visits("a b", "a b", "c d e f g h")])
    engine.update_catalog([CatalogRow("b"), CatalogRow("b", available=False)])
    for asking in event("u", "a"), event("v", query="x"), event("w", type="request"), event("ann", "c"):
        shown = ids_for(engine, asking)
        assert len(shown) == 5 and "b" not in shown
    assert "b" not in [item.item_id for item in engine.popular(50)]
    engine.update_catalog([{"item_id": "b", "title": "Back"}])
    assert "b" in ids_for(engine, event("x", "a"))
    engine.remove_from_catalog(["b"])
    assert "b" not in ids_for(engine, event("y", "a")) and "b" not in engine.catalog


def test_an_item_that_changed_category_is_not_called_similar():
    engine = Engine()
    engine.update_catalog(CatalogRow(item_id, attributes={"category": "tents"}) for item_id in "ab")
    engine.update_catalog([CatalogRow("b", attributes={"category": "books"})])
    assert [item.reason for item in items_for(engine, event("ann", "a"))] == ["From the catalog"]


def test_what_was_dismissed_stays_away():
    engine = Engine()
    engine.process([*visits("a b c"), event("ann", type="dismiss", item_ids=("b", "c"))])
    assert ids_for(engine, event("ann", "a", 5)) == ids_for(engine, event("ann", "a", 60 * 86400)) == []
    assert sorted(engine.excluded("ann")) == ["b", "c"]


def test_a_list_holds_one_variant_of_a_group():
    engine = Engine()
    engine.update_catalog(
        CatalogRow(f"{group}{size}", group=group) for group in "abcdef" for size in range(300)
    )
    engine.process(visits(*(f"z a{size}" for size in range(300))))
    assert len({item_id[0] for item_id in ids_for(engine, event("ann", "z"))}) == 5


def test_a_cart_in_a_request_is_context_and_is_not_offered():
    engine = Engine()
    engine.process(visits("a x", "b x", "a b", "y", "y", "y"))
    assert ids_for(engine, event("ann", type="request", item_ids=("a", "b"))) == ["x", "y"]
    assert engine.session("ann").profile.items == {}


def test_a_bestseller_that_follows_everything_leaves_lists_different():
    chance, engine = random.Random(1), Engine()
    for number in range(400):
        shelf = [f"{number % 2}-{item}" for item in chance.sample(range(8), 3)]
        engine.process(visits(" ".join([*shelf, "bestseller"]), seconds=number * 60))
    for shelf in "01":
        shown = set(ids_for(engine, event(f"new-{shelf}", f"{shelf}-0", 24000))) - {"bestseller"}
        assert {item_id[0] for item_id in shown} == {shelf}


def test_the_ranker_learns_what_counts_alone_cannot():
    """Here visitors always go back to their first item, which the starting weights hold against."""
    chance, engine, hits = random.Random(2), Engine(), []
    for number in range(600):
        first, second = (str(item) for item in chance.sample(range(100), 2))
        output = engine.process(visits(f"{first} {second} {first}", seconds=number * 60))
        hits.append(output.lists[1].item_ids[0] == first)
    assert sum(hits[-100:]) >= 95


def test_on_simulated_traffic_learned_is_far_ahead_of_popular():
    site, rates = TravelSite(seed=3), {}
    events = list(site.events(1500))
    for strategy in ("learned", "popular"):
        engine = Engine(EngineSettings(strategy=strategy))
        engine.update_catalog(site.catalog())
        engine.process(events)
        rates[strategy] = engine.stats().hits / engine.stats().lists_judged
    assert rates["learned"] > 0.4 and rates["learned"] > 3 * rates["popular"]


@settings(max_examples=40)
@given(logs())
def test_every_list_keeps_the_contract_and_every_reason_is_true(events):
    engine, together, seen, clicked = Engine(), set(), {}, set()
    for each in events:
        output = engine.process([each])
        assert len(output.recommendations) == (each.type != "impression" and not output.redeliveries)
        for answer in output.recommendations:
            own = {each.item_id, *(each.item_ids or ())} - {None}
            if each.type in FUNNEL and each.consent:
                clicked |= own
                for key in answer.session_id, each.visitor_id:
                    seen.setdefault(key, set()).update(own)
                together |= {(a, b) for a in seen[answer.session_id] for b in seen[answer.session_id]}
            shown, scores = [item.item_id for item in answer.items], [item.score for item in answer.items]
            barred = own | set(engine.excluded(each.visitor_id) if each.consent else ())
            assert len(set(shown)) == len(shown) <= 5 and set(shown) <= clicked and not own & set(shown)
            assert scores == sorted(scores, reverse=True)
            if each.type != "request":  # a request's own time may lie beyond the engine's
                assert not barred & set(shown)
            for item in answer.items:
                if item.source in ("session", "history"):
                    assert (
                        item.item_id
                        in seen[answer.session_id if item.source == "session" else each.visitor_id]
                    )
                elif item.reason.startswith("Visitors who viewed"):
                    assert (item.reason.split()[3], item.item_id) in together


@pytest.mark.parametrize(
    ("wrong", "named"),
    [({"top": 0}, "top"), ({"strategy": "magic"}, "magic"), ({"time_zone": "Mars"}, "Mars")],
)
def test_a_wrong_setting_is_named(wrong, named):
    with pytest.raises(NextclickError, match=named):
        Engine(EngineSettings(**wrong))
