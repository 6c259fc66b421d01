"""Lists of one page, and lists to re-rank."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick import CatalogRow, Engine
from nextclick.events.rules import Block, Campaign, Cap, Filter, ListOptions, Pin, Scenario
from nextclick.settings import EngineSettings
from tests.engine.clicks import event, ids_for, restored, run, set_rules, visits


def shop(size=60):
    """Items 2n and 2n + 1 are variants of one product."""
    engine = Engine(EngineSettings(max_items=5000))
    engine.update_catalog(
        CatalogRow(f"i{n}", price=float(n), group=f"g{n // 2}", attributes={"brand": f"b{n // 2 % 3}"})
        for n in range(size)
    )
    engine.learn(visits(*(f"i0 i{n} i0" for n in range(2, 30, 2))))
    return engine


def widgets(visitor, page_id, *scenarios, **fields):
    return [
        event(visitor, "i0", 9, "request", scenario=name, page_id=page_id, **fields) for name in scenarios
    ]


def groups(lists):
    return [int(item_id[1:]) // 2 for shown in lists for item_id in shown.item_ids]


@pytest.mark.parametrize("consent", [True, False])
def test_widgets_of_one_page_repeat_no_product_and_other_pages_start_afresh(consent):
    engine = shop()
    set_rules(engine, pin=Pin(item_id="i41"))
    asked = widgets("ann", "p", "item", "home", "item", consent=consent)
    others = widgets("ann", "q", "item", consent=consent) + widgets("bob", "p", "item", consent=consent)
    *page, other_page, other_visitor = engine.process(asked + others).lists
    assert len(set(groups(page))) == len(groups(page)) == 18 and 0 not in groups(page)
    assert page[0].item_ids == other_page.item_ids == other_visitor.item_ids


def test_show_more_goes_through_the_catalog_once_also_across_a_restore():
    engine, lists = shop(), []
    for turn in range(7):
        lists += engine.process(widgets("ann", "p", "item")).lists
        engine = restored(engine) if turn == 2 else engine
    assert sorted(groups(lists)) == list(range(1, 30)) and lists[-1].item_ids == ()


def test_a_page_ends_after_a_thousand_items():
    lists = shop(2400).process(widgets("ann", "p", *["item"] * 12, options=ListOptions(top=90))).lists
    assert len(set(groups(lists))) == len(groups(lists)) == 1000


@pytest.mark.parametrize("page_id", [None, "p"])
@pytest.mark.parametrize("action", ["dismiss", "add_to_cart"])
def test_acting_on_another_item_never_lists_the_pages_own(action, page_id):
    engine, opened = shop(), event("ann", "i0", 9, page_id=page_id)
    for other in "i2", "i4":
        assert not {"i0", "i1"} & set(
            ids_for(engine, opened, event("ann", other, 9, action, page_id=page_id))
        )
    assert "i0" in ids_for(engine, event("ann", "i6", 10), event("ann", "i6", 11, action))


EVENTS = st.builds(
    event,
    st.sampled_from("uv"),
    st.sampled_from(["i0", "i2", "i3", "i50"]),
    st.just(9),
    st.sampled_from(["view", "request", "dismiss"]),
    page_id=st.sampled_from([None, "p", "p", "q"]),
    scenario=st.sampled_from([None, "dearer", "search"]),
    facets=st.sampled_from([None, {"brand": ("b1",)}]),
)


@settings(max_examples=15, deadline=None)
@given(st.lists(EVENTS, min_size=6, max_size=20), st.integers(1, 5))
def test_batch_size_and_a_restore_change_no_list(events, cut):
    one, other = shop(), shop()
    for engine in one, other:
        dearer = Scenario(filters=(Filter("price", relative="higher"),))
        set_rules(engine, dearer=dearer, sale=Campaign(filters=(Filter("price", min=40),)))
    one.process(events[:cut])
    for each in events[:cut]:
        other.process([each])
    assert run(one, events[cut:]) == run(restored(other), events[cut:], 1)


@pytest.mark.parametrize("kind", ["search", "request"])
@pytest.mark.parametrize("count", [127, 1000])
def test_reranking_keeps_a_search_page_whole(kind, count):
    engine, results = shop(900), tuple(f"i{n}" for n in range(count))
    set_rules(engine, cap=Cap(attribute="brand", most=2), no=Block(item_id="i7"))
    fields = {"item_ids": results, "facets": {"brand": ("b1",)}, "options": ListOptions(strategy="rerank")}
    shown = ids_for(engine, event("ann", None, 9, kind, scenario="search", **fields))
    assert sorted(shown) == sorted(set(results) - {"i7"})
