"""Fills an example with the features that features.py names."""

import numpy as np

from nextclick_models.base.arithmetic import HOUR, MINUTE, ONE, ZERO, as_int, squash
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import Array, Record, inline, inner
from nextclick_models.base.pool import CandidatePool
from nextclick_models.base.rows import decays
from nextclick_models.base.steps import EARLIER, SEARCH, WEEKEND
from nextclick_models.ranker.features import AT, CONTEXT_AT
from nextclick_models.signals import embeddings
from nextclick_models.signals.content import ATTRIBUTES, CODES, has_code
from nextclick_models.signals.neighbours import Neighbours
from nextclick_models.signals.popularity import HALF_LIVES, log_count_of_one

_OWN_ATTRIBUTES = AT.like_earlier_0 - AT.like_last_0


@inline
def _use(example: Record, first: int, last: int) -> None:
    for feature in range(first, last):
        example.used[example.used_count] = feature
        example.used_count += 1


@inline
def _use_zeroed(example: Record, first: int, last: int) -> None:
    _use(example, first, last)
    values = example.features.flat
    for index in range(first * SHORTLIST, last * SHORTLIST):
        values[index] = ZERO


@inner
def _extract_evidence(example: Record, pool: CandidatePool, first: int, last: int) -> None:
    _use(example, first, last)
    for lane in range(example.size):
        evidence = pool.evidence[pool.shortlist[lane]]
        for column in range(np.uintp(first), np.uintp(last)):
            example.features[column, lane] = evidence[column]
    values = example.features.flat
    for index in range(first * SHORTLIST, last * SHORTLIST):
        values[index] = squash(min(values[index], ONE + ONE) * np.float32(500))


@inner
def _extract_popularity(example: Record, pool: CandidatePool, stats: Array, now: float) -> None:
    _use(example, AT.clicks_5_minutes, AT.prescore + 1)
    features = example.features
    for lane in range(example.size):
        item = stats[example.items[lane]]
        for span in range(len(HALF_LIVES)):
            features[AT.clicks_5_minutes + span, lane] = item.log_count[span] - log_count_of_one(now, span)
        features[AT.age, lane] = (
            squash((now - item.first_seen) * (1 / HOUR)) * np.float32(0.5) if item.moves else ZERO
        )
        features[AT.return_rate, lane] = (
            np.float32(4) * (item.returns + np.float32(0.5)) / (item.moves + np.float32(5))
        )
        features[AT.item_bias, lane] = item.bias
        features[AT.prescore, lane] = squash(pool.prescore[pool.shortlist[lane]] * np.float32(500))
    values = features.flat
    for index in range(AT.clicks_5_minutes * SHORTLIST, AT.age * SHORTLIST):
        # Near log2(1 + count), from log2(count).
        log_count = max(values[index], np.float32(-1000))
        values[index] = (log_count + np.sqrt(log_count * log_count + np.float32(4))) * np.float32(0.125)


@inner
def _extract_history(example: Record, pool: CandidatePool, state: Record) -> None:
    _use_zeroed(example, AT.in_session, AT.sessions_with_item + 1 if state.sessions else AT.in_history)
    features = example.features
    # The recent items entered the pool first and in order, and the shortlist keeps the pool's order.
    for lane in range(example.size):
        place = as_int(pool.shortlist[lane]) - 1
        if place >= state.size:
            break
        features[AT.since_seen, lane] = squash(
            max(state.time - state.seen_at[place], 0.0) / MINUTE
        ) * np.float32(0.5)
        features[AT.runs, lane] = squash(state.runs[place] - 1) * np.float32(3)
        features[AT.interest, lane] = squash(state.levels[place] * state.hits[place] - 1) * np.float32(2)
        features[AT.sessions_with_item, lane] = squash(state.item_sessions[place] - 1) * np.float32(3)
        if place < state.current:
            features[AT.in_session, lane] = ONE
            features[AT.recency, lane] = np.float32(2) / np.float32(place + 1)
        else:
            features[AT.in_history, lane] = ONE
            features[AT.recency, lane] = ONE / np.float32(place - state.current + 1)


@inner
def _extract_matches(example: Record, facts: Array, state: Record) -> None:
    _use_zeroed(example, AT.search_matches, AT.search_matches + 1)
    for lane in range(example.size):
        candidate = facts[example.items[lane]]
        if candidate.described:
            matches = 0
            for term in range(state.term_count):
                if state.kinds[term] != EARLIER and state.codes[term]:
                    matches += has_code(candidate, state.codes[term])
            example.features[AT.search_matches, lane] = squash(matches) * np.float32(4)


