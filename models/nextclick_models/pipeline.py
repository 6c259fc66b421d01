"""One batch of steps through the built-in signals: train, learn, propose, rank and arrange.

Each step is learned and then answered before the next is looked at, so batch size changes nothing.

An example is made when its label comes: the list is ranked as it would have been just before the event, and
only then is the event learned. So nothing waits, and whoever learns an event trains the same ranker.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models import eligible, lists, proposals
from nextclick_models.base import steps
from nextclick_models.base.arithmetic import LOG2_E, ZERO, as_int, exp2
from nextclick_models.base.candidates import CANDIDATE, SHORTLIST, VIEWED, end, put
from nextclick_models.base.compiled import Array, Record, batch_kernel, glue, inline, inner, kernel
from nextclick_models.base.pool import CandidatePool, clear, draw_shortlist
from nextclick_models.base.specs import ListSpecs, product_of
from nextclick_models.base.steps import CART, HOME, ITEM_PAGE, RESULTS, SEARCH_PAGE
from nextclick_models.ranker import network
from nextclick_models.ranker.extraction import extract
from nextclick_models.ranker.network import Network
from nextclick_models.signals import (
    content,
    embeddings,
    keywords,
    neighbours,
    orders,
    popularity,
    purchases,
    trigrams,
)
from nextclick_models.signals.purchases import BoughtItems
from nextclick_models.signals.signals import Signals

# What a spec may want, as bits of its `outputs`.
OUTPUTS = ("learned", "neighbours", "keywords", "content")
LEARNED, NEIGHBOURS, KEYWORDS, CONTENT = range(len(OUTPUTS))

_LINES_HIDDEN = 2  # examples from one order
_STRANGERS_ONE_IN = 4  # first visits that the home page learns from; they say little, and are many


class StepBatch(NamedTuple):
    """A batch, with what was known of each step's visitor."""

    taken: Array
    before: Array
    after: Array
    listed: Array
    bought: BoughtItems
    any_list: Array  # one spec, under which examples are ranked


class _Ranking(NamedTuple):
    """What ranking a list takes, but for its own step."""

    signals: Signals
    ranker: Network
    pool: CandidatePool
    specs: ListSpecs
    state: Array  # scratch for one
    example_state: Array  # scratch for one
    cart: Array  # scratch


def run(
    signals: Signals, ranker: Network, pool: CandidatePool, batch: StepBatch, specs: ListSpecs
) -> dict[str, Array]:
    """Learns from every step. Gives each output and "popular" a row of candidates a step, where wanted."""
    count, width = (
        len(batch.taken),
        max(SHORTLIST, int(batch.taken["listed_count"].max()) if len(batch.listed) else 0),
    )
    rows = np.empty((len(OUTPUTS), count, width), CANDIDATE)
    popular = np.empty((count, eligible.widest(specs)), CANDIDATE)
    scratch = *np.empty((2, 1), steps.SESSION_STATE), np.empty(orders.LARGEST_CART, np.uint32)
    _run(_Ranking(signals, ranker, pool, specs, *scratch), batch, rows, popular)
    return dict(zip(OUTPUTS, rows, strict=True), popular=popular)


def arrange(states: Array, specs: ListSpecs, offers: list[tuple[Array, Array]], popular: Array) -> Array:
    """The list of each step. An offer is the steps that use one strategy, and that strategy's candidates."""
    chosen = np.zeros(popular.shape, CANDIDATE)
    for wanted, offered in offers:
        rows, scores = np.ascontiguousarray(offered, CANDIDATE), np.empty(offered.shape[1], np.float32)
        lists.arrange(states, specs, wanted, rows, popular, scores, chosen)
    return chosen


@batch_kernel
def _run(ranking: _Ranking, batch: StepBatch, rows: Array, popular: Array) -> None:
    signals, specs = ranking.signals, ranking.specs
    for index in range(len(batch.taken)):
        step, state, spec = batch.taken[index], batch.after[index], specs.rows[index]
        listed, spans = batch.listed[step.first_listed :][: step.listed_count], batch.bought.spans[index]
        if step.flags & steps.TRAINS:
            _train(ranking, batch, index, listed, batch.bought.items[spans[0] : spans[1]], popular[index, :0])
        _learn(signals, batch.taken[index : index + step.event_lines + 1], state, listed)
        if spec.top:
            eligible.best_eligible(signals.popularity, specs, spec, state, popular[index])
        if spec.outputs >> LEARNED & 1:
            bought = batch.bought.items[spans[2] : spans[3]]
            _rank(
                ranking,
                _placement_of(step, state),
                spec,
                state,
                listed,
                bought,
                batch.taken[:0],
                popular[index],
                rows[LEARNED, index],
            )
        for output in range(LEARNED + 1, len(OUTPUTS) if spec.outputs > 1 else 0):
            if spec.outputs >> output & 1:
                _answer_from_one_signal(ranking, output, spec, state, rows[output, index])


