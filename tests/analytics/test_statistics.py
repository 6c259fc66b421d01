"""Worked examples. The one in docs/console.md is `test_the_example_of_the_docs`."""

import math
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.analytics import statistics
from nextclick.analytics.experiments import ExperimentResults
from nextclick.analytics.facts import Activity
from nextclick.analytics.summary import VariantSums
from nextclick.events import rules


def experiment(*weights):
    return rules.Experiment(
        variants=tuple(
            rules.Variant(name, "popular", weight) for name, weight in zip("abc", weights, strict=False)
        )
    )


def variant(visitors, buyers=0, spent=100, unexposed=0):
    sums = VariantSums()
    for number in range(visitors):
        buys = number < buyers
        sums.count(None, Activity(impressions=1, purchases=buys, revenue=spent * buys))
    for _ in range(unexposed):
        sums.count(None, Activity())
    return sums


def rounded(interval, digits):
    return [round(each, digits) for each in interval]


def test_the_example_of_the_docs():
    trial = ExperimentResults("x", experiment(1, 1), {"a": variant(1000, 50), "b": variant(1000, 80)})

    control, challenger = trial.readings("converted")
    assert rounded(control.interval, 4) == [0.05, 0.0381, 0.0653]
    assert rounded(challenger.interval, 4) == [0.08, 0.0647, 0.0985]
    assert rounded(challenger.difference, 4) == [0.03, 0.0084, 0.0520]
    assert (challenger.verdict, round(challenger.lift, 2)) == ("better", 0.6)

    control, challenger = trial.readings("revenue")
    variances = [100**2 * share * (1 - share) * 1000 / 999 for share in (0.05, 0.08)]
    margin = 1.959964 * math.sqrt(sum(variances) / 1000)
    assert list(challenger.difference) == pytest.approx([3, 3 - margin, 3 + margin])
    assert rounded(control.interval, 2) == [5, 3.65, 6.35]
    assert rounded(challenger.interval, 2) == [8, 6.32, 9.68]
    assert rounded(challenger.difference, 2) == [3, 0.84, 5.16]


def test_no_buyer_at_all_still_leaves_room_for_some():
    # With no success, Wilson's upper end is z² / (n + z²).
    assert list(statistics.share_interval(0, 96, 2)) == pytest.approx([0, 0, 0.04])


@pytest.mark.parametrize(("freedom", "five_percent_point"), [(1, 3.841), (2, 5.991), (3, 7.815), (7, 14.067)])
def test_the_sample_ratio_check_agrees_with_the_table_of_chi_squared(freedom, five_percent_point):
    each = 10**8
    shift = round(math.sqrt(five_percent_point * each / 2))
    counts = [each + shift, each - shift, *[each] * (freedom - 1)]
    assert statistics.sample_ratio_p(counts, [1] * len(counts)) == pytest.approx(0.05, abs=1e-4)


def test_the_split_is_judged_by_the_weights():
    sums = {"a": variant(900, 90), "b": variant(100, 40)}
    assert ExperimentResults("x", experiment(9, 1), sums).mismatch is None
    uneven = ExperimentResults("x", experiment(1, 1), sums)
    assert (uneven.mismatch, uneven.readings("converted")[1].verdict) == ("assigned", "invalid")


def test_a_holdout_that_reports_few_impressions_fails_the_check():
    trial = ExperimentResults("x", experiment(1, 1), {"a": variant(100, unexposed=400), "b": variant(500)})
    assert trial.mismatch == "exposed"


def test_few_visitors_or_buyers_give_no_verdict():
    few_visitors = ExperimentResults("x", experiment(1, 1), {"a": variant(50, 0), "b": variant(50, 40)})
    assert few_visitors.readings("converted")[1].verdict == "early"
    few_buyers = ExperimentResults("x", experiment(1, 1), {"a": variant(500, 0), "b": variant(500, 9)})
    assert few_buyers.readings("revenue")[1].verdict == "early"
    assert ExperimentResults("x", experiment(1, 1), {}).readings("clicks")[1] == (None, None, None, "early")


def test_a_third_variant_widens_each_difference():
    sums = {"a": variant(1000, 50), "b": variant(1000, 72), "c": variant(1000, 50)}
    assert ExperimentResults("x", experiment(1, 1), sums).readings("converted")[1].verdict == "better"
    assert ExperimentResults("x", experiment(1, 1, 1), sums).readings("converted")[1].verdict == "unclear"


def test_equal_variants_are_called_different_one_time_in_twenty():
    random, z, wrong = Random(1), statistics.critical_value(), 0
    for _ in range(2000):
        buyers = (sum(random.random() < 0.1 for _ in range(300)) for _ in "ab")
        gap = statistics.difference(*(statistics.share_interval(count, 300, z) for count in buyers))
        wrong += not gap.low <= 0 <= gap.high
    assert 70 <= wrong <= 130


@given(st.lists(st.tuples(st.integers(0, 10**9), st.floats(1e-6, 1e6)), min_size=2, max_size=8))
def test_any_split_gets_a_probability(arms):
    assert 0 <= statistics.sample_ratio_p(*zip(*arms, strict=True)) <= 1 + 1e-9
