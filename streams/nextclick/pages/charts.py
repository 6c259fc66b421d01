"""A chart as data. The `chart` macro puts it in a page as JSON, and static/charts.js draws it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct


class Series(Struct, omit_defaults=True):
    """One line or set of bars. `None` leaves a gap; `intervals` are whiskers on bars, or a line's band."""

    name: str
    values: Sequence[float | None]
    intervals: Sequence[tuple[float, float] | None] | None = None


class Chart(Struct):
    """`rows` are horizontal bars. Values in `percent` are fractions: 0.25 shows as 25%."""

    kind: Literal["line", "area", "bars", "rows"]
    labels: Sequence[str]
    series: Sequence[Series]
    format: Literal["number", "percent"] = "number"
    stacked: bool = False
    x_title: str = ""
