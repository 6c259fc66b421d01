"""A chunk of steps on its way through the models."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import numpy as np

from nextclick.engine.plans import Planner
from nextclick.engine.sources import Batch, Source
from nextclick.engine.state import State
from nextclick.engine.steps import Steps
from nextclick_models import pipeline
from nextclick_models.base.compiled import Array
from nextclick_models.base.specs import ListSpecs
from nextclick_models.pipeline import StepBatch
from nextclick_models.signals import purchases


def start_models(
    state: State, planner: Planner, given: Steps, list_specs: ListSpecs, thread: Executor | None
) -> Callable[[], Array]:
    """Learns from every step. Gives a function that waits for a row with each step's list.

    Until that returns, the caller may only add to what the models read, as planning further steps does.
    """
    model, strategies, specs = state.model, planner.strategies, list_specs.rows
    before, after = model.history.follow(given.taken, given.terms)
    bought, barred = purchases.follow(
        model.signals.purchases, model.signals.content.facts, given.taken, after, specs, list_specs.barred
    )
    batch = Batch(after, list_specs._replace(barred=barred), given.events, model)
    steps = StepBatch(given.taken, before, after, given.listed, bought, planner.any_list)
    asking, chosen = specs["top"] > 0, specs["strategy"]
    wanting = {strategies[index]: asking & (chosen == index) for index in set(chosen[asking].tolist())}
    proposals: dict[str | type[Source], Array] = {}
    for kind, source in state.sources.items():
        if users := [wanted for strategy, wanted in wanting.items() if kind in strategy.sources]:
            proposals[kind] = source.run(batch, np.any(users, axis=0))
            proposals[kind]["reason"] += state.first_reasons[kind]
        elif source.learns:
            source.run(batch, np.zeros(len(specs), np.bool_))
    run = partial(pipeline.run, model.signals, model.ranker, model.pool, steps, batch.specs)
    built_in = thread.submit(run).result if thread else run

    def lists() -> Array:
        proposals.update(built_in().items())
        offers = []
        for strategy, wanted in wanting.items():
            parts = [proposals[source] for source in strategy.sources]
            offers.append((wanted, strategy.combine(batch, wanted, parts) if strategy.combine else parts[0]))
        return pipeline.arrange(batch.states, batch.specs, offers, proposals["popular"])

    return lists
