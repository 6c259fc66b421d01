"""Fills an example with the features that features.py names."""

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base.arithmetic import DAY, HOUR, MINUTE, ONE, ZERO, as_int, squash
from nextclick_models.base.candidates import MATCHES_SEARCH, SHORTLIST
from nextclick_models.base.compiled import Array, Record, glue, inline, inner
from nextclick_models.base.pool import CandidatePool
from nextclick_models.base.rows import decays
from nextclick_models.base.specs import ListSpecs
from nextclick_models.base.steps import CART, EARLIER, HOME, ITEM_PAGE, RESULTS, SEARCH, WEEKEND
from nextclick_models.ranker.features import AT, CONTEXT_AT
from nextclick_models.signals import embeddings, text, trigrams
from nextclick_models.signals.content import ATTRIBUTES, CODES, has_code
from nextclick_models.signals.neighbours import Neighbours, time_at
from nextclick_models.signals.orders import LARGEST_CART, Orders, cosine_scale, weight_of
from nextclick_models.signals.popularity import (
    ENTRY_HALF_LIVES,
    HALF_LIVES,
    Popularity,
    entry_count,
    log_count_of_one,
)
from nextclick_models.signals.purchases import VISIT
from nextclick_models.signals.signals import Signals
from nextclick_models.signals.text_index import TextIndex

_OWN_ATTRIBUTES = AT.like_earlier_0 - AT.like_last_0
_VISIT_DAYS = np.float32(VISIT / DAY)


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
        features[AT.clicks_ever, lane] = squash(item.moves) * np.float32(0.5)
        features[AT.age, lane] = (
            squash((now - item.first_seen) * (1 / HOUR)) * np.float32(0.5) if item.moves else ZERO
        )
        features[AT.return_rate, lane] = (
            np.float32(4) * (item.returns + np.float32(0.5)) / (item.moves + np.float32(5))
        )
        features[AT.item_bias, lane] = item.bias
        features[AT.prescore, lane] = squash(pool.prescore[pool.shortlist[lane]] * np.float32(500))
    values = features.flat
    for index in range(AT.clicks_5_minutes * SHORTLIST, AT.clicks_ever * SHORTLIST):
        # Near log2(1 + count), from log2(count).
        log_count = max(values[index], np.float32(-1000))
        values[index] = (log_count + np.sqrt(log_count * log_count + np.float32(4))) * np.float32(0.125)


@inner
def _extract_entries(example: Record, popularity: Popularity, now: float) -> None:
    _use(example, AT.entries_minute, AT.entries_2_weeks + 1)
    for span in range(len(ENTRY_HALF_LIVES)):
        for lane in range(example.size):
            count = entry_count(popularity, example.items[lane], span, now)
            example.features[AT.entries_minute + span, lane] = squash(count)


@inner
def _extract_history(example: Record, pool: CandidatePool, state: Record) -> None:
    _use_zeroed(example, AT.in_session, AT.sessions_with_item + 1 if state.sessions else AT.in_history)
    features = example.features
    # The recent items entered the pool first and in order.
    for lane in range(example.size):
        place = as_int(pool.shortlist[lane]) - 1
        if place >= state.size:
            continue
        features[AT.since_seen, lane] = squash(
            max(state.time - state.seen_at[place], 0.0) / MINUTE
        ) * np.float32(0.5)
        features[AT.is_last, lane], features[AT.level_reached, lane] = (
            place == 0,
            squash(state.levels[place] - 1),
        )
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
def _extract_likeness(example: Record, facts: Array, state: Record, has_title: bool) -> None:
    _use_zeroed(example, AT.same_category_if_untitled, AT.like_earlier_0 + _OWN_ATTRIBUTES)
    features, last = example.features, facts[state.items[0]]
    kind = last.kind * (not has_title)  # without words, a rare colour would make the nearest neighbour
    for lane in range(example.size):
        candidate, shared = facts[example.items[lane]], 0
        for place in range(_OWN_ATTRIBUTES, ATTRIBUTES):
            shared += (last.codes[place] != 0) & (candidate.codes[place] == last.codes[place])
        for place in range(ATTRIBUTES, CODES):
            shared += (last.codes[place] != 0) & has_code(candidate, last.codes[place])
        features[AT.same_category_if_untitled, lane] = (kind != 0) & (candidate.kind == kind)
        features[AT.shared_codes, lane] = squash(shared) * np.float32(4)
        if last.log_price and candidate.log_price:
            features[AT.same_price, lane] = last.log_price == candidate.log_price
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
    slow_left, fast_left = decays(time_at(neighbours, state.now) - head.epoch)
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
def _extract_text_likeness(example: Record, pool: CandidatePool, has_embeddings: bool) -> None:
    _use(example, AT.text_like_last, AT.meaning_while_unclicked + has_embeddings)
    # Embeddings are the best guide until an item has neighbours by clicks.
    unclicked = max(ONE - np.float32(4) * example.context[CONTEXT_AT.last_row_slow], ZERO)
    features, best = example.features, np.float32(1e-6)
    for lane in range(example.size):
        evidence = pool.evidence[pool.shortlist[lane]]
        features[AT.text_like_last, lane] = evidence[pools.LIKE_LAST]
        features[AT.text_like_others, lane] = evidence[pools.LIKE_OTHERS]
        best = max(best, evidence[pools.LIKE_LAST])
    for lane in range(example.size):
        features[AT.text_rank, lane] = features[AT.text_like_last, lane] / best
        features[AT.meaning_while_unclicked, lane] = features[AT.text_like_last, lane] * unclicked


