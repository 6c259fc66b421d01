"""Hourly traffic, laid out on a site's own clock and calendar."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import NamedTuple

from nextclick.analytics.facts import Traffic
from nextclick.pages import Chart, Series

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
HOUR = timedelta(hours=1)
SHADES = 8

_MOST_HOURS, _MOST_DAYS = 100, 400  # points of a timeline
_LONG_GAP = timedelta(days=180)
_STRAY_SHARE = 0.01

Hours = Mapping[datetime, Traffic]


class TrafficSeries(NamedTuple):
    unit: str
    periods: dict[str, Traffic]

    def series(self, name: str, value: Callable[[Traffic], float | None]) -> Series:
        return Series(name, [value(traffic) for traffic in self.periods.values()])

    def sessions(self) -> Chart:
        series = self.series("Sessions", lambda traffic: traffic.sessions)
        return Chart("area" if len(self.periods) > 31 else "bars", list(self.periods), [series])


def timeline(hours: Hours, zone: tzinfo, first: datetime, last: datetime) -> TrafficSeries:
    """Every hour, day or month from `first` to `last`, also those without traffic."""
    span = last - first
    if span <= _MOST_HOURS * HOUR:
        unit, pattern, step = "hour", "%a %H:%M", HOUR
    elif span.days <= _MOST_DAYS:
        unit, pattern, step = "day", "%d %b" if span.days < 360 else "%d %b %Y", 12 * HOUR
    else:
        unit, pattern, step = "month", "%b %Y", 14 * 24 * HOUR

    def label(moment: datetime) -> str:
        return moment.astimezone(zone).strftime(pattern).lstrip("0")

    moments = [*(first + index * step for index in range(span // step + 1)), last]
    periods = {label(moment): Traffic() for moment in moments}
    for hour, traffic in hours.items():
        if first <= hour <= last:
            periods.setdefault(label(hour), Traffic()).add(traffic)
    return TrafficSeries(unit, periods)


def main_period(hours: Hours) -> tuple[datetime, datetime]:
    """The first and last hour, but for a few sessions long before the rest, whose clocks must be wrong."""
    ordered = sorted(hours)
    few = _STRAY_SHARE * sum(traffic.sessions for traffic in hours.values())
    first, passed = ordered[0], 0
    for earlier, later in pairwise(ordered):
        passed += hours[earlier].sessions
        if passed > few:
            break
        if later - earlier > _LONG_GAP:
            first = later
    return first, ordered[-1]


class Week:
    """Mean sessions in each hour of the week, so that a log with two Mondays does not favour Monday."""

    def __init__(self, hours: Hours, zone: tzinfo) -> None:
        self._sessions: Counter[tuple[int, int]] = Counter()
        self._times: Counter[tuple[int, int]] = Counter()
        local = {hour: hour.astimezone(zone) for hour in hours}
        clocks: defaultdict[date, set[int]] = defaultdict(set)
        for hour, moment in local.items():
            self._sessions[moment.weekday(), moment.hour] += hours[hour].sessions
            clocks[moment.date()].add(moment.hour)
        first, last = min(hours, default=None), max(hours, default=None)
        for day, busy in clocks.items():
            for clock in range(24):
                start = datetime.combine(day, time(clock), zone).astimezone(UTC)
                if clock in busy or (first and last and first <= start <= last):
                    self._times[day.weekday(), clock] += 1
        self._most = max((self.mean(*cell) or 0 for cell in self._times), default=0)

    def mean(self, weekday: int, clock: int) -> float | None:
        times = self._times[weekday, clock]
        return self._sessions[weekday, clock] / times if times else None

    def shade(self, weekday: int, clock: int) -> int:
        mean = self.mean(weekday, clock)
        return max(1, round(SHADES * mean / self._most)) if mean else 0

    def by_hour(self) -> Chart:
        means = []
        for clock in range(24):
            times = sum(self._times[weekday, clock] for weekday in range(7))
            sessions = sum(self._sessions[weekday, clock] for weekday in range(7))
            means.append(round(sessions / times, 2) if times else None)
        return Chart("bars", [f"{clock:02}" for clock in range(24)], [Series("Sessions", means)])

    def by_weekday(self) -> Chart:
        days = [[self.mean(weekday, clock) for clock in range(24)] for weekday in range(7)]
        sums = [round(sum(filter(None, day)), 2) if any(day) else None for day in days]
        return Chart("bars", WEEKDAYS, [Series("Sessions", sums)])
