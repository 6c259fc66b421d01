"""A partition's stream time."""

import math
from datetime import UTC, datetime

from msgspec import Struct

FAR_FUTURE = datetime(2200, 1, 1, tzinfo=UTC).timestamp()


class Clock(Struct, array_like=True):
    time: float = -math.inf
    closed_early: int = 0
    without_consent: int = 0
    ahead_since: float = 0.0  # the arrival since which all arrivals have been long before `time`
