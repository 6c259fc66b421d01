"""Co-purchases, worked out from the latest orders themselves, so that a large order costs only its length.

    cosine(a, b) = Σ w over orders with both / √(Σ w over orders with a · Σ w over orders with b)

An order weighs w = 1/√lines, with a half-life of 90 days. The latest orders of each cart item are read.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base import pool as pools
from nextclick_models.base.arithmetic import DAY, ONE, ZERO, as_int, exp2, log2, log_sum
from nextclick_models.base.candidates import BOUGHT_TOGETHER, CANDIDATE, POPULAR, keep_best
from nextclick_models.base.compiled import Array, Float, Record, inline, inner, record, zero
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.signals.purchases import HALF_LIFE, MOST_BUYERS

LARGEST_CART = 20
LARGEST_ORDER = 250

_LINES = 1 << 22  # the latest are kept, in a ring
_LINES_READ = 60_000  # for one list
_ORDERS_READ = 3072
_ORDERS_AN_ITEM = 256  # more tell nothing further
_PROPOSED = 64
_LONG_AGO = 3650 * DAY
_BIAS_RATE = np.float32(0.1)

# `back` is how far before it the item's previous line lies. An order's first line has its size and time.
_LINK = record(back="u4", time="u4", offset="u2", size="u2")
_ITEM = record(latest="i8", log_weight="f8")  # as popularity's log counts
_BIAS = record(value="f4", squares="f4")
_SUMS = record(cosines="f4", votes="f4")
_READ = record(start="i8", weight="f4")


class Orders(NamedTuple):
    lines: Array  # items
    links: Array
    line_count: Array  # of all time; a line's number is its count
    by_item: Array
    by_buyer: Array  # the first line of their latest order
    biases: Array  # by item: what the cart's ranker has learned of it that no feature says
    # Scratch:
    in_cart: Array  # by an order's first line, a bit for each item of the cart that it holds
    read: Array
    sums: Array  # by item
    touched: Array
    best: Array
    scales: Array  # by item of the cart
    seen: Array  # by item of the cart: the weight of its orders that were read
    pairs: Array  # by place in the pool, then by item of the cart: the weight of those that hold both

    @classmethod
    def empty(cls, max_items: int, pool_size: int) -> "Orders":
        return cls(
            np.zeros(_LINES, np.uint32),
            np.zeros(_LINES, _LINK),
            np.zeros(1, np.int64),
            np.zeros(max_items, _ITEM),
            np.zeros(MOST_BUYERS + 1, np.int64),
            np.zeros(max_items, _BIAS),
            np.zeros(_LINES, np.uint32),
            np.zeros(_ORDERS_READ, _READ),
            np.zeros(max_items, _SUMS),
            np.zeros(_LINES_READ + LARGEST_CART * LARGEST_ORDER + 1, np.uint32),
            np.zeros(_PROPOSED, CANDIDATE),
            np.zeros(LARGEST_CART, np.float32),
            np.zeros(LARGEST_CART, np.float32),
            np.zeros((pool_size, LARGEST_CART), np.float32),
        )

    def arrays(self, used: Sizes) -> dict[str, Array]:
        ring = {name: used.part(getattr(self, name), self.line_count[0] + 1) for name in ("lines", "links")}
        return ring | {
            "count": self.line_count,
            "by_item": self.by_item[: used.items],
            "by_buyer": self.by_buyer,
            "biases": self.biases[: used.items],
        }

    def sweep(self, expired: Expired) -> None:
        lines = self.lines[: self.line_count[0] + 1]
        zero(lines, expired.items[lines])
        for by_item in self.by_item, self.biases:
            zero(by_item, np.flatnonzero(expired.items))

    def erase(self, key: str, slot: int) -> None:
        """An order does not say whose it was."""


@inline
def weight_of(orders: Orders, item: int, now: float) -> Float:
    return exp2(orders.by_item[item].log_weight - (now + _LONG_AGO) / HALF_LIFE)


@inline
def _is_kept(orders: Orders, line: int) -> bool:
    return bool(line > max(orders.line_count[0] - _LINES + LARGEST_ORDER, 0))


@inner
def learn(orders: Orders, buyer: int, items: Array, new: int, time: float) -> None:
    """Those after the first `new` were bought earlier in the visit, and that order is replaced."""
    if new < len(items) and _is_kept(orders, orders.by_buyer[buyer]):
        orders.links[orders.by_buyer[buyer] % _LINES].size = 0
    items = items[:LARGEST_ORDER]
    orders.by_buyer[buyer] = orders.line_count[0] + 1
    log_weight = (time + _LONG_AGO) / HALF_LIFE - 0.5 * log2(len(items))
    for offset, item in enumerate(items):
        orders.line_count[0] = line = orders.line_count[0] + 1
        own, link = orders.by_item[item], orders.links[line % _LINES]
        orders.lines[line % _LINES] = item
        link.back = line - own.latest if _is_kept(orders, own.latest) else 0
        link.time, link.offset, link.size = max(time, 0.0), offset, len(items)
        own.latest = line
        if offset < new:
            own.log_weight = log_sum(own.log_weight, log_weight)


@inner
def train(orders: Orders, example: Record, errors: Array) -> None:
    """Moves each candidate's bias against the ranker's error, by Adagrad."""
    for lane in range(example.size):
        bias, error = orders.biases[example.items[lane]], errors[lane]
        bias.squares = bias.squares * np.float32(0.999) + error * error
        bias.value -= _BIAS_RATE * error / np.sqrt(bias.squares + ONE)


@inline
def cosine_scale(orders: Orders, item: int, now: float) -> Float:
    """A candidate's part of a cosine's denominator. `scales` has the cart's."""
    return ONE / np.sqrt(weight_of(orders, item, now) + np.float32(0.05))


