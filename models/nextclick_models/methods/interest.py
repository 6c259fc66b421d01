"""How much a session cares for each item of its trail. Every function gives one row a visit."""

import numpy as np

from nextclick_models.compiled import Array
from nextclick_models.visits import TRAIL

MOST_CLICKS = 8  # on one item; a session's further clicks add no weight
LATEST = 6  # items that count even without interest
PLACES = np.arange(TRAIL)

_PURCHASE = 6


def like_levels(visits: Array) -> Array:
    """2 if bought; 1 if clicked more than the session's mean and taken beyond a view; else 0."""
    current = visits["current"][:, None].astype(np.int16)
    levels = visits["levels"] * (current > PLACES)
    clicks = np.minimum(visits["hits"], MOST_CLICKS) * (current > PLACES)
    keen = (clicks * current > clicks.sum(axis=1, dtype=np.int16)[:, None]) & (levels > 1)
    return np.where(levels == _PURCHASE, np.uint8(2), keen)


def recency(visits: Array) -> Array:
    """1, 1/2, 1/3... for the session's latest items."""
    weights: Array = (np.minimum(visits["current"], LATEST)[:, None] > PLACES) / (1 + PLACES).astype(
        np.float32
    )
    return weights


def seed_weights(visits: Array) -> Array:
    """What each item's neighbours count for: its like level plus its recency."""
    weights: Array = like_levels(visits) + recency(visits)
    return weights
