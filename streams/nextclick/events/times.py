"""Timestamps, as programs and spreadsheets write them."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import msgspec

from nextclick.events.values import Invalid, shown

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST = datetime(1900, 1, 1, tzinfo=UTC)
_YEAR_10000 = [(253_402_300_800 * per_second, per_second) for per_second in (1, 10**3, 10**6, 10**9)]
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:3]: month for month, name in enumerate(_MONTH_NAMES.split(), 1)}
_NUMBER = re.compile(r"-?\d{1,20}(\.\d{1,20})?", re.ASCII)
_SPELLED = re.compile(
    r"""(?:[a-z]{3,9},?\ )??
    (?P<first>\d{1,4}|[a-z]{3,9})(?P<mark>[-/.\ ])\ ?
    (?P<second>\d{1,2}|[a-z]{3,9}),?[-/.\ ]\ ?(?P<third>\d{1,4})
    (?:,?[T:\ ]\ ?(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\ ?(?P<half>[ap]m)?)?
    \ ?(?:Z|UTC|GMT)?\ ?(?P<offset>[-+]\d\d(?::?\d\d)?)?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


class AmbiguousDate(Invalid):
    """Day and month could be either way round."""


def moment(value: object, day_first: bool | None = None) -> datetime:
    """The time in UTC. No zone means UTC.

    >>> {str(moment(value)) for value in ("2024-03-14T11:00:00+01:00", 1710410400000, "14.03.2024 10:00")}
    {'2024-03-14 10:00:00+00:00'}
    """
    try:
        found = _from_text(value.strip(), day_first) if isinstance(value, str) else _from_typed(value)
        if found.tzinfo is not UTC:
            found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, KeyError, ArithmeticError):
        raise Invalid(
            "timestamp is not a date", f"{shown(value)}; write RFC 3339, or epoch seconds or milliseconds"
        ) from None
    if found < EARLIEST:
        raise Invalid("timestamp is before 1900", shown(value))
    return found


def from_epoch(value: float) -> datetime:
    """Seconds, or else the first of milli-, micro- and nanoseconds that gives a year of four digits."""
    for too_late, per_second in _YEAR_10000:
        if value < too_late:
            seconds, rest = divmod(value, per_second)
            return EPOCH + timedelta(0, seconds, rest * 1_000_000 / per_second)
    raise ValueError(value)


def _from_typed(value: object) -> datetime:
    if isinstance(value, datetime):  # a subclass, such as pandas's, could not be encoded
        return value if type(value) is datetime else datetime.combine(value.date(), value.timetz())
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        raise ValueError(value)
    return from_epoch(float(value) if isinstance(value, Decimal) else value)


def _from_text(value: str, day_first: bool | None) -> datetime:
    if value[4:5] != "-" and _NUMBER.fullmatch(value):
        return from_epoch(float(value) if "." in value else int(value))
    try:
        return msgspec.convert(value, datetime)
    except msgspec.ValidationError:
        parts = _SPELLED.fullmatch(" ".join(value[:100].split()))
    if parts is None:
        return datetime.fromisoformat(value)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    clock = f"{hour:02}{parts['rest'] or ':00'}{parts['offset'] or ''}"
    return datetime.fromisoformat(f"{_day(parts, day_first)}T{clock}")


def _day(parts: re.Match[str], day_first: bool | None) -> date:
    first, second, third = parts.group("first", "second", "third")
    if first.isalpha():
        year, month, day = third, first, second
    elif len(first) == 4:
        year, month, day = first, second, third
    else:
        if day_first is None:
            day_first = _order(parts)
        if day_first is None and int(first) != int(second):
            raise AmbiguousDate(
                "timestamp is ambiguous", f"{shown(parts[0])}; set input.day_first to true or false"
            )
        year, month, day = (third, second, first) if day_first or second.isalpha() else (third, first, second)
    return date(
        int(year) + 2000 * (len(year) == 2),
        MONTHS[month[:3].lower()] if month.isalpha() else int(month),
        int(day),
    )


def _order(parts: re.Match[str]) -> bool | None:
    first, second = parts.group("first", "second")
    if first.isalpha() or len(first) == 4:
        return None
    if second.isalpha() or parts["mark"] == "." or int(first) > 12:
        return True
    return False if int(second) > 12 else None


def puts_day_first(value: str) -> bool | None:
    """Whether this date has the day before the month, or None if it could be either."""
    parts = _SPELLED.fullmatch(" ".join(value[:100].split()))
    return _order(parts) if parts else None