@inner
def _extract_query(
    example: Record, pool: CandidatePool, index: TextIndex, specs: ListSpecs, state: Record
) -> None:
    _use(example, AT.has_every_word, AT.title_share + 1)
    features, (stems, count) = example.features, text.read_query(index, state)
    for lane in range(example.size):
        place = pool.shortlist[lane]
        matched = pool.causes[place] if pool.reasons[place] == MATCHES_SEARCH else 0
        document = text.document_of(index, specs, as_int(matched or example.items[lane]))
        held, weighed, exact, of_title = text.match(index, stems, count, document, False)
        features[AT.has_every_word, lane], features[AT.query_share, lane] = held > 0.999, held
        features[AT.query_share_by_field, lane], features[AT.exact_words, lane] = weighed, exact
        features[AT.title_share, lane] = of_title


@inner
def _extract_purchases(example: Record, pool: CandidatePool, bought: Array, facts: Array) -> None:
    _use_zeroed(example, AT.bought, AT.kind_already_bought + 1)
    features, latest = example.features, np.float32(1e4)
    for lane in range(example.size):
        at = as_int(pool.evidence[pool.shortlist[lane], pools.BOUGHT_AT])
        if at:
            own = bought[at - 1]
            features[AT.bought, lane], features[AT.bought_count, lane] = (
                ONE,
                squash(own.count * np.float32(2.5)),
            )
            features[AT.bought_portion, lane] = squash(own.portion * np.float32(10))
            features[AT.bought_share, lane] = squash(own.share * np.float32(15))
            features[AT.bought_orders, lane] = squash(own.orders)
            features[AT.bought_since, lane] = squash(own.since) * np.float32(0.5)
            features[AT.bought_lately, lane] = ONE / (ONE + own.since)
            features[AT.bought_on_this_weekday, lane] = abs(own.since - 7 * np.rint(own.since / 7)) < 0.5
            features[AT.bought_at_this_hour, lane] = 0.5 - 2 * abs(own.since - np.rint(own.since))
            if own.orders > 1:
                features[AT.due_by_own_gap, lane] = squash(own.since / (own.own_gap + ONE))
            features[AT.due_by_usual_gap, lane] = min(own.since / (own.usual_gap + ONE), ONE)
            features[AT.bought_again_rate, lane] = own.again * np.float32(2)
    for own in bought:
        latest, kind = min(latest, own.since), facts[own.item].kind
        for lane in range(example.size if kind and own.hidden and own.since < 30 else 0):
            if facts[example.items[lane]].kind == kind:
                features[AT.kind_already_bought, lane] = ONE
    example.context[CONTEXT_AT.bought_items] = squash(len(bought)) * np.float32(0.5)
    example.context[CONTEXT_AT.since_order] = squash(latest) * np.float32(0.5)


@inner
def _extract_orders(example: Record, pool: CandidatePool, orders: Orders, now: float, of_cart: bool) -> None:
    _use(example, AT.ordered, AT.order_votes + 1 if of_cart else AT.order_cosines)
    features = example.features
    for lane in range(example.size):
        evidence = pool.evidence[pool.shortlist[lane]]
        features[AT.ordered, lane] = squash(weight_of(orders, example.items[lane], now)) * np.float32(0.5)
        features[AT.order_cosines, lane] = squash(evidence[pools.ORDER_COSINES] * np.float32(500))
        features[AT.order_best_cosine, lane] = evidence[pools.ORDER_BEST] * np.float32(2)
        features[AT.order_mean_cosine, lane] = squash(evidence[pools.ORDER_SPREAD] * np.float32(100))
        features[AT.order_votes, lane] = squash(evidence[pools.ORDER_VOTES] * np.float32(100))


