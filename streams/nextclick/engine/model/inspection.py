"""The counts behind the lists, for people to look at."""

from typing import NamedTuple

import numpy as np

from nextclick.engine.model.model import Model
from nextclick.engine.sessions.searches import SPELLING
from nextclick_models.base.rows import SLOW_HALF_LIFE
from nextclick_models.signals.neighbours import counts_of


class Neighbour(NamedTuple):
    """Decayed counts of the other item coming after this one in a session, and before."""

    item_id: str
    after: float
    before: float


class KeywordCount(NamedTuple):
    parameter: str
    value: str
    item_id: str
    clicks: float


def neighbours(model: Model, item_id: str) -> list[Neighbour]:
    item = model.variants.product_number(item_id)
    after, before = counts_of(model.signals.neighbours, item, model.now)
    found = [
        Neighbour(_id_of(model, other), after.get(other, 0), before.get(other, 0)) for other in after | before
    ]
    return sorted(found, key=lambda neighbour: -neighbour.after - neighbour.before)


def keyword_counts(
    model: Model, most: int | None, item_id: str | None = None, shared_only: bool = False
) -> list[KeywordCount]:
    """The largest decayed item–keyword counts, of all items or of one."""
    heads, cells = (part[: model.keywords.end] for part in model.signals.keywords.counts)
    wanted = np.arange(cells.shape[1]) < heads["size"][:, None]
    if shared_only:
        wanted &= model.signals.keywords.typed_by[: model.keywords.end, None] == 0
    if item_id is not None:
        wanted &= cells["item"] == model.variants.product_number(item_id)
    rows, places = np.nonzero(wanted)
    counts = cells["slow"][rows, places] * 2 ** ((heads["epoch"][rows] - model.now) / SLOW_HALF_LIFE)
    found: list[KeywordCount] = []
    for index in np.argsort(-counts, kind="stable"):
        parameter, value = model.keywords.keys[rows[index]]
        if len(found) == most:
            break
        if parameter != SPELLING:
            item = cells["item"][rows[index], places[index]]
            found.append(KeywordCount(parameter, value, _id_of(model, item), float(counts[index])))
    return found


def _id_of(model: Model, item: int) -> str:
    return model.variants.ids_of(np.array([item]))[0]
