"""The compiled code against plain Python and numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from nextclick_models.base import deduplication, rows
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import DAY, exp2
from nextclick_models.ranker import network
from nextclick_models.ranker.examples import PendingExamples
from nextclick_models.ranker.features import CONTEXT_COUNT, FEATURE_COUNT
from nextclick_models.signals.embeddings import Embeddings
from nextclick_models.signals.popularity import STATS


@njit
def add_all(table, clicks):
    for item, now in clicks:
        rows.add(table, np.intp(0), np.uint32(item), np.float32(1), now)


def test_exp2_is_close():
    exponents = np.linspace(-30, 30, 999)
    computed = njit(lambda x: exp2(x))
    assert [computed(x) for x in exponents] == pytest.approx(2**exponents, rel=1e-5)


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


def test_a_training_step_follows_the_gradient_of_the_softmax_loss():
    chance, model, size = np.random.default_rng(0), network.Network.untrained(), 20
    example = PendingExamples.empty().examples[1]
    example["features"], example["context"] = (
        chance.random(example["features"].shape),
        chance.random(CONTEXT_COUNT),
    )
    example["used"], example["used_count"] = np.arange(FEATURE_COUNT), FEATURE_COUNT
    example["items"], example["size"], example["owner"] = np.arange(1, SHORTLIST + 1), size, 1
    inputs = np.vstack([example["features"], np.tile(example["context"][:, None], SHORTLIST)])[:, :size]

    def loss(weights):
        units = weights[:, :-1] @ inputs
        scores = units[-1] + weights[:-1, -1] @ np.maximum(units[:-1], 0)
        return np.log(np.exp(scores).sum()) - scores[6]

    before = model.trained.astype(np.float64)
    label = njit(lambda *arguments: network.label(*arguments))
    label(model, example, 7, np.zeros(65, STATS), Embeddings.empty(65))
    nudges = np.eye(before.size).reshape(-1, *before.shape) * 1e-6
    slopes = [(loss(before + nudge) - loss(before - nudge)) / 2e-6 for nudge in nudges]
    assert model.gradient.ravel() == pytest.approx(slopes, abs=1e-4)
    assert loss(model.trained) < loss(before)


def test_a_repeat_is_known_for_a_whole_window_and_forgotten_after_two():
    tables = deduplication.empty_tables()
    prints = np.random.default_rng(0).integers(1, 2**63, 2 * deduplication.WINDOW, np.uint64)

    def repeated(some):
        found = np.empty(len(some), np.bool_)
        deduplication.mark_repeats(tables, some, found)
        return found

    assert not repeated(prints).any()
    assert repeated(prints[deduplication.WINDOW :]).all() and not repeated(prints[:9]).any()
