"""Simple methods for carts, home pages and results: what a site could write for itself in twenty lines.

    own      the person's purchases of the product, with a half-life of 90 days
    trend    its purchases with a half-life of 7 days, as a share of the top product's
    cosine   the sum of its squared cosines to the cart's products, over orders. An order weighs
             1 / sqrt(lines), and has a half-life of 90 days.

    own-counts     = own + trend / 2
    basket-cosine  = cosine
    blend          = ln(cosine + .002) + 1.5 ln(own + .4) + .3 ln(trend + .01)
    last-viewed    = the products that the person clicked, latest first
    unseen-popular = clicks with a half-life of ten minutes, of products that the person never clicked
    seen-first     = the results that the visit has seen, latest first; then the others as given

In a log without purchases every click counts as one, and a visit's cart is an order.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from nextclick.evaluation.eligibility import ListingRules
from nextclick.evaluation.encoding import EncodedLog, Floats, Ints, Mask
from nextclick.evaluation.questions import CART, RESULTS, Question
from nextclick.events.contract import FUNNEL

METHODS = {
    "own-counts": "What this person bought most of late, then what is trending.",
    "basket-cosine": "What is most often ordered with the cart's items.",
    "blend": "Own purchases, what is ordered with the cart's items, and the trend, with weights set by hand.",
    "last-viewed": "What this person has clicked, latest first.",
    "unseen-popular": "What is most clicked right now, of what this person has not seen.",
    "seen-first": "The results that the visitor has seen, latest first, then the others as given.",
    "as-given": "The results in your own order.",
}
# Half-lives, as rates of decay a second.
_LONG, _TREND, _POPULAR = (math.log(2) / seconds for seconds in (90 * 86_400, 7 * 86_400, 600))
_LEADERS = 300  # the most counted products, which stand in for all those with no other evidence
_LATEST_CLICKS = 500  # of a person, for last-viewed
_LATEST_ORDERS = 1000  # of each product; they estimate its cosines


class SimpleMethods:
    """Answers questions in the order in which they are asked, from the rows before each."""

    def __init__(self, encoded: EncodedLog, eligibility: ListingRules, length: int) -> None:
        self._products, self._eligibility, self._length = encoded.products, eligibility, length
        self._seconds = encoded.seconds()
        self._seconds -= self._seconds[0]
        self._people, self._sessions = encoded.column("person"), encoded.column("session")
        clicks = encoded.clicks.with_columns(seconds=self._seconds[encoded.clicks["row"].to_numpy()])
        purchases = clicks.filter(pl.col("depth") == FUNNEL["purchase"])
        bought, listable = purchases if purchases.height else clicks, eligibility.listable
        self._bought_by, self._clicked_by = _Histories(bought, "person"), _Histories(clicks, "person")
        self._clicked_in = _Histories(clicks, "session")
        self._trend = _DecayedCounts(bought, pl.col("seconds") * _TREND, listable)
        self._popular = _DecayedCounts(clicks, pl.col("seconds") * _POPULAR, listable)
        if purchases.height:
            self._cosine = _OrderCosine(purchases, ["session", "order"], listable)
        else:
            carted = clicks.filter(pl.col("depth") >= FUNNEL["add_to_cart"])
            self._cosine = _OrderCosine(carted, ["session"], listable)

    def lists(self, question: Question) -> Iterator[tuple[str, Ints]]:
        """The list of each method that serves the question's placement."""
        end, given = question.asked_at + question.after, self._products.encode([question.item_ids])[0]
        if question.task == RESULTS:
            seen = self._clicked_in.before(self._sessions[question.row], end)[0]
            page = given[self._allows(question, given)]
            seen = _latest_first(seen[np.isin(seen, page)])
            yield "seen-first", np.concatenate([seen, page[~np.isin(page, seen)]])[: self._length]
            yield "as-given", page[: self._length]
            return
        now, person = self._seconds[question.asked_at], self._people[question.row]
        bought, times = self._bought_by.before(person, end)
        similar, cosines = self._cosine.to_cart(given, end, now)
        items = np.unique(np.concatenate([self._trend.learn(end), bought, similar]))
        own = np.bincount(np.searchsorted(items, bought), np.exp((times - now) * _LONG), len(items))
        cosine = np.zeros(len(items))
        cosine[np.searchsorted(items, similar)] = cosines
        trend = self._trend.shares(items)
        allowed = self._allows(question, items) & ~np.isin(items, given)
        yield "own-counts", self._best(items, own + trend / 2, allowed)
        blend = np.log(cosine + 0.002) + 1.5 * np.log(own + 0.4) + 0.3 * np.log(trend + 0.01)
        yield "blend", self._best(items, blend, allowed)
        clicked = self._clicked_by.before(person, end)[0]
        latest = _latest_first(clicked[-_LATEST_CLICKS:])
        yield "last-viewed", latest[self._allows(question, latest) & ~np.isin(latest, given)][: self._length]
        if question.task == CART:
            yield "basket-cosine", self._best(items, cosine, allowed & (cosine > 0))
        else:
            leaders = self._popular.learn(end)
            unseen = ~np.isin(leaders, clicked)
            yield "unseen-popular", leaders[unseen & self._allows(question, leaders)][: self._length]

    def _allows(self, question: Question, items: Ints) -> Mask:
        return self._eligibility.allows(np.array([question.row], np.int32), items, before=True)

    def _best(self, items: Ints, scores: Floats, allowed: Mask) -> Ints:
        items, scores = items[allowed], scores[allowed]
        if len(items) > self._length:
            leading = scores >= np.partition(scores, -self._length)[-self._length]
            items, scores = items[leading], scores[leading]
        return items[np.argsort(-scores, kind="stable")[: self._length]]