@inline
def _placement_of(step: Record, state: Record) -> int:
    if step.placement:
        return as_int(step.placement)
    if state.searches and state.since_search == 0:
        return SEARCH_PAGE
    return ITEM_PAGE if state.current or state.searches else HOME


@glue
def _learn(signals: Signals, lines: Array, state: Record, listed: Array) -> None:
    """`lines` are the step and, at an event's first, those of its other items."""
    step = lines[0]
    neighbours.learn(signals.neighbours, state)
    embeddings.learn(signals.embeddings, state)
    keywords.learn(signals.keywords, state)
    content.learn(signals.content, state)
    popularity.learn(signals.popularity, state)
    if state.flags & steps.COUNTS and state.flags & steps.MOVED and state.clicks == 1:
        popularity.learn_entry(signals.popularity, lines, state.counted_at)
    if step.flags & steps.ORDERS and step.flags & steps.TEACHES:
        orders.learn(
            signals.orders, as_int(step.buyer), listed, as_int(step.event_lines) + 1, state.counted_at
        )


@glue
def _train(
    ranking: _Ranking, batch: StepBatch, index: int, listed: Array, bought: Array, none: Array
) -> None:
    """Ranks each list that would have led to this event, and learns from what the event chose."""
    step, before, spec = batch.taken[index], batch.before[index], batch.any_list[0]
    chosen, totals = batch.taken[index : index + step.event_lines + 1], ranking.ranker.totals
    before.flags |= steps.IS_EXAMPLE
    searched, no_list = before.searches and before.since_search == 0, listed[:0]
    if step.flags & steps.AFTER_RESULTS:
        results = _copy_of(before, ranking.example_state, as_int(0), step.time)
        _rank(ranking, as_int(RESULTS), spec, results, listed[:SHORTLIST], bought, chosen[:1], none, none)
    if searched:
        before.item = 0
        _rank(ranking, as_int(SEARCH_PAGE), spec, before, no_list, bought, chosen[:1], none, none)
    if before.current and batch.after[index].flags & steps.MOVED:
        page = _copy_of(before, ranking.example_state, as_int(before.items[0]), before.time)
        if searched:  # the item's page was shown before the search
            page.term_count = page.word_count = 0
            page.since_search, page.flags = 1, page.flags & ~steps.SEARCH
        _rank(ranking, as_int(ITEM_PAGE), spec, page, no_list, bought, chosen[:1], none, none)
    before.item, before.time = 0, step.time
    is_known = before.size or len(bought)
    if not (before.current or before.searches) and (is_known or as_int(step.time) % _STRANGERS_ONE_IN == 0):
        _rank(ranking, as_int(HOME), spec, before, no_list, bought, chosen, none, none)
    is_order = step.flags & steps.ORDERS and len(listed) > 1
    for turn in range(min(len(chosen), _LINES_HIDDEN) if is_order else 0):
        hidden, size = chosen[(totals[CART].examples + as_int(step.time) + turn * 7) % len(chosen) :][:1], 0
        for item in listed:
            if item != hidden[0].item and size < len(ranking.cart):
                ranking.cart[size], size = item, size + 1
        _rank(ranking, as_int(CART), spec, before, ranking.cart[:size], bought, hidden, none, none)


@inline
def _copy_of(state: Record, scratch: Array, item: int, time: float) -> Record:
    scratch[0] = state
    scratch[0].item, scratch[0].time = item, time
    return scratch[0]


