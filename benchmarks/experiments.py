"""How often the Experiments page is wrong, when someone looks at it every day for a month.

    python -m benchmarks.experiments [--runs 1000] [--visitors 400]

Visitors come back on later days and may buy again, and order values are heavy-tailed (Pareto, with an
infinite variance). Each day's verdict is what the page would show that evening.
"""

import argparse
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nextclick.analytics.experiment_sums import Activity, ExperimentSums
from nextclick.analytics.experiments import ExperimentResults
from nextclick.events.rules import Experiment, Variant

START, DAY = datetime(2026, 3, 2, tzinfo=UTC), timedelta(days=1)
BUYERS = 0.05
ORDERS_A_BUYER = 1.4
MEAN_DELAY_DAYS = 2
TAIL = 1.5
RULE = Experiment(variants=(Variant("a", "popular"), Variant("b", "learned")))


class Outcome(NamedTuple):
    """The first verdict and its day, and whether every day's interval held the true lift."""

    verdict: str | None
    day: int | None
    always_covered: bool


def run(seed: int, measure: str, visitors_a_day: int, days: int = 30, lift: float = 0.0) -> Outcome:
    """The second variant makes buyers of more visitors, by `lift`. They buy as the first's do."""
    draw, sums = np.random.default_rng(seed), ExperimentSums()
    due: dict[int, list[tuple[str, Activity, float]]] = {}
    first, covered = (None, None), True
    for day in range(days):
        today, in_a = START + day * DAY, int(draw.binomial(visitors_a_day, 0.5))
        for name, visitors, share in (("a", in_a, BUYERS), ("b", visitors_a_day - in_a, BUYERS * (1 + lift))):
            sums.assign(name, today, visitors)
            sums.days[name, today].exposed += visitors
            for orders in draw.geometric(1 / ORDERS_A_BUYER, draw.binomial(visitors, share)):
                buyer = Activity()
                for delay in draw.exponential(MEAN_DELAY_DAYS, orders):
                    due.setdefault(day + int(delay), []).append((name, buyer, 30 * (1 + draw.pareto(TAIL))))
        for name, buyer, value in due.pop(day, ()):
            before = replace(buyer)
            buyer.add(Activity(purchases=1, revenue=value))
            sums.change(name, today, before, buyer)
        reading = ExperimentResults("simulated", RULE, sums).readings(measure)[1]
        if reading.verdict in ("better", "worse") and first[0] is None:
            first = reading.verdict, day + 1
        if reading.lift and reading.verdict != "early":
            covered &= reading.lift.low <= lift <= reading.lift.high
    return Outcome(*first, covered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--visitors", type=int, default=400, help="New visitors a day.")
    arguments = parser.parse_args()
    print("| Measure | True lift | Runs | Ever a verdict | Median day | Every interval held the truth |")
    print("|---|---|---|---|---|---|")
    for measure in ("conversion", "revenue"):
        for lift, runs in ((0.0, arguments.runs), (0.5, arguments.runs // 5)):
            outcomes = [run(seed, measure, arguments.visitors, lift=lift) for seed in range(runs)]
            days = [each.day for each in outcomes if each.day]
            day = f"{np.median(days):.0f}" if days else "–"
            held = sum(each.always_covered for each in outcomes) / runs
            print(
                f"| {measure} | {lift:.0%} | {runs:,} | {len(days) / runs:.1%} | {day} | {held:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