@inner
def _read_orders(orders: Orders, cart: Array, now: float) -> int:
    """Finds each item's latest orders, and what a sum over them must be scaled by to be a cosine."""
    count = 0
    for bit, item in enumerate(cart):
        line, seen = orders.by_item[item].latest, ZERO
        lines_left, orders_left = _LINES_READ // len(cart), min(_ORDERS_READ // len(cart), _ORDERS_AN_ITEM)
        while lines_left > 0 and orders_left and _is_kept(orders, line):
            link = orders.links[line % _LINES]
            start = line - link.offset
            size = orders.links[start % _LINES].size
            if size:
                weight = exp2(min(link.time - now, 0.0) / HALF_LIFE) / np.sqrt(np.float32(size))
                if not orders.in_cart[start % _LINES]:
                    orders.read[count].start, orders.read[count].weight = start, weight
                    count += 1
                orders.in_cart[start % _LINES] |= 1 << bit
                seen += weight
            lines_left, orders_left = lines_left - size, orders_left - 1
            line = line - link.back if link.back else 0
        orders.scales[bit] = np.sqrt(weight_of(orders, item, now)) / seen if seen > 1e-9 else ZERO
        orders.seen[bit] = seen
    return count


@inner
def propose(orders: Orders, cart: Array, pool: CandidatePool, now: float) -> None:
    """Adds the best co-purchases to the pool, and then gives all of its items their evidence."""
    cart = cart[:LARGEST_CART]
    read, sums, touched, all_votes = (
        orders.read[: _read_orders(orders, cart, now)],
        orders.sums,
        0,
        np.float32(1e-3),
    )
    for order in read:
        bits, size = orders.in_cart[order.start % _LINES], orders.links[order.start % _LINES].size
        cosines, shared = ZERO, ZERO
        for bit in range(len(cart)):
            cosines += orders.scales[bit] * np.float32(bits >> bit & 1)
            shared += np.float32(bits >> bit & 1)
        # An order votes by how much of the cart it holds.
        cosines, votes = cosines * order.weight + np.float32(1e-20), order.weight * shared * shared * shared
        all_votes += votes
        for line in range(order.start, order.start + size):
            item = orders.lines[line & (_LINES - 1)]
            orders.touched[touched] = item
            touched += sums[item].cosines == 0
            sums[item].cosines += cosines
            sums[item].votes += votes
    size = 0
    for item in orders.touched[:touched]:
        cosines = sums[item].cosines * cosine_scale(orders, item, now)
        size = (
            keep_best(orders.best, size, as_int(item), cosines + sums[item].votes / all_votes, as_int(0))
            if item
            else size
        )
    for candidate in orders.best[:size]:
        offer(pool, candidate.item, ZERO, BOUGHT_TOGETHER, cart[0])
    _weigh_pairs(orders, cart, read, pool, now)
    for place in range(1, pool.size[0]):
        pool.evidence[place, pools.ORDER_VOTES] = sums[pool.items[place]].votes / all_votes
    for item in orders.touched[:touched]:
        sums[item].cosines = sums[item].votes = ZERO
    for order in read:
        orders.in_cart[order.start % _LINES] = 0


@inner
def _weigh_pairs(orders: Orders, cart: Array, read: Array, pool: CandidatePool, now: float) -> None:
    weights = orders.pairs.flat
    for index in range(pool.size[0] * LARGEST_CART):
        weights[index] = ZERO
    for order in read:
        bits, size = orders.in_cart[order.start % _LINES], orders.links[order.start % _LINES].size
        for line in range(order.start, order.start + size):
            place = pool.places[orders.lines[line & (_LINES - 1)]]
            if place:
                pairs = orders.pairs[place]
                for bit in range(LARGEST_CART):
                    pairs[bit] += order.weight * np.float32(bits >> bit & 1)
    for place in range(1, pool.size[0]):
        pairs, evidence = orders.pairs[place], pool.evidence[place]
        scale, squares, total, best, cause = cosine_scale(orders, pool.items[place], now), ZERO, ZERO, ZERO, 0
        for bit in range(len(cart)):
            cosine = pairs[bit] * orders.scales[bit] * scale
            squares, total = squares + cosine * cosine, total + cosine
            cause, best = bit if cosine > best else cause, max(best, cosine)
        if best:
            evidence[pools.ORDER_COSINES], evidence[pools.ORDER_BEST] = squares, best
            evidence[pools.ORDER_SPREAD] = total / np.float32(len(cart))
            if pool.reasons[place] in (BOUGHT_TOGETHER, POPULAR):
                pool.reasons[place], pool.causes[place] = BOUGHT_TOGETHER, cart[cause]
