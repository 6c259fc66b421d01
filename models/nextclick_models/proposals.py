"""Which signals propose candidates for each placement.

The order matters: a candidate keeps the reason of the first signal to propose it.
"""

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base.arithmetic import ONE, ZERO, as_int, exp2
from nextclick_models.base.candidates import GIVEN, POPULAR, SHORTLIST
from nextclick_models.base.compiled import Array, Record, glue, inner
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.specs import ListSpecs, product_of
from nextclick_models.base.steps import PURCHASE
from nextclick_models.signals import content, keywords, neighbours, orders, popularity, purchases, text
from nextclick_models.signals.signals import Signals

_WELL_KNOWN = 100  # with this much in an item's own row, its neighbours by text add nothing
_SEEDS = 3  # of a cart or a history, for neighbours by text


@inner
def by_content(
    signals: Signals, specs: ListSpecs, spec: Record, state: Record, pool: CandidatePool, always: bool
) -> None:
    if signals.text.counts[0].alive:
        if state.word_count and state.since_search == 0:
            text.propose_matches(signals.text, state, specs, spec, pool)
        for place in range(min(state.current, 2)):
            item = as_int(state.items[place])
            if always or signals.neighbours.after.heads[item].slow < _WELL_KNOWN:
                column = as_int(pools.LIKE_OTHERS if place else pools.LIKE_LAST)
                text.propose_similar(
                    signals.text, specs, state, item, np.float32(0.05 if place else 0.2), column, pool
                )
        content.propose(signals.content, state, pool)


@glue
def for_next_click(
    signals: Signals, specs: ListSpecs, spec: Record, state: Record, pool: CandidatePool
) -> None:
    """On an item's page, after a search, and as evidence on a page of results."""
    searched = state.item == 0
    neighbours.propose_seen(state, pool)
    if searched:
        keywords.propose(signals.keywords.counts, state, pool)
        by_content(signals, specs, spec, state, pool, False)
    first_neighbour = pool.size[0]
    neighbours.propose(signals.neighbours, state, pool)
    neighbours.propose_second_order(signals.neighbours, state, pool, first_neighbour)
    if not searched:
        keywords.propose(signals.keywords.counts, state, pool)
        by_content(signals, specs, spec, state, pool, False)
    popularity.propose(signals.popularity, pool, state.now, as_int(SHORTLIST + 1))


@glue
def for_home(signals: Signals, specs: ListSpecs, state: Record, bought: Array, pool: CandidatePool) -> None:
    """The state is as at the start of a visit."""
    neighbours.propose_seen(state, pool)
    purchases.propose(bought, pool)
    neighbours.propose_next_visit(signals.neighbours, state, pool)
    neighbours.propose(signals.neighbours, state, pool)
    for place in range(min(state.size, _SEEDS)):
        if state.levels[place] < PURCHASE:
            column = as_int(pools.LIKE_OTHERS if place else pools.LIKE_LAST)
            text.propose_similar(
                signals.text, specs, state, as_int(state.items[place]), np.float32(0.02), column, pool
            )
    popularity.propose_rising(signals.popularity, pool, state.now)
    popularity.propose(
        signals.popularity, pool, state.now, pool.size[0] + SHORTLIST // 2 + SHORTLIST * (state.size == 0)
    )


@glue
def for_cart(
    signals: Signals,
    specs: ListSpecs,
    state: Record,
    cart: Array,
    bought: Array,
    pool: CandidatePool,
    trains: bool,
) -> None:
    purchases.propose(bought, pool)
    popularity.propose(signals.popularity, pool, state.now, pool.size[0] + SHORTLIST // 2)
    before_orders = pool.size[0]
    orders.propose(signals.orders, cart, pool, state.now)
    # In a large catalog, neighbours by text are dear, and serve only where orders say nothing.
    is_large = signals.text.counts[0].alive > text.LARGE_CATALOG
    seeds = as_int(pool.size[0] == before_orders) if is_large else _SEEDS
    for place in range(1, pool.size[0]):
        pool.prescore[place] = ZERO
    # In an example, the visit's own clicks have already put the hidden line in these rows.
    if not trains:
        neighbours.propose(signals.neighbours, state, pool)
    for item in cart[:seeds]:
        text.propose_similar(
            signals.text, specs, state, as_int(item), np.float32(0.05), as_int(pools.LIKE_OTHERS), pool
        )
    purchases.annotate(bought, pool)
    unit = popularity.log_count_of_one(state.now, popularity.WEEK_SPAN)
    for place in range(1, pool.size[0]):
        evidence, stats = pool.evidence[place], signals.popularity.stats[pool.items[place]]
        at = as_int(evidence[pools.BOUGHT_AT])
        own = np.float32(0.4) + (bought[at - 1].count if at else ZERO)
        trend = np.sqrt(np.sqrt(exp2(stats.log_count[popularity.WEEK_SPAN] - unit) + ONE))
        together = evidence[pools.ORDER_COSINES] + pool.prescore[place] / np.float32(10) + np.float32(0.002)
        pool.prescore[place] = together * own * np.sqrt(own) * trend / np.float32(20)
    for item in cart:
        pool.prescore[pool.places[item]] = ZERO


@inner
def add_results(specs: ListSpecs, results: Array, pool: CandidatePool) -> None:
    for place in range(len(results) - 1, -1, -1):
        at = offer(pool, product_of(specs, results[place]), ZERO, GIVEN, 0)
        pool.evidence[at, pools.GIVEN_AT] = place + 1
        if pool.reasons[at] == POPULAR:  # which says nothing of this visitor
            pool.reasons[at] = GIVEN
