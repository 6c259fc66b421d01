"""Two kinds of item vector, which see what the bounded rows cannot.

Company: a random direction that drifts toward those of the items clicked in the same sessions. Items of one
cluster come to agree, even if they never met; this helps where clicks are few.

Taste: what an item says of its visitor (`says`) and what kind of visitor picks it (`suits`). They are trained
on the ranker's errors, so they hold just what the other features miss; this helps where clicks are many.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.compiled import ONE, ZERO, Array, Float, Record, inline, inner, record
from nextclick_models.lanes import dot, loader, multiply, multiply_add, store
from nextclick_models.neighbours import WINDOW
from nextclick_models.visits import COUNTS

COMPANY, TASTE = 16, 16
TASTE_ITEMS = 16  # of the trail

_RATE = np.float32(0.2)
_SHRINKING = np.float32(0.001)
_FORGETTING = np.float32(0.9995)

_load_company, _load_taste = loader(COMPANY), loader(TASTE)

# `mass` is the length that the company vector would have if it were not kept at 1.
_EXTRAS = record(mass="f4", says_squares="f4", suits_squares="f4")


class Vectors(NamedTuple):
    company: Array
    says: Array
    suits: Array
    extras: Array
    seed: Array

    @classmethod
    def empty(cls, max_items: int) -> "Vectors":
        company, says, suits = (aligned_rows(max_items, width) for width in (COMPANY, TASTE, TASTE))
        return cls(company, says, suits, np.zeros(max_items, _EXTRAS), np.zeros(1, np.uint64))


def aligned_rows(count: int, width: int) -> Array:
    """Rows that do not straddle the processor's cache lines."""
    flat = np.zeros(count * width + 16, np.float32)
    start = -flat.ctypes.data % 64 // 4
    return flat[start : start + count * width].reshape(count, width)


@inner
def _scatter(row: Array, seed: Array, size: Float) -> None:
    for index in range(len(row)):
        seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        row[index] = size if seed[0] >> np.uint64(63) else -size


@inline
def _drift(vectors: Vectors, item: int, pull: Record) -> None:
    moved = multiply_add(vectors.extras[item].mass, _load_company(vectors.company, item), pull)
    vectors.extras[item].mass = mass = np.sqrt(dot(moved, moved) + np.float32(1e-6))
    store(vectors.company, item, multiply(ONE / mass, moved))


@inner
def learn(vectors: Vectors, visit: Record) -> None:
    if not visit.flags & COUNTS:
        return
    if vectors.extras[visit.item].mass == 0:
        vectors.extras[visit.item].mass = 1
        _scatter(vectors.company[visit.item], vectors.seed, np.float32(COMPANY**-0.5))
        _scatter(vectors.says[visit.item], vectors.seed, np.float32(0.1))
        _scatter(vectors.suits[visit.item], vectors.seed, np.float32(0.1))
    own = _load_company(vectors.company, visit.item)
    pull = multiply(ZERO, own)
    for distance in range(1, min(visit.current, WINDOW + 1)):
        earlier, weight = visit.items[distance], np.float32(1.5) / np.sqrt(np.float32(distance))
        if vectors.extras[earlier].mass:
            pull = multiply_add(weight, _load_company(vectors.company, earlier), pull)
            _drift(vectors, earlier, multiply(weight, own))
    _drift(vectors, visit.item, pull)


@inner
def compare(
    vectors: Vectors, visit: Record, sample: Record, with_last: Array, with_earlier: Array, taste: Array
) -> None:
    """Fills three features of the sample's items, and notes in the sample what `correct` will need."""
    last = _load_company(vectors.company, visit.items[0] if visit.size else np.uint32(0))
    earlier, said = multiply(ZERO, last), _load_taste(vectors.says, 0)
    sample.trail_size = min(visit.size, TASTE_ITEMS)
    for place in range(sample.trail_size):
        item, weight = visit.items[place], ONE / np.sqrt(np.float32(place + 1))
        if place >= visit.current:
            weight = np.float32(0.5) / np.sqrt(np.float32(sample.trail_size - visit.current))
        sample.trail[place], sample.trail_weights[place] = item, weight
        said = multiply_add(weight, _load_taste(vectors.says, item), said)
        if place:
            earlier = multiply_add(weight, _load_company(vectors.company, item), earlier)
    earlier = multiply(ONE / np.sqrt(dot(earlier, earlier) + np.float32(1e-6)), earlier)
    store(sample.said, 0, said)
    for lane in range(sample.size):
        company = _load_company(vectors.company, sample.items[lane])
        with_last[lane], with_earlier[lane] = dot(company, last), dot(company, earlier)
        taste[lane] = dot(_load_taste(vectors.suits, sample.items[lane]), said)


@inner
def correct(vectors: Vectors, sample: Record, errors: Array) -> None:
    """One Adagrad step on the taste vectors, with one step size for each vector."""
    said = _load_taste(sample.said, 0)
    slope, strength = multiply(ZERO, said), dot(said, said)
    for lane in range(sample.size):
        item, error = sample.items[lane], errors[lane]
        suits, extras = _load_taste(vectors.suits, item), vectors.extras[item]
        slope = multiply_add(error, suits, slope)
        extras.suits_squares = extras.suits_squares * _FORGETTING + error * error * strength
        step = -_RATE * error / np.sqrt(extras.suits_squares + ONE)
        store(vectors.suits, item, multiply_add(step, said, multiply(ONE - _SHRINKING * abs(error), suits)))
    strength = dot(slope, slope)
    for place in range(sample.trail_size):
        item, weight = sample.trail[place], sample.trail_weights[place]
        says, extras = _load_taste(vectors.says, item), vectors.extras[item]
        extras.says_squares = extras.says_squares * _FORGETTING + weight * weight * strength
        step = -_RATE * weight / np.sqrt(extras.says_squares + ONE)
        if item:
            store(vectors.says, item, multiply_add(step, slope, multiply(ONE - _SHRINKING * weight, says)))
