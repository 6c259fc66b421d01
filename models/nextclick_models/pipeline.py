"""One batch of steps through the built-in signals: learn, propose, rank and arrange.

Each step is learned and then answered before the next is looked at, so batch size changes nothing.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models import eligible, lists
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.candidates import CANDIDATE, SHORTLIST, end, put
from nextclick_models.base.compiled import Array, Record, inline, kernel
from nextclick_models.base.pool import CandidatePool, clear, draw_shortlist
from nextclick_models.base.rows import add_row
from nextclick_models.base.specs import ListSpecs
from nextclick_models.base.steps import MOVED, NEW_SESSION, SEARCH, TEACHES
from nextclick_models.ranker import network
from nextclick_models.ranker.examples import SCRATCH, PendingExamples, pending_slot
from nextclick_models.ranker.extraction import extract
from nextclick_models.signals import content, embeddings, keywords, neighbours, popularity

# What a spec may want, as bits of its `outputs`. PRACTICE ranks only when the ranker can learn from it.
OUTPUTS = ("learned", "neighbours", "keywords", "content")
LEARNED, NEIGHBOURS, KEYWORDS, CONTENT, PRACTICE = range(len(OUTPUTS) + 1)


class Signals(NamedTuple):
    """Each field is a `Signal`, and its name is that of its section in a snapshot."""

    neighbours: neighbours.Neighbours
    keywords: keywords.Keywords
    content: content.Content
    popularity: popularity.Popularity
    embeddings: embeddings.Embeddings
    ranker: network.Network
    pending: PendingExamples

    @classmethod
    def empty(cls, max_items: int) -> "Signals":
        return cls(
            neighbours.Neighbours.empty(max_items),
            keywords.Keywords.empty(),
            content.Content.empty(max_items),
            popularity.Popularity.empty(max_items),
            embeddings.Embeddings.empty(max_items),
            network.Network.untrained(),
            PendingExamples.empty(),
        )


def run(
    signals: Signals, pool: CandidatePool, states: Array, specs: ListSpecs, items: int
) -> dict[str, Array]:
    """Learns from every step. Gives each output and "popular" a row of candidates a step, where wanted."""
    proposals = np.empty((len(OUTPUTS), len(states), SHORTLIST), CANDIDATE)
    popular = np.empty((len(states), eligible.widest(specs)), CANDIDATE)
    _run(signals, pool, states, specs, items, proposals, popular)
    return dict(zip(OUTPUTS, proposals, strict=True), popular=popular)


def arrange(states: Array, specs: ListSpecs, offers: list[tuple[Array, Array]], popular: Array) -> Array:
    """The list of each step. An offer is the steps that use one strategy, and that strategy's candidates."""
    chosen = np.zeros(popular.shape, CANDIDATE)
    for wanted, offered in offers:
        lists.arrange(states, specs, wanted, offered, popular, np.empty(offered.shape[1], np.float32), chosen)
    return chosen


@kernel
def _run(
    signals: Signals,
    pool: CandidatePool,
    states: Array,
    specs: ListSpecs,
    items: int,
    proposals: Array,
    popular: Array,
) -> None:
    facts = signals.content.facts[:items]
    for index in range(len(states)):
        state, spec = states[index], specs.rows[index]
        _learn(signals, state)
        trains = state.flags & TEACHES != 0 and state.flags & (MOVED | SEARCH) != 0
        wanted = as_int(spec.outputs) | (trains and spec.outputs >> PRACTICE & 1 != 0) << LEARNED
        if spec.top:
            eligible.best_eligible(signals.popularity, facts, specs, spec, state, popular[index])
        for output in range(len(OUTPUTS)):
            if not wanted >> output & 1:
                continue
            _propose(signals, pool, state, output)
            eligible.drop_ineligible(pool, specs, spec, state.item)
            size = draw_shortlist(pool, as_int(1), as_int(SHORTLIST))
            if output == LEARNED and size:
                _rank(signals, pool, state, size, trains)
            row, ranked = proposals[output, index], signals.ranker.activity[network.SCORES]
            for lane in range(size):
                place = pool.shortlist[lane]
                score = ranked[lane] if output == LEARNED else pool.prescore[place]
                put(row, lane, pool.items[place], score, pool.reasons[place], pool.causes[place])
            end(row, size)
            clear(pool)


@inline
def _learn(signals: Signals, state: Record) -> None:
    clicked = state.flags & TEACHES != 0 and state.level != 0 and state.item != 0
    for after_search in (False, True):
        example = signals.pending.examples[pending_slot(state.slot, after_search)]
        new_session, labels = state.flags & NEW_SESSION != 0, after_search or state.flags & MOVED != 0
        if (new_session or (clicked and labels)) and example.owner == state.slot:
            example.owner = 0
            if not new_session:
                network.label(
                    signals.ranker, example, state.item, signals.popularity.stats, signals.embeddings
                )
    neighbours.learn(signals.neighbours, state)
    embeddings.learn(signals.embeddings, state)
    keywords.learn(signals.keywords.counts, state)
    content.learn(signals.content, state)
    popularity.learn(signals.popularity, state)


@inline
def _propose(signals: Signals, pool: CandidatePool, state: Record, output: int) -> None:
    """The order matters: a candidate keeps the reason of the first signal to propose it."""
    learned, searched = output == LEARNED, state.item == 0
    if learned:
        neighbours.propose_seen(state, pool)
        if searched:
            keywords.propose(signals.keywords.counts, state, pool)
    first_neighbour = pool.size[0]
    if learned or output == NEIGHBOURS:
        neighbours.propose(signals.neighbours, state, pool)
    if learned:
        neighbours.propose_second_order(signals.neighbours, state, pool, first_neighbour)
        if not searched:
            keywords.propose(signals.keywords.counts, state, pool)
    if output == KEYWORDS:
        keywords.propose_by_profile(signals.keywords.counts, state, pool)
    if learned or output == CONTENT:
        content.propose(signals.content, state, pool)
    if learned:
        popularity.propose(signals.popularity, pool, state.now, as_int(SHORTLIST + 1))


@inline
def _rank(signals: Signals, pool: CandidatePool, state: Record, size: int, trains: bool) -> None:
    """Scores the shortlist. With `trains`, its example stays pending for the visitor's next click."""
    example = signals.pending.examples[pending_slot(state.slot, state.item == 0) if trains else SCRATCH]
    example.owner, example.size = state.slot if trains else 0, size
    stats, facts = signals.popularity.stats, signals.content.facts
    extract(example, pool, state, signals.neighbours, signals.embeddings, stats, facts)
    network.score(signals.ranker.averaged, example, signals.ranker.activity)


@kernel
def merge_items(signals: Signals, item: int, product: int, now: float) -> None:
    """Adds what was counted for an item to the product that it has become a variant of."""
    popularity.merge(signals.popularity, item, product)
    add_row(signals.neighbours.after, item, product, now)
    add_row(signals.neighbours.before, item, product, now)
