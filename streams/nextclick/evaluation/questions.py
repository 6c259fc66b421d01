"""The cases of the other placements: where a site could ask for a cart, a home page or a re-ranking."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from nextclick.evaluation.counting import ABOUT_LISTS, CountedLog
from nextclick.evaluation.eligibility import ListingRules
from nextclick.evaluation.encoding import EncodedLog, order_of
from nextclick.events.contract import FUNNEL, Event
from nextclick.events.counting import items_of, opens_item
from nextclick.events.rules import ListOptions

CART, HOME, RESULTS = PLACEMENTS = "cart", "home", "results"
RERANK = "rerank"
_CART_LINES = 20


class Question(Struct, gc=False):
    """Asked just before the row `asked_at`, or just `after` it. `row` is the event that gives the answers."""

    task: str
    row: int
    asked_at: int
    after: bool
    item_ids: tuple[str, ...]  # the cart, or the page of results
    answers: tuple[int, ...]

    def request(self, beside: Event, strategy: str | None, top: int | None) -> Event:
        """What a site would send. Without a `strategy`, the placement's own answers."""
        reranks = self.task == RESULTS
        strategy = RERANK if reranks else strategy
        return Event(
            beside.visitor_id,
            "request",
            beside.timestamp,
            item_ids=self.item_ids or None,
            user_id=beside.user_id,
            scenario=None if reranks else self.task,
            options=ListOptions(top=top, strategy=strategy) if top or strategy else None,
        )


@dataclass(slots=True)
class _VisitState:
    home_row: int | None  # a returning visitor's first row, until the visit reaches an item
    pages: list[tuple[str, ...]] = field(default_factory=list)  # of results, since the last click
    cart: dict[int, str] = field(default_factory=dict)
    cart_row: int = 0  # where the cart last changed
    order: object = None
    ordered: list[int] = field(default_factory=list)  # they leave the cart once that order is complete


def find_questions(log: CountedLog, encoded: EncodedLog, eligibility: ListingRules) -> list[Question]:
    """In the order in which they are asked. An answer that no list may hold is no answer."""
    questions = _Finder(encoded, eligibility).questions(log)
    return sorted(questions, key=lambda question: (question.asked_at, question.after))


class _Finder:
    def __init__(self, encoded: EncodedLog, eligibility: ListingRules) -> None:
        self._codes, self._eligibility, self._chance = encoded.products.codes, eligibility, random.Random(0)
        self._ends = encoded.events["session"].is_last_distinct().to_list()
        self._knows_person = (~encoded.events["person"].is_first_distinct()).to_list()

    def questions(self, log: CountedLog) -> Iterator[Question]:
        visits: dict[int, _VisitState] = {}
        early_pages: dict[int, list[tuple[str, ...]]] = {}  # those shown before a visit's first row
        row = -1
        for number, event in log:
            visit = visits.get(number)
            if event.item_ids and _is_page(event) and len(event.item_ids) > 1:
                (visit.pages if visit else early_pages.setdefault(number, [])).append(event.item_ids)
            if event.type in ABOUT_LISTS:
                continue
            row += 1
            if visit is None:
                home_row = row if self._knows_person[row] else None
                visit = visits[number] = _VisitState(home_row, early_pages.pop(number, []))
            if opens_item(event):
                if (
                    visit.home_row is not None
                    or visit.pages
                    or FUNNEL.get(event.type, 0) >= FUNNEL["add_to_cart"]
                ):
                    yield from self._answered_by(event, row, visit)
            elif event.type == "remove_from_cart":
                for item_id in items_of(event):
                    visit.cart.pop(self._codes.get(item_id, -1), None)
                visit.cart_row = row
            if self._ends[row]:
                del visits[number]

    def _answered_by(self, event: Event, row: int, visit: _VisitState) -> Iterator[Question]:
        named = items_of(event) if event.type in FUNNEL else (event.item_id or "",)
        items = {self._codes[item_id]: item_id for item_id in named}
        if not items:
            return
        codes = np.array(list(items), dtype=np.int32)
        allowed = codes[self._eligibility.allows(np.array([row], np.int32), codes, before=True)].tolist()
        if visit.home_row is not None and allowed:
            yield Question(HOME, row, visit.home_row, False, (), tuple(allowed))
        if len(items) == len(allowed) == 1:
            holding = (page for page in reversed(visit.pages) if allowed[0] in map(self._codes.get, page))
            if page := next(holding, None):
                yield Question(RESULTS, row, row, False, page, tuple(allowed))
        visit.home_row = None
        visit.pages.clear()
        if FUNNEL.get(event.type, 0) >= FUNNEL["add_to_cart"]:
            yield from self._fill_cart(event, row, visit, items, allowed)

    def _fill_cart(
        self, event: Event, row: int, visit: _VisitState, items: dict[int, str], allowed: list[int]
    ) -> Iterator[Question]:
        """The answer is never in the cart yet: a cart's list does not offer what it already holds."""
        order = order_of(event)
        if order != visit.order:
            for code in visit.ordered:
                visit.cart.pop(code, None)
            visit.order, visit.ordered = order, []
        fresh = [code for code in allowed if code not in visit.cart]
        if fresh and len(items) > 1:
            hidden = self._chance.choice(fresh)
            others = [item_id for code, item_id in items.items() if code != hidden]
            yield Question(CART, row, row, False, tuple(others[:_CART_LINES]), (hidden,))
        elif fresh and visit.cart:
            # Asked where the cart last changed: by now the visitor is already on the answer's page.
            cart = tuple(visit.cart.values())[-_CART_LINES:]
            yield Question(CART, row, visit.cart_row, True, cart, tuple(fresh))
        visit.cart |= items
        visit.cart_row = row
        if order:
            visit.ordered += items


def _is_page(event: Event) -> bool:
    """An impression with a `recommendation_id` is of one of our own lists."""
    if event.type == "request":
        return event.options is not None and event.options.strategy == RERANK
    return event.type == "search" or (event.type == "impression" and not event.recommendation_id)
