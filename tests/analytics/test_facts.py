from datetime import timedelta
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick import Engine
from nextclick.analytics.facts import TYPED, ItemCounts, analyse
from nextclick.events.contract import CatalogRow, Event, OrderLine
from nextclick.events.rules import Filter, ListOptions
from nextclick.simulator import TravelSite
from tests.analytics.visits import NOON, random_visits, step, summarise, visit


def clicks(session):
    return [list(outcome.clicks) for outcome in analyse(session).lists]


def test_a_booking_is_credited_to_the_campaign_that_led_to_it():
    summary = summarise(
        [
            visit(
                step("search", query="sea", shows="ab", rules={"b": "summer"}),
                step("impression", names=0),
                step("view", "b", names=0, shows="ac"),
                step("price_check", "b"),
                step("purchase", "b", value=120),
            )
        ]
    )
    assert summary.results_by("source", "rule_id") == {
        ("neighbours", ""): ItemCounts(shown=3, seen=1),
        ("campaign", "summer"): ItemCounts(
            shown=1, seen=1, clicked=1, price_checked=1, bought=1, revenue=120
        ),
    }
    assert summary.results_by("scenario", seen_only=True) == {("default",): ItemCounts(2, 2, 1, 1, 1, 120)}
    total = summary.total()
    assert (total.lists, total.lists_seen, total.lists_clicked, total.revenue) == (2, 1, 1, 120)
    assert list(summary.traffic) == [NOON]


def test_a_list_that_nobody_saw_earns_nothing():
    steps = [step("view", "x", shows="a"), step("view", "a"), step("purchase", "a", value=9)]
    facts = analyse(visit(*steps))
    assert list(facts.results.values()) == [ItemCounts(shown=1)]
    assert (facts.traffic.revenue, facts.traffic.hits) == (9, 1)


def test_a_named_list_goes_before_a_seen_one():
    lists = [step("enter", shows="a"), step("request", shows="a"), step("request", shows="a")]
    seen = step("impression", names=1)
    assert clicks(visit(*lists, seen, step("view", "a", names=0))) == [["a"], [], []]
    assert clicks(visit(*lists, seen, step("view", "a"))) == [[], ["a"], []]


def test_a_list_gets_no_credit_for_what_the_visitor_had_found_alone():
    steps = [step("view", "a"), step("view", "b", shows="a"), step("impression", names=1)]
    assert clicks(visit(*steps, step("purchase", "a", value=9))) == [[]]


@pytest.mark.parametrize(
    ("lines", "prices", "credit"),
    [
        ((OrderLine("phone", 1, 377), OrderLine("charger", 1, 27)), {"charger": 300}, 27),
        ((OrderLine("phone", 1, 350), OrderLine("charger", 2, 27)), None, 54),
        ((OrderLine("phone", 1, 377), OrderLine("charger")), {"charger": 27}, 27),
        (None, {"phone": 754, "charger": 54}, 27),
        (None, None, 202),
    ],
)
def test_an_order_is_shared_by_line_else_by_catalog_price(lines, prices, credit):
    order = step("purchase", item_ids=("phone", "charger"), lines=lines, value=404)
    session = visit(step("enter", shows=["charger"]), step("view", "charger", names=0), order, prices=prices)
    assert [result.revenue for result in analyse(session).results.values()] == [credit]


@pytest.mark.parametrize("refund", [step("refund", "a", value=30), step("purchase", "a", value=-30)])
def test_a_refund_takes_revenue_back_and_is_no_conversion_or_visit(refund):
    alone = analyse(visit(refund)).traffic
    assert (alone.sessions, alone.purchase, alone.revenue, alone.refunded) == (0, 0, -30, 30)
    facts = analyse(visit(step("enter", shows="a"), step("purchase", "a", names=0, value=50), refund))
    assert (facts.traffic.purchase, facts.traffic.revenue) == (1, 20)
    assert [result.revenue for result in facts.results.values()] == [20]


def test_requests_alone_are_no_visit_but_their_lists_count():
    facts = analyse(visit(step("request", shows="ab"), step("impression", names=0)))
    assert (facts.traffic.sessions, facts.traffic.events, facts.traffic.lists, facts.tallies) == (0, 0, 1, [])


