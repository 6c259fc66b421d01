"""Similarity to a session's items: by content, averaged with item-to-item similarity."""

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO
from nextclick_models.base.compiled import Array, Float, Record, inner, kernel
from nextclick_models.base.pool import CandidatePool, SourceInput, offer, take_shortlist
from nextclick_models.signals.content import CODES, has_code


@inner
def likeness(one: Record, other: Record) -> Float:
    """The cosine of two items' sets of attribute values and words: shared / √(one's · other's)."""
    shared = ones = others = np.float32(0)
    for place in range(CODES):
        code = one.codes[place]
        shared += np.float32((code != 0) & has_code(other, code))
        ones += np.float32(code != 0)
        others += np.float32(other.codes[place] != 0)
    return min(shared / np.sqrt(max(ones * others, ONE)), ONE)


@kernel
def likeness_to(facts: Array, item: int, others: Array, found: Array) -> None:
    for place, other in enumerate(others):
        found[place] = likeness(facts[item], facts[other])


@inner
def _like_seeds(facts: Array, state: Record, seeds: Array, item: int) -> tuple[Float, int]:
    """The item's likeness to each seed, weighted and summed; and the seed that gave the most."""
    total, most, cause = ZERO, ZERO, np.uint32(0)
    for place in range(state.current if facts[item].described else 0):
        if seeds[place] > 0 and state.items[place] != item:
            part = seeds[place] * likeness(facts[state.items[place]], facts[item])
            total += part
            if part > most:
                most, cause = part, state.items[place]
    return total, int(cause)


@inner
def _offer_pairs(
    pool: CandidatePool, state: Record, seeds: Array, pairs: Array, share: Float, only_known: bool
) -> None:
    place = 0
    for pair in pairs:
        if pair.item == 0:
            break
        while state.items[place] != pair.cause:
            place += 1
        if seeds[place] > 0 and (pool.places[pair.item] or not only_known):
            offer(pool, pair.item, share * seeds[place] * pair.score, pair.reason, pair.cause)


@kernel
def gather(
    batch: SourceInput,
    seeds: Array,
    pairs: tuple[Array, ...],
    pair_share: float,
    content_share: float,
    extra: Array,
    only_extra: bool,
    facts: Array,
    rows: Array,
) -> None:
    """Scores the items of `pairs` and `extra`, or of `extra` alone, by their similarity to the seeds."""
    states, _, wanted, pool = batch
    for index in range(len(states)):
        if not wanted[index]:
            continue
        state = states[index]
        for turn in range(2):
            if (turn == 0) == only_extra:
                for candidate in extra[index]:
                    if candidate.item == 0:
                        break
                    offer(pool, candidate.item, ZERO, candidate.reason, candidate.cause)
            else:
                for table in pairs:
                    _offer_pairs(pool, state, seeds[index], table[index], np.float32(pair_share), only_extra)
        for place in range(1, pool.size[0] if content_share else 0):
            pool.prescore[place] += (
                content_share * _like_seeds(facts, state, seeds[index], pool.items[place])[0]
            )
        take_shortlist(batch, index, rows[index])
