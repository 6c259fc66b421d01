"""Item vectors, which capture what the bounded rows of counts cannot.

A co-occurrence vector is a random direction that drifts toward those of items clicked in the same sessions.
Items of one cluster come to agree, even if they never met; this helps where clicks are few.

The context vectors of a visitor's recent items sum to a session vector, which is matched with a candidate's
target vector. Both are trained on the ranker's errors; this helps where clicks are many.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import ONE, ZERO
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, record, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.simd import aligned_zeros, dot, loader, multiply, multiply_add, store
from nextclick_models.base.steps import COUNTS
from nextclick_models.signals.neighbours import WINDOW

WIDTH = 16
CONTEXT_ITEMS = 16

_RATE = np.float32(0.2)
_SHRINKING = np.float32(0.001)
_FORGETTING = np.float32(0.9995)

_load = loader(WIDTH)

# `mass` is the length that the co-occurrence vector would have if it were not kept at 1.
_EXTRAS = record(mass="f4", context_squares="f4", target_squares="f4")


class Embeddings(NamedTuple):
    cooccurrence: Array
    context: Array
    target: Array
    extras: Array
    seed: Array

    @classmethod
    def empty(cls, max_items: int) -> "Embeddings":
        cooccurrence, context, target = (aligned_zeros((max_items, WIDTH), np.float32) for _ in range(3))
        return cls(cooccurrence, context, target, np.zeros(max_items, _EXTRAS), np.zeros(1, np.uint64))

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {name: array[: used.items] for name, array in self._asdict().items()}

    def sweep(self, expired: Expired) -> None:
        for by_item in self.cooccurrence, self.context, self.target, self.extras:
            zero(by_item, np.flatnonzero(expired.items))

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inner
def _randomise(row: Array, seed: Array, size: Float) -> None:
    for index in range(len(row)):
        seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        row[index] = size if seed[0] >> np.uint64(63) else -size


@inline
def _drift(embeddings: Embeddings, item: int, pull: Record) -> None:
    moved = multiply_add(embeddings.extras[item].mass, _load(embeddings.cooccurrence, item), pull)
    embeddings.extras[item].mass = mass = np.sqrt(dot(moved, moved) + np.float32(1e-6))
    store(embeddings.cooccurrence, item, multiply(ONE / mass, moved))


@inner
def learn(embeddings: Embeddings, state: Record) -> None:
    if not state.flags & COUNTS:
        return
    if embeddings.extras[state.item].mass == 0:
        embeddings.extras[state.item].mass = 1
        _randomise(embeddings.cooccurrence[state.item], embeddings.seed, np.float32(WIDTH**-0.5))
        _randomise(embeddings.context[state.item], embeddings.seed, np.float32(0.1))
        _randomise(embeddings.target[state.item], embeddings.seed, np.float32(0.1))
    own = _load(embeddings.cooccurrence, state.item)
    pull = multiply(ZERO, own)
    for distance in range(1, min(state.current, WINDOW + 1)):
        earlier, weight = state.items[distance], np.float32(1.5) / np.sqrt(np.float32(distance))
        if embeddings.extras[earlier].mass:
            pull = multiply_add(weight, _load(embeddings.cooccurrence, earlier), pull)
            _drift(embeddings, earlier, multiply(weight, own))
    _drift(embeddings, state.item, pull)


@inner
def compare(
    embeddings: Embeddings,
    state: Record,
    example: Record,
    with_last: Array,
    with_earlier: Array,
    match: Array,
) -> None:
    """Fills three features of the example's items, and notes in the example what `train` will need."""
    last = _load(embeddings.cooccurrence, state.items[0] if state.size else np.uint32(0))
    earlier, session_vector = multiply(ZERO, last), _load(embeddings.context, 0)
    example.recent_count = min(state.size, CONTEXT_ITEMS)
    for place in range(example.recent_count):
        item, weight = state.items[place], ONE / np.sqrt(np.float32(place + 1))
        if place >= state.current:
            weight = np.float32(0.5) / np.sqrt(np.float32(example.recent_count - state.current))
        example.recent_items[place], example.recent_weights[place] = item, weight
        session_vector = multiply_add(weight, _load(embeddings.context, item), session_vector)
        if place:
            earlier = multiply_add(weight, _load(embeddings.cooccurrence, item), earlier)
    earlier = multiply(ONE / np.sqrt(dot(earlier, earlier) + np.float32(1e-6)), earlier)
    store(example.session_vector, 0, session_vector)
    for lane in range(example.size):
        cooccurrence = _load(embeddings.cooccurrence, example.items[lane])
        with_last[lane], with_earlier[lane] = dot(cooccurrence, last), dot(cooccurrence, earlier)
        match[lane] = dot(_load(embeddings.target, example.items[lane]), session_vector)


@inner
def train(embeddings: Embeddings, example: Record, errors: Array) -> None:
    """One Adagrad step on the context and target vectors, with one step size for each vector."""
    session_vector = _load(example.session_vector, 0)
    slope, strength = multiply(ZERO, session_vector), dot(session_vector, session_vector)
    for lane in range(example.size):
        item, error = example.items[lane], errors[lane]
        target, extras = _load(embeddings.target, item), embeddings.extras[item]
        slope = multiply_add(error, target, slope)
        extras.target_squares = extras.target_squares * _FORGETTING + error * error * strength
        step = -_RATE * error / np.sqrt(extras.target_squares + ONE)
        store(
            embeddings.target,
            item,
            multiply_add(step, session_vector, multiply(ONE - _SHRINKING * abs(error), target)),
        )
    strength = dot(slope, slope)
    for place in range(example.recent_count):
        item, weight = example.recent_items[place], example.recent_weights[place]
        context, extras = _load(embeddings.context, item), embeddings.extras[item]
        extras.context_squares = extras.context_squares * _FORGETTING + weight * weight * strength
        step = -_RATE * weight / np.sqrt(extras.context_squares + ONE)
        if item:
            store(
                embeddings.context,
                item,
                multiply_add(step, slope, multiply(ONE - _SHRINKING * weight, context)),
            )
