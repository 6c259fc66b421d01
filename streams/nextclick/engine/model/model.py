"""The built-in signals, with the ids and the catalog that their numbers stand for."""

import math
from collections.abc import Sequence

import numpy as np

from nextclick.catalog.index import FilterIndex
from nextclick.catalog.store import Catalog
from nextclick.catalog.variants import GROUP, Variants
from nextclick.catalog.vocabulary import Vocabulary
from nextclick.engine.model.content import facts_of
from nextclick.engine.sessions.searches import QUERY, SPELLING, WORD
from nextclick.engine.sessions.visitors import Visitors
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.settings import EngineSettings
from nextclick_models.base.arithmetic import DAY
from nextclick_models.base.pool import CandidatePool
from nextclick_models.base.signal import Expired, Signal, Sizes
from nextclick_models.base.specs import HAS_ROW, UNAVAILABLE
from nextclick_models.pipeline import Signals, merge_items
from nextclick_models.signals.content import index_item
from nextclick_models.signals.history import History
from nextclick_models.signals.keywords import MAX_KEYWORDS

IDLE_LIMIT = 90 * DAY
SWEEP_EVERY = 7 * DAY
_MOST_FACET_NAMES = 64
_MOST_NEW_ITEMS = 1000


class Model:
    def __init__(self, settings: EngineSettings) -> None:
        self.settings = settings
        self.signals, self.history = Signals.empty(settings.max_items), History()
        self.pool = CandidatePool.empty(settings.max_items)
        self.items: Vocabulary[str] = Vocabulary(settings.max_items)
        self.keywords: Vocabulary[tuple[str, str]] = Vocabulary(MAX_KEYWORDS)
        self.facet_names: list[str] = []
        self.visitors = Visitors(self.history)
        self.catalog = Catalog()
        self.filters = FilterIndex(self.catalog, self.items)
        self.variants = Variants(self.items)
        self.sweep_at = -math.inf

    @property
    def now(self) -> float:
        return float(self.history.clock[0])

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.items.end, self.keywords.end)

    def parts(self) -> dict[str, Signal]:
        return {
            **self.signals._asdict(),
            "history": self.history,
            "filters": self.filters,
            "variants": self.variants,
        }

    def listable_bits(self, any_item: bool) -> tuple[int, int]:
        """The mask, and the filter bits under it, of items that may be listed at all."""
        if self.catalog and not any_item:
            return HAS_ROW, HAS_ROW
        return UNAVAILABLE if self.catalog or self.catalog.removed else 0, 0

    def item_number(self, item_id: str) -> int:
        """A new id is numbered now."""
        number = self.items.numbers.get(item_id) or self.items.add(item_id, item_id)
        if self.items.crowded:
            self.sweep_at = -math.inf
        return number

    def use_keyword(self, parameter: str, value: str, time: float) -> int:
        number = self.keywords.numbers.get((parameter, value))
        if number is None:
            typed = parameter in (QUERY, WORD, SPELLING)
            number = self.keywords.add((parameter, value), f"“{value}”" if typed else f"{parameter}: {value}")
            if not typed and parameter not in self.facet_names and len(self.facet_names) < _MOST_FACET_NAMES:
                self.facet_names.append(parameter)
            if self.keywords.crowded:
                self.sweep_at = -math.inf
        if time > self.signals.keywords.used_at.item(number):
            self.signals.keywords.used_at[number] = time
        return number

    def put_row(self, row: CatalogRow) -> bool:
        """Whether it changes anything. If so, `index_rows` must follow."""
        catalog, capacity = self.catalog, self.items.capacity
        if row.item_id not in catalog.packed and len(catalog) >= capacity * 0.85:
            raise NextclickError(
                f"The catalog may fill only 85% of engine.max_items ({capacity:,}). Raise that setting."
            )
        if self.now and row.item_id not in self.items.numbers:
            catalog.added_at[row.item_id] = self.now
            if len(catalog.added_at) > _MOST_NEW_ITEMS:
                del catalog.added_at[next(iter(catalog.added_at))]
        if not catalog.put(row):
            return False
        self.join_product(row)
        return True

    def join_product(self, row: CatalogRow) -> None:
        """Numbers the item and its group. What was learned of it alone goes to the product."""
        variants, item = self.variants, self.item_number(row.item_id)
        product = self.item_number(GROUP + row.group) if row.group else 0
        if variants.products[item] == product:
            return
        joining = [item]
        if row.group and row.group not in self.catalog.packed and not variants.products[product]:
            joining += filter(None, [self.items.numbers.get(row.group)])  # events named the group before now
        for each in joining:
            if product and not variants.products[each] and self.signals.popularity.stats["moves"][each]:
                merge_items(self.signals, each, product, self.now)
        variants.products[joining[1:]] = product
        variants.assign(item, product)

    def index_rows(self, rows: Sequence[CatalogRow]) -> None:
        """Takes changed rows in order, so that batches make no difference. Their items must have numbers."""
        content, now, numbers = (
            self.signals.content,
            self.now,
            [self.items.numbers[row.item_id] for row in rows],
        )
        for row, number in zip(rows, numbers, strict=True):
            listed = row.item_id in self.catalog.packed
            self.items.labels[number] = row.title or row.item_id
            content.facts[number] = facts_of(row, self.catalog.attributes, listed)
            product = self.variants.products.item(number)
            if listed and self.variants.next_variant[product] == number:
                self.items.labels[product], content.facts[product] = (
                    self.items.labels[number],
                    content.facts[number],
                )
                content.facts["listed"][product] = False
            index_item(content.posting_lists, content.facts, product or number, now)
            if not listed:  # it stays unavailable for as long as it is known
                self.signals.popularity.stats["last_seen"][number] = now
        self.filters.update(rows, numbers)

    def expire(self, time: float) -> Expired:
        """Frees the numbers of items and keywords that are long idle or, when too many, the longest idle."""
        signals, end, idle_before = self.signals, self.items.end, self.now - IDLE_LIMIT
        self.sweep_at = time + SWEEP_EVERY
        listed, last_seen = signals.content.facts["listed"][:end], signals.popularity.stats["last_seen"][:end]
        has_variants = (self.variants.products[:end] == np.arange(end)) & (
            self.variants.next_variant[:end] > 0
        )
        items = self.items.drop_idle(np.where(listed | has_variants, np.inf, last_seen), idle_before)
        self.catalog.removed = {each for each in self.catalog.removed if each in self.items.numbers}
        return Expired(items, self.keywords.drop_idle(signals.keywords.used_at, idle_before))
