"""The constants and small functions that all compiled code shares."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from nextclick_models.base.compiled import Array, Float, inline

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
ZERO: Float = np.float32(0)
ONE: Float = np.float32(1)
LOG2_E: Float = np.float32(1.442695)

# numba compiles a function anew for each constant and each type of integer. This gives them one type.
as_int = cast(Callable[[Any], int], np.intp)


@inline
def exp2(exponent: Float) -> Float:
    """2 to a power, within 4 parts in a million and exact at whole numbers."""
    x = min(max(np.float32(exponent), np.float32(-100)), np.float32(100))
    whole = np.floor(x)
    part = x - whole
    high = np.float32(0.05204468) + part * np.float32(0.01352060)
    curve = ONE + part * (np.float32(0.69303212) + part * (np.float32(0.24140260) + part * high))
    return curve * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inline
def squash(x: Float) -> Float:
    """log2(1 + x) / 4, drawn straight between powers of two: as good for a feature, and far cheaper."""
    bits = np.float32(ONE + np.float32(x)).view(np.int32)
    return np.float32(np.int32(bits - 0x3F800000)) * np.float32(0.25 / (1 << 23))


@inline
def contains(values: Array, size: int, value: int) -> bool:
    found = False
    for place in range(size):
        found |= values[place] == value
    return found


@inline
def log2(x: float) -> float:
    return float(np.log(np.float64(x)) * 1.4426950408889634)


@inline
def log_sum(one: float, other: float) -> float:
    """log2(2**one + 2**other), for numbers too large to raise."""
    return max(one, other) + log2(ONE + exp2(-abs(one - other)))
