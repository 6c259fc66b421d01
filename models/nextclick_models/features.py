"""What the ranker sees: a column of numbers for each shortlisted candidate, and a few about the visit."""

import numpy as np

from nextclick_models import board as boards
from nextclick_models import vectors
from nextclick_models.board import COLUMNS, Board
from nextclick_models.candidates import SHORTLIST
from nextclick_models.compiled import (
    HOUR,
    MINUTE,
    ONE,
    ZERO,
    Array,
    Record,
    as_int,
    inline,
    inner,
    record,
    squash,
)
from nextclick_models.content import ATTRIBUTES, CODES, has_code
from nextclick_models.neighbours import Neighbours
from nextclick_models.popularity import HALF_LIVES, unit_heat
from nextclick_models.rows import decays
from nextclick_models.visits import EARLIER, SEARCH, WEEKEND

_OWN_ATTRIBUTES = 4  # the first few attributes are weighed one by one

# The board's columns come first.
HEAT = COLUMNS
AGE, RETURN_RATE, APPEAL, ROUGH = range(HEAT + len(HALF_LIVES), HEAT + len(HALF_LIVES) + 4)
COMPANY_OF_LAST, COMPANY_OF_EARLIER, TASTE = range(ROUGH + 1, ROUGH + 4)
IN_SESSION, RECENCY, RUNS, INTEREST, SINCE_SEEN, IN_HISTORY, VISITS = range(TASTE + 1, TASTE + 8)
MATCHES, SHARED_CODES, PRICE_GAP, LIKE_LAST = range(VISITS + 1, VISITS + 5)
LIKE_EARLIER = LIKE_LAST + _OWN_ATTRIBUTES
FEATURES = LIKE_EARLIER + _OWN_ATTRIBUTES
CONTEXT = 16

# Features that are zero for every candidate are left out of `used`, and cost the ranker nothing.
SAMPLE = record(
    features=("f4", (FEATURES, SHORTLIST)),
    context=("f4", CONTEXT),
    items=("u4", SHORTLIST),
    said=("f4", (1, vectors.TASTE)),
    trail=("u4", vectors.TASTE_ITEMS),
    trail_weights=("f4", vectors.TASTE_ITEMS),
    used=("u1", FEATURES),
    used_count="u1",
    size="u1",
    trail_size="u1",
    owner="u4",
)


def starting_weights() -> Array:
    """A sensible ranking for a site that has no clicks yet."""
    weights = np.zeros(FEATURES, np.float32)
    weights[[boards.AFTER, boards.QUERY_CLICKS]] = 1.0
    weights[[boards.BEFORE, boards.EARLIER_AFTER, boards.TERM_CLICKS, boards.STEM_CLICKS]] = 0.5
    weights[[boards.EARLIER_BEFORE, boards.SECOND_HAND, boards.PAST_SEARCHES, boards.SHELF]] = 0.25
    weights[TASTE] = 1.0
    weights[[ROUGH, COMPANY_OF_LAST, HEAT + 2, SHARED_CODES]] = 0.5
    weights[LIKE_LAST:] = 0.25
    weights[[APPEAL, MATCHES, PRICE_GAP, IN_SESSION]] = 1.0, 3.0, -0.5, -0.5
    return weights


@inline
def _use(sample: Record, first: int, last: int) -> None:
    for feature in range(first, last):
        sample.used[sample.used_count] = feature
        sample.used_count += 1


@inline
def _use_zeroed(sample: Record, first: int, last: int) -> None:
    _use(sample, first, last)
    values = sample.features.flat
    for index in range(first * SHORTLIST, last * SHORTLIST):
        values[index] = ZERO


@inner
def _describe_evidence(sample: Record, board: Board, first: int, last: int) -> None:
    _use(sample, first, last)
    for lane in range(sample.size):
        evidence = board.evidence[board.shortlist[lane]]
        for column in range(np.uintp(first), np.uintp(last)):
            sample.features[column, lane] = evidence[column]
    values = sample.features.flat
    for index in range(first * SHORTLIST, last * SHORTLIST):
        values[index] = squash(min(values[index], ONE + ONE) * np.float32(500))


@inner
def _describe_popularity(sample: Record, board: Board, stats: Array, now: float) -> None:
    _use(sample, HEAT, ROUGH + 1)
    features = sample.features
    for lane in range(sample.size):
        item = stats[sample.items[lane]]
        for span in range(len(HALF_LIVES)):
            features[HEAT + span, lane] = item.heat[span] - unit_heat(now, span)
        features[AGE, lane] = (
            squash((now - item.first_seen) * (1 / HOUR)) * np.float32(0.5) if item.moves else ZERO
        )
        features[RETURN_RATE, lane] = (
            np.float32(4) * (item.returns + np.float32(0.5)) / (item.moves + np.float32(5))
        )
        features[APPEAL, lane] = item.appeal
        features[ROUGH, lane] = squash(board.rough[board.shortlist[lane]] * np.float32(500))
    values = features.flat
    for index in range(HEAT * SHORTLIST, AGE * SHORTLIST):
        # Near log2(1 + count), from log2(count).
        heat = max(values[index], np.float32(-1000))
        values[index] = (heat + np.sqrt(heat * heat + np.float32(4))) * np.float32(0.125)