@inner
def _rank(
    ranking: _Ranking,
    placement: int,
    spec: Record,
    given: Record,
    listed: Array,
    bought: Array,
    chosen: Array,
    popular: Array,
    row: Array,
) -> None:
    """Learns from the `chosen` steps or, with none, answers in `row`. Results go a shortlist at a time."""
    signals, ranker, pool, example = ranking.signals, ranking.ranker, ranking.pool, ranking.ranker.examples[0]
    state, size = _propose(ranking, placement, spec, given, listed, bought, len(chosen) > 0), 0
    eligible.propose(spec, popular, pool)
    purchases.annotate(bought, pool)
    eligible.drop_ineligible(pool, ranking.specs, spec, as_int(given.item))
    for first in range(0, len(listed) if placement == RESULTS else 1, SHORTLIST):
        example.size = _draw(pool, ranking.specs, placement, listed[first:])
        if len(chosen) and not _mark_chosen(ranker.chosen[: example.size], pool, chosen):
            break
        extract(example, pool, signals, ranking.specs, placement, state, bought, listed)
        if len(chosen):
            network.train(ranker, placement, signals.popularity.stats, signals.embeddings)
            if placement == ITEM_PAGE:
                trigrams.train(signals.trigrams, state, example, ranker.activity[network.SCORES])
            if placement == CART:
                orders.train(signals.orders, example, ranker.activity[network.SCORES])
            break
        network.score(ranker.averaged[placement], example, ranker.activity)
        for lane in range(example.size):
            place, logit = pool.shortlist[lane], ranker.activity[network.SCORES, lane]
            item = listed[size] if placement == RESULTS else pool.items[place]
            put(row, size, item, logit, pool.reasons[place], pool.causes[place])
            size += 1
    _to_chances(row[:size])
    end(row, size)
    clear(pool)


@inline
def _mark_chosen(marks: Array, pool: CandidatePool, chosen: Array) -> bool:
    """Whether any is on the shortlist."""
    found = False
    for lane in range(len(marks)):
        marks[lane] = False
        for step in chosen:
            marks[lane] |= step.item == pool.items[pool.shortlist[lane]]
        found |= marks[lane]
    return found


@inline
def _to_chances(candidates: Array) -> None:
    best, whole = np.float32(-1e30), ZERO
    for candidate in candidates:
        best = max(best, candidate.score)
    for candidate in candidates:
        candidate.score = exp2((candidate.score - best) * LOG2_E)
        whole += candidate.score
    for candidate in candidates:
        candidate.score /= whole


@glue
def _propose(
    ranking: _Ranking, placement: int, spec: Record, state: Record, listed: Array, bought: Array, trains: bool
) -> Record:
    """Fills the pool. Gives the state that the placement's features are to be taken from."""
    signals, pool, specs = ranking.signals, ranking.pool, ranking.specs
    if placement in (HOME, CART):
        # Their examples come from the start of a visit, or must not see the visit that led to the order.
        ranking.state[0], of_this_visit = state, state.current
        start = ranking.state[0]
        start.sessions = max(start.sessions, start.size > 0)
        start.current = start.term_count = start.word_count = start.clicks = start.searches = start.level = 0
        start.flags &= steps.WEEKEND | steps.IS_EXAMPLE
        if placement == CART:
            proposals.for_cart(signals, specs, state, listed, bought, pool, trains)
            start.size = start.sessions = 0
        else:
            proposals.for_home(signals, specs, start, bought, pool)
            for place in range(of_this_visit):
                pool.reasons[place + 1] = VIEWED
        state = start
    else:
        proposals.for_next_click(signals, specs, spec, state, pool)
    if placement == RESULTS:
        proposals.add_results(specs, listed, pool)
    return state


@inline
def _draw(pool: CandidatePool, specs: ListSpecs, placement: int, listed: Array) -> int:
    if placement != RESULTS:
        return draw_shortlist(pool, as_int(1), as_int(SHORTLIST))
    for lane, item in enumerate(listed[:SHORTLIST]):
        pool.shortlist[lane] = pool.places[product_of(specs, item)]
    return min(len(listed), SHORTLIST)


@glue
def _answer_from_one_signal(ranking: _Ranking, output: int, spec: Record, state: Record, row: Array) -> None:
    signals, pool = ranking.signals, ranking.pool
    if output == NEIGHBOURS:
        neighbours.propose(signals.neighbours, state, pool)
    elif output == KEYWORDS:
        keywords.propose_by_profile(signals.keywords.counts, state, pool)
    else:
        proposals.by_content(signals, ranking.specs, spec, state, pool, True)
    eligible.drop_ineligible(pool, ranking.specs, spec, as_int(state.item))
    size = draw_shortlist(pool, as_int(1), as_int(SHORTLIST))
    for lane, place in enumerate(pool.shortlist[:size]):
        put(row, lane, pool.items[place], pool.prescore[place], pool.reasons[place], pool.causes[place])
    end(row, size)
    clear(pool)


@kernel
def merge_items(signals: Signals, item: int, product: int, now: float) -> None:
    """Adds what was counted for an item to the product that it has become a variant of."""
    popularity.merge(signals.popularity, item, product)
    neighbours.merge(signals.neighbours, item, product, now)