@pytest.mark.parametrize("typed", ["Ann.Lee@example.org", "order for +44 20 7946 0958", "(212) 555-0123"])
def test_an_address_or_phone_number_is_never_a_keyword(typed):
    search = step("search", query=typed, facets={"contact": (typed,), "size": ("m",)}, result_count=0)
    facts = analyse(visit(step("search", query="tent"), search, step("view", "a")))
    assert facts.keywords == [("size", "m", "a")] and facts.traffic.searches == 2
    assert {key for kind, key in facts.tallies if kind in TYPED} == {
        ("tent",),
        ("size", "m"),
        ("size: m",),
        ("",),
    }


def test_searches_that_lead_nowhere():
    summary = summarise(
        [
            visit(
                step("search", query="  Moon  HOTEL", result_count=0),
                step("search", query="sea", facets={"Board": ("Half",)}),
                step("view", "a"),
                step("view", "a"),
                step("search", facets={"board": ("none",), "area": ("north",)}),
                referrer="https://www.example.org/find?q=x",
            )
        ]
    )
    assert summary.top("no_results") == [(("moon hotel",), 1)]
    assert summary.top("dead_end") == [(("area: north, board: none",), 1), (("moon hotel",), 1)]
    assert summary.keywords == {("query", "sea", "a"): 1, ("word", "sea", "a"): 1, ("board", "half", "a"): 1}
    assert summary.top("steps") == [(("search", "view", "search"), 1)]
    assert summary.top("referrer") == [(("example.org",), 1)]
    assert (summary.top("length"), summary.top("duration")) == ([(("5",), 1)], [(("30",), 1)])


def test_paths_skip_reloads():
    session = visit(*(step("view", item) for item in "aabcd"))
    assert summarise([session]).tallies["path"] == {("a", "b", "c"): 1, ("b", "c", "d"): 1}


def test_a_bot_counts_only_as_a_bot():
    summary = summarise([visit(step("purchase", "a", value=5, shows="b"), bot=True)])
    assert (summary.total().bots, summary.total().sessions, summary.results, summary.tallies) == (
        1,
        0,
        {},
        {},
    )


def test_the_sites_own_recommender_is_judged_by_what_its_impression_lists():
    steps = [step("enter", shows=""), step("impression", names=0, item_ids=("p", "q")), step("view", "q")]
    summary = summarise([visit(*steps, variant="present")])
    assert summary.results_by("variant", "source") == {("present", "site"): ItemCounts(2, 2, 1)}


def test_trimming_keeps_the_common_keys():
    summary = summarise(visit(step("search", query=query)) for query in ["sea", "sea", *"abcdefg"])
    summary.trim(keep=1)
    assert summary.tallies["search"] == {("sea",): 2}


@given(st.integers(0, 10**6))
def test_outcomes_never_exceed_what_led_to_them(seed):
    summary = summarise(random_visits(5, seed))
    total = summary.total()
    assert total.sessions >= total.view >= total.price_check >= total.checkout >= total.purchase
    assert sum(result.revenue for result in summary.results.values()) <= total.revenue
    for result in summary.results.values():
        assert result.shown >= result.clicked >= max(result.price_checked, result.bought)


def test_the_hit_rate_is_the_engines_own():
    site, engine = TravelSite(), Engine()
    engine.update_catalog(site.catalog())
    sessions = engine.process(list(site.events(300))).sessions + engine.close_sessions().sessions
    total, stats = summarise(sessions).total(), engine.stats()
    assert (total.lists_judged, total.hits) == (stats.lists_judged, stats.hits)
    assert 0 < total.hits <= total.lists_judged


@given(st.integers(0, 10**6))
def test_the_hit_rate_is_the_engines_own_with_orders_and_empty_lists(seed):
    chance, engine, events = Random(seed), Engine(), []
    engine.update_catalog([CatalogRow(item) for item in "abcdefgh"])
    nothing = ListOptions(filters=(Filter("colour", any_of=("none",)),))
    for second in range(40):
        kind, items = chance.choice(["view", "purchase", "impression"]), chance.sample("abcdefgh", 2)
        named = {"item_id": items[0]} if kind == "view" else {"item_ids": tuple(items)}
        time, options = NOON + timedelta(seconds=second), chance.choice([None, None, nothing])
        events.append(Event(chance.choice("xy"), kind, time, options=options, **named))
    sessions = engine.process(events).sessions + engine.close_sessions().sessions
    total, stats = summarise(sessions).total(), engine.stats()
    assert (total.lists_judged, total.hits) == (stats.lists_judged, stats.hits)
