"""Worked examples. The one in docs/console.md is `test_the_example_of_the_docs`."""

import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import experiments as simulation
from nextclick.analytics import statistics
from nextclick.analytics.experiment_export import as_csv, as_report
from nextclick.analytics.experiment_sums import Activity, ExperimentSums
from nextclick.analytics.experiments import ExperimentResults
from nextclick.events import rules
from tests.analytics.visits import NOON


def experiment(*weights, names="abc", measure="conversion"):
    variants = (rules.Variant(name, "popular", weight) for name, weight in zip(names, weights, strict=False))
    return rules.Experiment(variants=tuple(variants), measure=measure)


def variant(visitors, buyers=0, spent=100, unexposed=0):
    return visitors, [spent] * buyers, unexposed


def results(rule, variants):
    sums = ExperimentSums()
    for name, (visitors, orders, unexposed) in variants.items():
        sums.assign(name, NOON, visitors + unexposed)
        for _ in range(visitors):
            sums.expose(name, NOON)
        for spent in orders:
            sums.change(name, NOON, Activity(), Activity(purchases=1, revenue=spent))
    return ExperimentResults("x", rule, sums)


def rounded(interval, digits):
    return [round(each, digits) for each in interval]


def test_the_example_of_the_docs():
    trial = results(experiment(1, 1), {"a": variant(2000, 100), "b": variant(2000, 160)})
    z = math.sqrt((1 + 400 / 4000) * math.log((1 + 4000 / 400) / 0.05**2))

    _, challenger = trial.readings("conversion")
    assert (round(z, 2), challenger.verdict) == (3.04, "better")
    assert rounded(challenger.difference, 4) == [0.03, 0.0063, 0.0541]
    assert rounded(challenger.lift, 2) == [0.6, 0.1, 1.32]

    _, challenger = trial.readings("revenue")
    variances = [100**2 * share * (1 - share) * 2000 / 1999 for share in (0.05, 0.08)]
    margin = z * math.sqrt(sum(variances) / 2000)
    assert list(challenger.difference) == pytest.approx([3, 3 - margin, 3 + margin])


def test_one_huge_order_changes_no_verdict():
    rule, usual = experiment(1, 1, measure="revenue"), [20 + number % 90 for number in range(300)]
    for orders, verdict in ((usual, "unclear"), (usual * 2, "better")):
        for a, b in (([9e11], []), ([], [9e11])):
            trial = results(rule, {"a": (5000, usual + a, 0), "b": (5000, orders + b, 0)})
            assert trial.readings("revenue")[1].verdict == verdict
            assert 109 <= trial.revenue_cap < 130 and sum(arm.revenue for arm in trial.arms) > 9e11


@given(st.lists(st.floats(0.01, 100), min_size=6, max_size=6))
def test_a_lift_excludes_nothing_exactly_when_the_difference_does(sizes):
    ours, theirs = (
        statistics.Interval(value, value - down, value + up) for value, down, up in (sizes[:3], sizes[3:])
    )
    gap, lift = statistics.difference(ours, theirs), statistics.lift(ours, theirs)
    if lift and ours.low >= 0 and min(abs(gap.low), abs(gap.high)) > 1e-6:
        assert (lift.low > 0, lift.high < 0) == (gap.low > 0, gap.high < 0)
        assert lift.low <= lift.value <= lift.high


@given(st.lists(st.tuples(st.integers(0, 300), st.sampled_from([0, 0.1, 1])), min_size=2, max_size=2))
def test_any_counts_can_be_read(arms):
    variants = {name: variant(n, round(n * share)) for name, (n, share) in zip("ab", arms, strict=True)}
    for measure in ("conversion", "revenue"):
        report = as_report(results(experiment(1, 1, measure=measure), variants), NOON)
        assert (
            "null"
            not in msgspec.json.encode(
                [each.lift or 0 for each in report.variants[1].measures.values()]
            ).decode()
        )


def test_the_forecast_is_the_size_at_which_such_a_lift_stands_out():
    trial = results(experiment(1, 1), {"a": variant(1000, 100), "b": variant(1000, 100)})
    needed = trial.forecast(0.2, NOON.replace(hour=0) + simulation.DAY)
    each = (needed.visitors + 2000) // 2
    assert needed.days == math.ceil(needed.visitors / 2000)
    # An 80% chance means that a difference a little short of the true one is still enough.
    for share, verdict in ((0.118, "better"), (0.114, "unclear")):
        later = {"a": variant(each, round(each * 0.1)), "b": variant(each, round(each * share))}
        assert results(experiment(1, 1), later).readings("conversion")[1].verdict == verdict


def test_a_download_holds_no_formula():
    trial = results(experiment(1, 1, names=["=1+1", "b"]), {"=1+1": variant(200, 20), "b": variant(200, 30)})
    assert as_csv(trial).splitlines()[1].startswith("x,conversion,2026-03-02,'=1+1,200,200,0.1,")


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
    assert results(experiment(9, 1), sums).mismatch is None
    uneven = results(experiment(1, 1), sums)
    assert (uneven.mismatch, uneven.readings("conversion")[1].verdict) == ("assigned", "invalid")


def test_a_holdout_that_reports_few_impressions_fails_the_check():
    trial = results(experiment(1, 1), {"a": variant(100, unexposed=400), "b": variant(500)})
    assert trial.mismatch == "exposed"


def test_few_visitors_or_buyers_give_no_verdict():
    few_visitors = results(experiment(1, 1), {"a": variant(50, 0), "b": variant(50, 40)})
    assert few_visitors.readings("conversion")[1].verdict == "early"
    few_buyers = results(experiment(1, 1), {"a": variant(500, 0), "b": variant(500, 9)})
    assert few_buyers.readings("revenue")[1].verdict == "early"
    assert results(experiment(1, 1), {}).readings("clicks")[1] == (None, None, None, "early")


def test_a_third_variant_widens_each_difference():
    sums = {"a": variant(1000, 50), "b": variant(1000, 86), "c": variant(1000, 50)}
    assert results(experiment(1, 1), sums).readings("conversion")[1].verdict == "better"
    assert results(experiment(1, 1, 1), sums).readings("conversion")[1].verdict == "unclear"


@pytest.mark.parametrize("measure", ["conversion", "revenue"])
def test_daily_looks_seldom_tell_equal_variants_apart_and_find_a_planted_lift(measure):
    equal = [simulation.run(seed, measure, visitors_a_day=100, days=12) for seed in range(40)]
    assert sum(each.verdict is not None for each in equal) <= 2
    planted = [simulation.run(seed, measure, visitors_a_day=600, days=12, lift=1.0) for seed in range(5)]
    assert [(each.verdict, each.always_covered) for each in planted] == [("better", True)] * 5


@given(st.lists(st.tuples(st.integers(0, 10**9), st.floats(1e-6, 1e6)), min_size=2, max_size=8))
def test_any_split_gets_a_probability(arms):
    assert 0 <= statistics.sample_ratio_p(*zip(*arms, strict=True)) <= 1 + 1e-9