@inner
def _extract_cart(
    example: Record, pool: CandidatePool, orders: Orders, cart: Array, bought: Array, now: float
) -> None:
    _use_zeroed(example, AT.order_best_confidence, AT.cart_bias + 1)
    features, familiar = example.features, 0
    together = features[AT.last_bought_with_cart]
    for bit, item in enumerate(cart):
        for own in bought:
            # An order may come line by line, and then its earlier lines are among the purchases.
            if own.item == item and (own.since > _VISIT_DAYS or own.orders > 1):
                familiar |= 1 << bit
                for lane in range(example.size):
                    at = as_int(pool.evidence[pool.shortlist[lane], pools.BOUGHT_AT])
                    together[lane] += at > 0 and abs(bought[at - 1].since - own.since) < _VISIT_DAYS
    for lane in range(example.size):
        place, item = pool.shortlist[lane], example.items[lane]
        features[AT.cart_bias, lane] = orders.biases[item].value
        together[lane] = squash(together[lane] ** 2 * np.float32(5 / max(len(cart), 1))) * np.float32(2)
        if not pool.evidence[place, pools.ORDER_BEST]:  # its pairs may be another list's
            continue
        pairs, scale = orders.pairs[place], cosine_scale(orders, item, now)
        confidence = with_familiar = with_others = ZERO
        for bit in range(len(cart)):
            square, is_familiar = (
                (pairs[bit] * orders.scales[bit] * scale) ** 2,
                np.float32(familiar >> bit & 1),
            )
            with_familiar += square * is_familiar
            with_others += square * (ONE - is_familiar)
            confidence = max(confidence, pairs[bit] / (orders.seen[bit] + np.float32(0.5)))
        # A buyer who took the familiar items without it before may well do so again.
        sign = ONE if pool.evidence[place, pools.BOUGHT_AT] else -ONE
        features[AT.order_best_confidence, lane] = confidence * np.float32(2)
        features[AT.cosines_with_familiar, lane] = sign * squash(with_familiar * np.float32(500))
        features[AT.cosines_with_unfamiliar, lane] = squash(with_others * np.float32(500)) * np.float32(2)


@inner
def _extract_places(example: Record, pool: CandidatePool, state: Record) -> None:
    _use_zeroed(example, AT.given_place, AT.from_last_click + 1)
    features, clicked = example.features, ZERO
    for place in range(state.current, 0, -1):
        clicked = pool.evidence[place, pools.GIVEN_AT] or clicked
    for lane in range(example.size):
        given = pool.evidence[pool.shortlist[lane], pools.GIVEN_AT]
        features[AT.given_place, lane], features[AT.given_first, lane] = squash(given - ONE), ONE / given
        if clicked:
            features[AT.just_after_last_click, lane] = ONE / (given - clicked) if given > clicked else ZERO
            features[AT.after_last_click, lane] = given > clicked
            features[AT.from_last_click, lane] = squash(abs(given - clicked))


@glue
def extract(
    example: Record,
    pool: CandidatePool,
    signals: Signals,
    specs: ListSpecs,
    placement: int,
    state: Record,
    bought: Array,
    listed: Array,
) -> None:
    """Its `size` candidates are those of the pool's shortlist. `listed` are a cart's items, or results."""
    stats, facts, features = signals.popularity.stats, signals.content.facts, example.features
    example.used_count = 0
    for lane in range(example.size):
        example.items[lane] = pool.items[pool.shortlist[lane]]
    _extract_evidence(
        example, pool, AT.after_slow, AT.postings_slow if state.term_count else AT.query_clicks_slow
    )
    _extract_popularity(example, pool, stats, state.now)
    _extract_session(example.context, state, signals.neighbours, stats)
    example.context[CONTEXT_AT.listed] = squash(len(listed))
    example.context[CONTEXT_AT.bought_items] = example.context[CONTEXT_AT.since_order] = ZERO
    if placement != CART:
        _use(example, AT.cooccurs_with_last, AT.target_match + 1)
        with_last, with_earlier = features[AT.cooccurs_with_last], features[AT.cooccurs_with_earlier]
        embeddings.compare(
            signals.embeddings, state, example, with_last, with_earlier, features[AT.target_match]
        )
        _extract_history(example, pool, state)
    if state.current:
        _extract_evidence(example, pool, AT.directly_after_slow, AT.directly_after_fast + 1)
    if state.current and placement == ITEM_PAGE:
        _use(example, AT.trigram_weight, AT.trigram_weight + 1)
        trigrams.read(signals.trigrams, state, example, features[AT.trigram_weight])
    described = state.current > 0 and facts[state.items[0]].described != 0
    if state.term_count or described:
        _extract_evidence(example, pool, AT.postings_slow, AT.postings_fast)
    if state.term_count:
        _extract_matches(example, facts, state)
    if described:
        document = text.document_of(signals.text, specs, as_int(state.items[0]))
        _extract_likeness(example, facts, state, signals.text.documents[document].title_size != 0)
    if signals.text.counts[0].alive:
        _extract_text_likeness(example, pool, signals.text.counts[0].vectors != 0)
        if state.word_count:
            _extract_query(example, pool, signals.text, specs, state)
    if len(bought):
        _extract_purchases(example, pool, bought, facts)
    if placement == HOME:
        _extract_evidence(example, pool, AT.next_visit_slow, AT.next_visit_fast + 1)
        _extract_entries(example, signals.popularity, state.now)
    if placement in (HOME, CART) and signals.orders.line_count[0]:
        _extract_orders(example, pool, signals.orders, state.now, placement == CART)
    if placement == CART:
        _extract_cart(example, pool, signals.orders, listed[:LARGEST_CART], bought, state.now)
    if placement == RESULTS:
        _extract_places(example, pool, state)
