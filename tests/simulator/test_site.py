import itertools
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick.events.contract import FUNNEL
from nextclick.events.parse import Parser
from nextclick.simulator import START, TravelSite

SITE = TravelSite()
CATALOG = {row.item_id: row for row in SITE.catalog()}


@pytest.fixture(scope="module")
def events():
    return list(SITE.events(3000))


def test_a_seed_fixes_catalog_and_traffic():
    assert TravelSite().catalog() == SITE.catalog() != TravelSite(seed=1).catalog()
    assert list(TravelSite().events(50)) == list(SITE.events(50)) != list(TravelSite(seed=1).events(50))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(), st.integers(0, 60), st.integers(1, 20), st.integers(0, 10**6))
def test_any_traffic_is_in_order_with_unique_ids(seed, visitors, days, offset):
    start = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=offset)
    events = list(TravelSite(seed).events(visitors, start, days))
    times = [start, *(event.timestamp for event in events)]
    assert times == sorted(times)
    assert len({event.visitor_id for event in events}) == visitors
    assert len({event.event_id for event in events}) == len(events)


def test_events_keep_to_the_contract(events):
    parser = Parser()
    for event in events[:2000]:
        assert parser.parse(msgspec.json.encode(event), "test") == event
    assert {event.item_id for event in events} - {None} <= CATALOG.keys()


def test_the_catalog_has_variants_and_sold_out_hotels():
    assert len({row.title for row in CATALOG.values()}) == len(CATALOG) > 200
    assert set(Counter(row.group for row in CATALOG.values() if row.group).values()) == {2}
    assert 0 < sum(not row.available for row in CATALOG.values()) < 20


def test_the_funnel_narrows_and_only_hotels_on_sale_are_bought(events):
    counts = Counter(event.type for event in events)
    assert all(counts[step] > counts[deeper] > 0 for step, deeper in itertools.pairwise(FUNNEL))
    for event in events:
        if event.type == "purchase":
            assert CATALOG[event.item_id].available
            assert event.value >= 2 * CATALOG[event.item_id].price


def test_result_counts_are_those_of_the_search(events):
    searches = [event for event in events if event.type == "search"]
    for event in [event for event in searches if event.facets][:200]:
        assert event.result_count == len(
            SITE.search(**{name: value for name, (value,) in event.facets.items()})
        )
    assert 0.01 < sum(event.result_count == 0 for event in searches) / len(searches) < 0.1


def test_visitors_keep_a_rhythm_and_return(events):
    arrivals = [event for event in events if event.type == "enter"]
    hours = Counter(event.timestamp.hour for event in arrivals)
    assert hours[20] > 5 * hours[3]
    assert 0.1 < sum(n > 1 for n in Counter(event.visitor_id for event in arrivals).values()) / 3000 < 0.4


def test_weekends_favour_the_beach(events):
    beach = defaultdict(list)
    for event in events:
        if event.type == "view":
            beach[event.timestamp.weekday() >= 5].append(
                CATALOG[event.item_id].attributes["setting"] == "beach"
            )
    assert sum(beach[True]) / len(beach[True]) > 0.15 + sum(beach[False]) / len(beach[False])


def clicks_on_lists(best_first):
    clicks = 0
    for number in range(200):
        visitor = SITE.visitor(number)
        offered = sorted(CATALOG, key=lambda item_id: SITE.liking(visitor, item_id), reverse=best_first)[:5]
        visit = SITE.visit(visitor, START)
        for event in visit:
            if event.recommendation_id:
                assert (event.recommendation_id, event.type) == ("list", "view")
                assert event.item_id in offered
                clicks += 1
            visit.offer("list", offered)
    return clicks


def test_visitors_click_on_good_lists_and_pass_over_bad_ones():
    assert clicks_on_lists(best_first=True) > 100
    assert clicks_on_lists(best_first=False) == 0
