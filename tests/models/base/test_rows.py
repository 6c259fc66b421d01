"""Decaying counts against plain numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from nextclick_models.base import rows
from nextclick_models.base.arithmetic import DAY


@njit
def add_all(table, clicks):
    for item, now in clicks:
        rows.add(table, np.intp(0), np.uint32(item), np.float32(1), now)


@given(st.lists(st.tuples(st.integers(1, 4), st.floats(0, 20 * DAY)), min_size=1, max_size=40))
def test_a_row_with_room_holds_exact_decayed_counts(clicks):
    table, clicks = rows.Rows.empty(1, 4), np.array(clicks)
    items, times = clicks[:, 0], 1e9 + clicks[:, 1].cumsum()
    add_all(table, np.column_stack([items, times]))
    left = 0.5 ** ((times[-1] - times) / rows.SLOW_HALF_LIFE)
    assert dict(table.counts(0, times[-1])) == pytest.approx(
        {i: left[items == i].sum() for i in items}, rel=1e-3
    )


def test_a_full_row_gives_up_its_weakest_cell():
    table = rows.Rows.empty(1, 3)
    add_all(table, np.array([(item, 1e9) for item in (1, 1, 1, 2, 3, 3, 4)]))
    assert table.counts(0, 1e9) == [(1, 3), (3, 2), (4, 1)]
