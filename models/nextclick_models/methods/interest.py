"""How much a session cares for each item among its recent ones. Every function gives one row a step."""

import numpy as np

from nextclick_models.base.compiled import Array
from nextclick_models.base.steps import RECENT_ITEMS

MOST_CLICKS = 8  # on one item; a session's further clicks add no weight
LATEST = 6  # items that count even without interest
PLACES = np.arange(RECENT_ITEMS)

_PURCHASE = 6


def like_levels(states: Array) -> Array:
    """2 if bought; 1 if clicked more than the session's mean and taken beyond a view; else 0."""
    current = states["current"][:, None].astype(np.int16)
    levels = states["levels"] * (current > PLACES)
    clicks = np.minimum(states["hits"], MOST_CLICKS) * (current > PLACES)
    keen = (clicks * current > clicks.sum(axis=1, dtype=np.int16)[:, None]) & (levels > 1)
    return np.where(levels == _PURCHASE, np.uint8(2), keen)


def recency(states: Array) -> Array:
    """1, 1/2, 1/3... for the session's latest items."""
    weights: Array = (np.minimum(states["current"], LATEST)[:, None] > PLACES) / (1 + PLACES).astype(
        np.float32
    )
    return weights


def seed_weights(states: Array) -> Array:
    """What each item's neighbours count for: its like level plus its recency."""
    weights: Array = like_levels(states) + recency(states)
    return weights