@inner
def _extract_likeness(example: Record, facts: Array, state: Record) -> None:
    _use_zeroed(example, AT.shared_codes, AT.like_earlier_0 + _OWN_ATTRIBUTES)
    features, last = example.features, facts[state.items[0]]
    for lane in range(example.size):
        candidate, shared = facts[example.items[lane]], 0
        for place in range(_OWN_ATTRIBUTES, ATTRIBUTES):
            shared += (last.codes[place] != 0) & (candidate.codes[place] == last.codes[place])
        for place in range(ATTRIBUTES, CODES):
            shared += (last.codes[place] != 0) & has_code(candidate, last.codes[place])
        features[AT.shared_codes, lane] = squash(shared) * np.float32(4)
        if last.log_price and candidate.log_price:
            features[AT.price_gap, lane] = min(abs(last.log_price - candidate.log_price), np.float32(2))
    for place in range(min(state.current, 5)):
        seen, first = facts[state.items[place]], AT.like_earlier_0 if place else AT.like_last_0
        weight = np.float32(0.5) / np.float32(place) if place else ONE
        for attribute in range(_OWN_ATTRIBUTES):
            code, likeness = seen.codes[attribute], features[first + attribute]
            for lane in range(example.size if code else 0):
                likeness[lane] += weight * np.float32(facts[example.items[lane]].codes[attribute] == code)


@inner
def _extract_session(context: Array, state: Record, neighbours: Neighbours, stats: Array) -> None:
    last = state.items[0] if state.current else np.uint32(0)
    head = neighbours.after.heads[last]
    slow_left, fast_left = decays(state.now - head.epoch)
    context[CONTEXT_AT.constant] = ONE
    context[CONTEXT_AT.clicks] = squash(state.clicks)
    context[CONTEXT_AT.first_item] = state.current <= 1
    context[CONTEXT_AT.revisit_share] = (state.clicks - state.current) / (state.clicks + 1.0) * 2
    context[CONTEXT_AT.gap] = squash(min(state.gap, HOUR) / 10) if state.clicks + state.searches > 1 else ZERO
    context[CONTEXT_AT.last_row_slow] = squash(head.slow * slow_left) * np.float32(0.5)
    context[CONTEXT_AT.last_row_fast] = squash(head.fast * fast_left) * np.float32(0.5)
    context[CONTEXT_AT.is_search] = state.flags & SEARCH != 0
    context[CONTEXT_AT.since_search] = squash(state.since_search) if state.searches else ZERO
    context[CONTEXT_AT.is_revisit] = state.current > 0 and state.runs[0] > 1
    context[CONTEXT_AT.funnel_level] = squash(state.level)
    context[CONTEXT_AT.weekend] = state.flags & WEEKEND != 0
    context[CONTEXT_AT.earlier_sessions] = squash(state.sessions)
    context[CONTEXT_AT.last_in_history] = state.current > 0 and state.item_sessions[0] > 1
    context[CONTEXT_AT.last_age] = (
        squash((state.now - stats[last].first_seen) / HOUR) * np.float32(0.5) if stats[last].moves else ZERO
    )
    context[CONTEXT_AT.last_clicks] = squash(stats[last].moves) * np.float32(0.5)


@inner
def extract(
    example: Record,
    pool: CandidatePool,
    state: Record,
    neighbours: Neighbours,
    item_vectors: embeddings.Embeddings,
    stats: Array,
    facts: Array,
) -> None:
    """Its `size` candidates are those of the pool's shortlist."""
    example.used_count = 0
    for lane in range(example.size):
        example.items[lane] = pool.items[pool.shortlist[lane]]
    _extract_evidence(
        example, pool, AT.after_slow, AT.postings_slow if state.term_count else AT.query_clicks_slow
    )
    _extract_popularity(example, pool, stats, state.now)
    _use(example, AT.cooccurs_with_last, AT.target_match + 1)
    features = example.features
    embeddings.compare(
        item_vectors,
        state,
        example,
        features[AT.cooccurs_with_last],
        features[AT.cooccurs_with_earlier],
        features[AT.target_match],
    )
    _extract_history(example, pool, state)
    described = state.current > 0 and facts[state.items[0]].described != 0
    if state.term_count or described:
        _extract_evidence(example, pool, AT.postings_slow, AT.postings_fast)
    if state.term_count:
        _extract_matches(example, facts, state)
    if described:
        _extract_likeness(example, facts, state)
    _extract_session(example.context, state, neighbours, stats)