@inner
def _describe_history(sample: Record, board: Board, visit: Record) -> None:
    _use_zeroed(sample, IN_SESSION, VISITS + 1 if visit.sessions else IN_HISTORY)
    features = sample.features
    # The trail went on the board first and in order, and the shortlist keeps the board's order.
    for lane in range(sample.size):
        place = as_int(board.shortlist[lane]) - 1
        if place >= visit.size:
            break
        features[SINCE_SEEN, lane] = squash(
            max(visit.time - visit.seen_at[place], 0.0) / MINUTE
        ) * np.float32(0.5)
        features[RUNS, lane] = squash(visit.runs[place] - 1) * np.float32(3)
        features[INTEREST, lane] = squash(visit.levels[place] * visit.hits[place] - 1) * np.float32(2)
        features[VISITS, lane] = squash(visit.visits[place] - 1) * np.float32(3)
        if place < visit.current:
            features[IN_SESSION, lane] = ONE
            features[RECENCY, lane] = np.float32(2) / np.float32(place + 1)
        else:
            features[IN_HISTORY, lane] = ONE
            features[RECENCY, lane] = ONE / np.float32(place - visit.current + 1)


@inner
def _describe_matches(sample: Record, facts: Array, visit: Record) -> None:
    _use_zeroed(sample, MATCHES, MATCHES + 1)
    for lane in range(sample.size):
        candidate = facts[sample.items[lane]]
        if candidate.described:
            matches = 0
            for term in range(visit.term_count):
                if visit.kinds[term] != EARLIER and visit.codes[term]:
                    matches += has_code(candidate, visit.codes[term])
            sample.features[MATCHES, lane] = squash(matches) * np.float32(4)


@inner
def _describe_likeness(sample: Record, facts: Array, visit: Record) -> None:
    _use_zeroed(sample, SHARED_CODES, FEATURES)
    features, last = sample.features, facts[visit.items[0]]
    for lane in range(sample.size):
        candidate, shared = facts[sample.items[lane]], 0
        for place in range(_OWN_ATTRIBUTES, ATTRIBUTES):
            shared += (last.codes[place] != 0) & (candidate.codes[place] == last.codes[place])
        for place in range(ATTRIBUTES, CODES):
            shared += (last.codes[place] != 0) & has_code(candidate, last.codes[place])
        features[SHARED_CODES, lane] = squash(shared) * np.float32(4)
        if last.log_price and candidate.log_price:
            features[PRICE_GAP, lane] = min(abs(last.log_price - candidate.log_price), np.float32(2))
    for place in range(min(visit.current, 5)):
        seen, first = facts[visit.items[place]], LIKE_EARLIER if place else LIKE_LAST
        weight = np.float32(0.5) / np.float32(place) if place else ONE
        for attribute in range(_OWN_ATTRIBUTES):
            code, likeness = seen.codes[attribute], features[first + attribute]
            for lane in range(sample.size if code else 0):
                likeness[lane] += weight * np.float32(facts[sample.items[lane]].codes[attribute] == code)


@inner
def _describe_visit(context: Array, visit: Record, neighbours: Neighbours, stats: Array) -> None:
    last = visit.items[0] if visit.current else np.uint32(0)
    head = neighbours.after.heads[last]
    slow_left, fast_left = decays(visit.now - head.epoch)
    context[0] = ONE
    context[1] = squash(visit.clicks)
    context[2] = visit.current <= 1
    context[3] = (visit.clicks - visit.current) / (visit.clicks + 1.0) * 2
    context[4] = squash(min(visit.gap, HOUR) / 10) if visit.clicks + visit.searches > 1 else ZERO
    context[5] = squash(head.slow * slow_left) * np.float32(0.5)
    context[6] = squash(head.fast * fast_left) * np.float32(0.5)
    context[7] = visit.flags & SEARCH != 0
    context[8] = squash(visit.since_search) if visit.searches else ZERO
    context[9] = visit.current > 0 and visit.runs[0] > 1
    context[10] = squash(visit.level)
    context[11] = visit.flags & WEEKEND != 0
    context[12] = squash(visit.sessions)
    context[13] = visit.current > 0 and visit.visits[0] > 1
    context[14] = (
        squash((visit.now - stats[last].first_seen) / HOUR) * np.float32(0.5) if stats[last].moves else ZERO
    )
    context[15] = squash(stats[last].moves) * np.float32(0.5)


@inner
def describe(
    sample: Record,
    board: Board,
    visit: Record,
    neighbours: Neighbours,
    item_vectors: vectors.Vectors,
    stats: Array,
    facts: Array,
) -> None:
    """Fills a sample whose `size` places are on the board's shortlist."""
    sample.used_count = 0
    for lane in range(sample.size):
        sample.items[lane] = board.items[board.shortlist[lane]]
    _describe_evidence(
        sample, board, as_int(0), as_int(boards.SHELF if visit.term_count else boards.QUERY_CLICKS)
    )
    _describe_popularity(sample, board, stats, visit.now)
    _use(sample, COMPANY_OF_LAST, TASTE + 1)
    features = sample.features
    vectors.compare(
        item_vectors, visit, sample, features[COMPANY_OF_LAST], features[COMPANY_OF_EARLIER], features[TASTE]
    )
    _describe_history(sample, board, visit)
    described = visit.current > 0 and facts[visit.items[0]].described != 0
    if visit.term_count or described:
        _describe_evidence(sample, board, as_int(boards.SHELF), as_int(boards.SHELF + 1))
    if visit.term_count:
        _describe_matches(sample, facts, visit)
    if described:
        _describe_likeness(sample, facts, visit)
    _describe_visit(sample.context, visit, neighbours, stats)
