"""Runs a batch of steps through the models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextclick.engine.model import Model
from nextclick.engine.strategies import Strategy
from nextclick.events.contract import Event
from nextclick_models import core
from nextclick_models.candidates import CANDIDATE, SHORTLIST, Asks
from nextclick_models.compiled import Array
from nextclick_models.lists import arrange
from nextclick_models.visits import VISIT, follow


class Batch(NamedTuple):
    """One entry a step in each. An event takes a step for each item, and is answered at its last."""

    visits: Array
    asks: Asks
    events: Sequence[Event | None]  # None at a step that only begins or closes a session
    model: Model


def begin(model: Model, steps: Array, terms: Array, asks: Asks, events: Sequence[Event | None]) -> Batch:
    visits = np.empty(len(steps), VISIT)
    follow(model.visitors.records, model.clock, steps, terms, visits)
    return Batch(visits, asks, events, model)


def run(model: Model, batch: Batch, strategies: Sequence[Strategy]) -> Array:
    """Learns from every step, and returns a row for each with the list it asked for."""
    count, asked = len(batch.visits), batch.asks.rows
    tops, chosen = asked["top"], asked["strategy"]
    asking = tops > 0
    longest = max(tops.tobytes()) or 1
    wanting = {strategies[index]: asking & (chosen == index) for index in set(chosen[asking].tolist())}

    proposals: dict[str, Array] = {}
    for name, source in model.sources.items():
        users = [rows for strategy, rows in wanting.items() if name in strategy.sources]
        if users or source.learns:
            proposals[name] = source.run(batch, np.any(users, axis=0) if users else np.zeros(count, np.bool_))
            if users:
                proposals[name]["reason"] += model.first_reasons[name]
    built_in = np.empty((len(core.OUTPUTS), count, SHORTLIST), CANDIDATE)
    popular = np.empty((count, longest), CANDIDATE)
    core.run(model.core, batch.visits, batch.asks, model.items.end, built_in, popular)
    proposals.update(zip(core.OUTPUTS, built_in, strict=True), popular=popular)

    lists = np.zeros((count, longest), CANDIDATE)
    for strategy, rows in wanting.items():
        parts = [proposals[name] for name in strategy.sources]
        offered = strategy.combine(batch, rows, parts) if strategy.combine else parts[0]
        arrange(
            batch.visits, batch.asks, rows, offered, popular, np.empty(offered.shape[1], np.float32), lists
        )
    return lists
