"""Who counts in an experiment, and for what, whatever the order in which their sessions are stored."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import permutations

import pytest

from nextclick.analytics.experiment_sums import Activity, ExperimentSums, capped_size
from nextclick.stores import tables
from nextclick.stores.database import insert
from nextclick.stores.enrolments import sum_rows
from tests.analytics.visits import NOON, step, visit

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
SEES = step("price_check", "x", shows=""), step("impression", names=0)


def during(*steps, ends_at=None, **fields):
    return visit(*steps, experiments={"trial": ends_at}, **fields)


def buys(value, **fields):
    return step("purchase", "x", value=value, **fields)


def sums_of(reader):
    found = reader.experiments()["trial"]
    assert found == reader.experiment_sums("trial").totals()
    return {
        name: (s.assigned, s.exposed, s.converted, s.revenue, s.revenue_squared) for name, s in found.items()
    }


def test_all_counts_from_the_first_exposure_to_the_end_with_or_without_a_list(store, reader):
    end = NOON + 3 * DAY + timedelta(seconds=5)
    for session in (
        during(buys(1000), start=NOON - DAY),
        during(SEES[0], buys(1000), start=NOON - DAY / 2, variant="a"),
        during(buys(1000, shows=""), step("impression", names=0), buys(1), variant="a"),
        during(buys(20), start=NOON + DAY),
        during(step("refund", value=5), start=NOON + 2 * DAY),
        during(buys(4), buys(1000), start=NOON + 3 * DAY, ends_at=end),
        visit(buys(1000), start=NOON + 4 * DAY),
        during(SEES[0], buys(1000), visitor="saw nothing", variant="a"),
    ):
        store.add_sessions([session])
    assert sums_of(reader) == {"a": (2, 1, 1, 20, 400)}
    days = reader.experiment_sums("trial").by_day(None)
    assert [sums["a"].revenue for _, sums in days] == [1, 21, 16, 20]


@pytest.mark.parametrize("together", [False, True])
def test_a_user_is_one_visitor_on_all_devices_in_any_order(store, reader, together):
    orders = list(permutations(range(3)))
    for number, order in enumerate(orders):
        user = f"u{number}"
        sessions = [
            during(*SEES, visitor=f"laptop{number}", variant="a", user_id=user),
            during(buys(7), visitor=f"phone{number}", start=NOON + MINUTE, user_id=user),
            during(
                *SEES, buys(3), visitor=f"tablet{number}", start=NOON + 2 * MINUTE, variant="a", user_id=user
            ),
        ]
        for batch in [order] if together else [[place] for place in order]:
            store.add_sessions([sessions[place] for place in batch])
    assert sums_of(reader) == {"a": (6, 6, 6, 60, 600)}


def test_signing_in_keeps_the_first_variant_and_another_user_of_the_device_is_another_visitor(store, reader):
    for session in (
        during(*SEES, variant="a"),
        during(*SEES, buys(5), start=NOON + DAY, variant="b", user_id="u1"),
        during(buys(5), visitor="phone", start=NOON + 2 * DAY, user_id="u1"),
        during(*SEES, buys(3), start=NOON + 3 * DAY, variant="b", user_id="u2"),
    ):
        store.add_sessions([session])
    assert sums_of(reader) == {"a": (1, 1, 1, 10, 100), "b": (1, 1, 1, 3, 9)}
    assert reader.experiments()["trial"]["a"].crossed == 1


def test_one_who_saw_nothing_of_their_first_variant_is_in_the_one_that_they_saw(store, reader):
    store.add_sessions([during(SEES[0], variant="a")])
    store.add_sessions([during(*SEES, start=NOON + DAY, variant="b", user_id="u1")])
    store.add_sessions([during(buys(2), start=NOON + 2 * DAY)])
    assert sums_of(reader) == {"a": (0, 0, 0, 0, 0), "b": (1, 1, 1, 2, 4)}


def test_agents_that_store_one_users_devices_at_once_count_one_visitor(store, reader):
    sessions = [
        [during(*SEES, buys(1), visitor=f"d{number}", variant="a", user_id="u")] for number in range(24)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store.add_sessions, sessions))
    assert sums_of(reader) == {"a": (1, 1, 1, 24, 576)}


@pytest.mark.parametrize("buyers", [0, 1, 4, 1000])
def test_sizes_that_sql_folds_give_the_same_cap_and_days(database, reader, buyers):
    chance, stored, to_come = random.Random(buyers), ExperimentSums(), ExperimentSums()
    for number in range(buyers):
        variant, at = chance.choice("ab"), NOON + chance.randrange(5) * DAY
        bought = Activity(purchases=1, revenue=round(chance.lognormvariate(3, 2)))
        stored.change(variant, at, Activity(), bought)
        if number % 3 == 0:
            to_come.change(
                variant, NOON + 5 * DAY, bought, Activity(purchases=2, revenue=chance.randrange(9999))
            )
    with database.writing() as connection:
        for name, rows in sum_rows({"trial": stored}, NOON).items():
            insert(connection, tables.metadata.tables[name], rows, "add")

    folded = reader.experiment_sums("trial", to_come)
    assert len(folded.sizes) <= min(len(stored.sizes), 20)
    for each in (stored, folded):
        each.add(to_come)
    cap = capped_size(folded.buyers())
    assert cap == capped_size(stored.buyers())
    for (_, ours), (_, whole) in zip(folded.by_day(cap), stored.by_day(cap), strict=True):
        assert {name: sums.estimate("revenue") for name, sums in ours.items()} == {
            name: pytest.approx(sums.estimate("revenue")) for name, sums in whole.items()
        }
