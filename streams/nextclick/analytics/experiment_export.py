"""An experiment's results for other programs: as records for JSON, and as a table."""

import csv
import io
from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from nextclick.analytics.experiments import LIFTS, MEASURES, Comparison, ExperimentResults, Verdict
from nextclick.analytics.statistics import Interval


class IntervalResult(Struct):
    """With its 95% confidence sequence, which holds however often it is read."""

    value: float
    low: float
    high: float


class MeasureResult(Struct):
    """`difference` is from the control, and `lift` is that as a share of the control's value."""

    estimate: IntervalResult | None
    difference: IntervalResult | None
    lift: IntervalResult | None


class DayResult(Struct):
    """The primary measure, as it stood at the end of a day in UTC."""

    day: date
    exposed: int
    result: MeasureResult


class VariantResult(Struct):
    """`verdict` is on the primary measure. `revenue` is the whole; in `measures` the largest are capped."""

    name: str
    strategy: str
    assigned: int
    exposed: int
    converted: int
    revenue: float
    saw_another_variant: int
    by_earlier_method: int
    verdict: Verdict
    measures: dict[str, MeasureResult]
    days: list[DayResult]


class TimeNeeded(Struct):
    """The further visitors and days that a true `lift` needs, for an 80% chance of a verdict."""

    lift: float
    visitors: int
    days: int | None


class ExperimentReport(Struct):
    """The first variant is the control. `mismatch` names the count that is not split as planned."""

    id: str
    measure: str
    mismatch: Literal["assigned", "exposed"] | None
    revenue_cap: float | None
    variants: list[VariantResult]
    time_needed: list[TimeNeeded]


def as_report(trial: ExperimentResults, now: datetime) -> ExperimentReport:
    readings, history = {name: trial.readings(name) for name in MEASURES}, trial.history(trial.measure)
    variants = [
        VariantResult(
            arm.name,
            arm.strategy,
            arm.sums.assigned,
            arm.sums.exposed,
            round(arm.sums.converted),
            round(arm.revenue, 4),
            arm.sums.crossed,
            arm.sums.earlier,
            readings[trial.measure][place].verdict,
            {name: _result(each[place]) for name, each in readings.items()},
            [DayResult(day.date(), sums[place].exposed, _result(read[place])) for day, sums, read in history],
        )
        for place, arm in enumerate(trial.arms)
    ]
    needed = [TimeNeeded(*forecast) for lift in LIFTS if (forecast := trial.forecast(lift, now))]
    return ExperimentReport(trial.id, trial.measure, trial.mismatch, trial.revenue_cap, variants, needed)


def as_csv(trial: ExperimentResults) -> str:
    """A row for each measure, day and variant, with all that had come by the end of that day."""
    text = io.StringIO()
    table = csv.writer(text)
    ranges = [f"{name}{end}" for name in ("value", "difference", "lift") for end in ("", "_low", "_high")]
    table.writerow(["experiment", "measure", "day", "variant", "assigned", "exposed", *ranges, "verdict"])
    for measure in MEASURES:
        for day, sums, readings in trial.history(measure):
            for arm, counts, reading in zip(trial.arms, sums, readings, strict=True):
                names = [_as_text(trial.id), measure, day.date(), _as_text(arm.name)]
                numbers = [cell for interval in reading[:3] for cell in _cells(interval)]
                verdict = reading.verdict if measure == trial.measure else ""
                table.writerow([*names, counts.assigned, counts.exposed, *numbers, verdict])
    return text.getvalue()


def _result(reading: Comparison) -> MeasureResult:
    return MeasureResult(*(IntervalResult(*interval) if interval else None for interval in reading[:3]))


def _cells(interval: Interval | None) -> list[float | None]:
    return [round(each, 6) for each in interval] if interval else [None] * 3


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{name}" if name.lstrip()[:1] in ("=", "+", "-", "@") else name