def _latest_first(items: Ints) -> Ints:
    return np.array(list(dict.fromkeys(items[::-1].tolist())), np.int32)


class _Histories:
    """The clicks of each person, or of each session."""

    def __init__(self, clicks: pl.DataFrame, owner: str) -> None:
        clicks = clicks.sort(owner, maintain_order=True)
        self._keys = (clicks[owner].to_numpy().astype(np.int64) << 32) + clicks["row"].to_numpy()
        self._items, self._seconds = clicks["item"].to_numpy(), clicks["seconds"].to_numpy()

    def before(self, owner: int, row: int) -> tuple[Ints, Floats]:
        """Products and times, oldest first."""
        start, end = np.searchsorted(self._keys, [int(owner) << 32, (int(owner) << 32) + row])
        return self._items[start:end], self._seconds[start:end]


class _DecayedCounts:
    """Later clicks weigh more, in place of earlier ones weighing less. As logarithms, they never overflow."""

    def __init__(self, clicks: pl.DataFrame, log_weight: pl.Expr, listable: Mask) -> None:
        self._rows, self._items, self._weights = (
            column.to_numpy() for column in clicks.select("row", "item", weight=log_weight)
        )
        self._listable, self._learned = listable, 0
        self._leaders: Ints = np.empty(0, np.int32)
        self.logs = np.full(len(listable), -np.inf)

    def learn(self, row: int) -> Ints:
        """Counts the clicks before this row, and gives the most counted listable products, best first."""
        start, self._learned = self._learned, int(np.searchsorted(self._rows, np.int32(row)))
        if self._learned > start:
            items = self._items[start : self._learned]
            np.logaddexp.at(self.logs, items, self._weights[start : self._learned])
            rivals = np.union1d(self._leaders, items[self._listable[items]])  # no other count has changed
            self._leaders = rivals[np.argsort(-self.logs[rivals], kind="stable")[:_LEADERS]]
        return self._leaders

    def shares(self, items: Ints) -> Floats:
        top = self.logs[self._leaders[0]] if len(self._leaders) else np.inf
        shares: Floats = np.exp(self.logs[items] - top)
        return shares


class _OrderLines(NamedTuple):
    """Order by order. From `item_from[item]` on, `of_item` holds a product's lines, oldest first."""

    row: Ints
    item: Ints
    log_weight: Floats
    first: Ints  # the first line of the same order
    last: Ints
    of_item: Ints
    item_from: Ints


class _OrderCosine:
    def __init__(self, clicks: pl.DataFrame, order: list[str], listable: Mask) -> None:
        line = pl.int_range(pl.len(), dtype=pl.Int32)
        lines = (
            clicks.unique([*order, "item"], keep="first", maintain_order=True)
            .sort(*order, maintain_order=True)
            .with_columns(line=line)
            .with_columns(
                log_weight=(pl.col("seconds").first() * _LONG - pl.len().log() / 2).over(order),
                first=pl.col("line").first().over(order),
                last=pl.col("line").last().over(order),
            )
        )
        by_item = lines.sort("item", "row")
        self._lines = _OrderLines._make(
            [
                *(lines[name].to_numpy(writable=True) for name in _OrderLines._fields[:5]),
                by_item["line"].to_numpy(writable=True),
                np.searchsorted(by_item["item"], np.arange(len(listable) + 1)).astype(np.int32),
            ]
        )
        self._norms = _DecayedCounts(lines.sort("row"), pl.col("log_weight"), listable)
        self._scratch = np.zeros((2, len(listable)))
        self._touched = np.empty((2, len(listable)), np.uint32)

    def to_cart(self, cart: Ints, row: int, now: float) -> tuple[Ints, Floats]:
        """The products that shared an order before this row with the cart's, and their scores."""
        if not len(cart):
            return cart, np.empty(0)
        self._norms.learn(row)
        state = (self._lines, self._norms.logs, self._scratch, self._touched)
        return _squared_cosines(*state, np.unique(cart), row, now * _LONG)


@njit(cache=True)
def _squared_cosines(
    lines: _OrderLines,
    log_norms: Floats,
    scratch: Floats,
    touched: NDArray[np.uint32],
    cart: Ints,
    row: int,
    log_now: float,
) -> tuple[Ints, Floats]:
    """`scratch` is all zero between two calls."""
    shared, scores, sharing, scored, found = scratch[0], scratch[1], touched[0], touched[1], 0
    rows, items, of_item = lines.row, lines.item.view(np.uint32), lines.of_item  # unsigned indexes are faster
    for item in cart:
        start, end = lines.item_from[item], lines.item_from[item + 1]
        low = start
        while low < end:  # a binary search for the first line that is not yet known
            middle = (low + end) // 2
            low, end = (middle + 1, end) if rows[of_item[middle]] < row else (low, middle)
        sampled, count = 0.0, 0
        for line in of_item[max(start, end - _LATEST_ORDERS) : end]:
            weight, last = math.exp(lines.log_weight[line] - log_now), lines.last[line]
            sampled += weight
            while rows[last] >= row:  # an order that is still coming in, line by line
                last -= 1
            for at in range(np.uint32(lines.first[line]), np.uint32(last + 1)):
                sharing[count] = other = items[at]
                count += shared[other] == 0
                shared[other] += weight
        norm = math.exp(log_norms[item] - log_now)
        for other in sharing[:count]:
            scored[found] = other
            found += scores[other] == 0
            scores[other] += (shared[other] / sampled) ** 2 * norm
            shared[other] = 0
    result = scores[scored[:found]] * np.exp(log_now - log_norms[scored[:found]])
    scores[scored[:found]] = 0
    return scored[:found].astype(np.int32), result
