import numpy as np
import pytest
from numba import njit

from nextclick import Engine
from nextclick_models.base import pool
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.steps import HOME
from nextclick_models.ranker import network
from nextclick_models.ranker.features import AT, CONTEXT_COUNT, FEATURE_COUNT
from nextclick_models.signals.embeddings import Embeddings
from nextclick_models.signals.popularity import STATS
from tests.engine.clicks import visits


def test_a_training_step_follows_the_gradient_of_the_softmax_loss():
    Engine().process(visits("tent stove"))  # loads the kernel's own copy of `train`, which ours must not get
    chance, model, size = np.random.default_rng(0), network.Network.untrained(), 20
    example = model.examples[0]
    example["features"], example["context"] = (
        chance.random(example["features"].shape),
        chance.random(CONTEXT_COUNT),
    )
    example["used"], example["used_count"] = np.arange(FEATURE_COUNT), FEATURE_COUNT
    example["items"], example["size"] = np.arange(1, SHORTLIST + 1), size
    model.chosen[[6, 11]] = True
    inputs = np.vstack([example["features"], np.tile(example["context"][:, None], SHORTLIST)])[:, :size]

    def loss(weights):
        units = weights[:, :-1] @ inputs
        scores = units[-1] + weights[:-1, -1] @ np.maximum(units[:-1], 0)
        return np.log(np.exp(scores).sum()) - scores[[6, 11]].mean()

    before = model.trained[HOME].astype(np.float64)
    train = njit(lambda *arguments: network.train(*arguments))
    train(model, HOME, np.zeros(65, STATS), Embeddings.empty(65))
    nudges = np.eye(before.size).reshape(-1, *before.shape) * 1e-6
    slopes = [(loss(before + nudge) - loss(before - nudge)) / 2e-6 for nudge in nudges]
    assert model.gradient.ravel() == pytest.approx(slopes, abs=1e-4)
    assert loss(model.trained[HOME]) < loss(before)


def test_the_first_features_are_the_pools_columns():
    channels = {
        name.removesuffix("_slow"): at
        for name, at in AT._asdict().items()
        if at < pool.LIKE_LAST and at % 2 == 0
    }
    assert channels == {name: getattr(pool, name.upper()) for name in channels}
