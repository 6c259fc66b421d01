"""The built-in signals, with the ids and the catalog that their numbers stand for."""

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from nextclick.catalog.analysis import stems_in
from nextclick.catalog.index import FilterIndex
from nextclick.catalog.store import Catalog
from nextclick.catalog.variants import GROUP, Variants
from nextclick.catalog.vocabulary import Vocabulary
from nextclick.engine.model.content import facts_of
from nextclick.engine.model.documents import index_documents
from nextclick.engine.sessions.searches import QUERY, SPELLING, WORD
from nextclick.engine.sessions.visitors import Buyers, Visitors
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.settings import CATALOG_SHARE, EngineSettings
from nextclick_models.base.arithmetic import DAY
from nextclick_models.base.compiled import zero
from nextclick_models.base.pool import CandidatePool
from nextclick_models.base.signal import Expired, Signal, Sizes
from nextclick_models.base.specs import HAS_ROW, UNAVAILABLE
from nextclick_models.pipeline import merge_items
from nextclick_models.ranker.network import Network
from nextclick_models.signals.content import FACTS, index_items
from nextclick_models.signals.history import History
from nextclick_models.signals.keywords import MAX_KEYWORDS
from nextclick_models.signals.signals import Signals

IDLE_LIMIT = 90 * DAY
SWEEP_EVERY = 7 * DAY
_MOST_FACET_NAMES = 64
_MOST_NEW_ITEMS = 1000


class Model:
    def __init__(self, settings: EngineSettings) -> None:
        self.settings = settings
        self.signals, self.history = Signals.empty(settings.max_items), History()
        self.ranker, self.stems, self.buyers = Network.untrained(), stems_in(settings.language), Buyers()
        self.typed_alone: dict[str, list[int]] = {}  # by person: keywords that they were the first to use
        self.pool = CandidatePool.empty(settings.max_items)
        self.items: Vocabulary[str] = Vocabulary(settings.max_items)
        self.keywords: Vocabulary[tuple[str, str]] = Vocabulary(MAX_KEYWORDS)
        self.facet_names: list[str] = []
        self.visitors = Visitors(self.history)
        self.catalog = Catalog()
        self.filters = FilterIndex(self.items)
        self.variants = Variants(self.items)
        self.sweep_at = -math.inf

    @property
    def now(self) -> float:
        return float(self.history.clock.item(0))

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.items.end, self.keywords.end)

    def parts(self) -> dict[str, Signal]:
        return {
            **self.signals._asdict(),
            "ranker": self.ranker,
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
        if not (number := self.items.numbers.get(item_id, 0)):
            number = self.items.add(item_id, item_id)
            if self.items.crowded:
                self.sweep_at = -math.inf
        return number

    def result_numbers(self, item_ids: Iterable[str]) -> list[int]:
        """An unknown id gets a number that stands for its place alone, so that no stranger's id is kept."""
        known = self.items.numbers
        return [
            known.get(each) or self.variants.product_number(each) or self.item_number(stand_in(place))
            for place, each in enumerate(item_ids)
        ]

    def result_products(self, item_ids: Iterable[str]) -> list[int]:
        products = self.variants.products
        return [products.item(number) or number for number in self.result_numbers(item_ids) if number]

    def add_keyword(self, parameter: str, value: str, person: str) -> int:
        """Its number, or 0 if there is no room."""
        if is_typed := parameter in (QUERY, WORD, SPELLING):
            label = f"“{value}”"
        else:  # a range is ours, and may not be what this visitor or the others asked for
            label = f"a similar {parameter}" if "–" in value else f"{parameter}: {value}"
        number = self.keywords.add((parameter, value), label)
        if not is_typed and parameter not in self.facet_names and len(self.facet_names) < _MOST_FACET_NAMES:
            self.facet_names.append(parameter)
        if self.keywords.crowded:
            self.sweep_at = -math.inf
        self.signals.keywords.typed_by[number] = _short_hash(person)
        self.typed_alone.setdefault(person, []).append(number)
        return number

    def note_typist(self, keyword: int, person: str) -> None:
        typed_by = self.signals.keywords.typed_by
        if (typist := typed_by.item(keyword)) and typist != _short_hash(person):
            typed_by[keyword] = 0

    def forget_typed(self, person: str) -> None:
        """What nobody else has searched for. Its numbers stay taken until the next sweep frees them."""
        signal, keywords = self.signals.keywords, self.keywords
        for number in self._still_alone(person, self.typed_alone.pop(person, [])):
            parameter, _ = key = keywords.keys[number]
            del keywords.numbers[key]
            keywords.keys[number], keywords.labels[number] = (SPELLING, f" {number}"), ""
            keywords.numbers[keywords.keys[number]] = number
            for by_keyword in (*signal.counts, signal.used_at, signal.typed_by):
                zero(by_keyword, number)
            if parameter in self.facet_names and not any(name == parameter for name, _ in keywords.numbers):
                self.facet_names.remove(parameter)

    def _still_alone(self, person: str, numbers: list[int]) -> list[int]:
        typed_by, own = self.signals.keywords.typed_by, _short_hash(person)
        return [number for number in dict.fromkeys(numbers) if number and typed_by.item(number) == own]

    def put_row(self, row: CatalogRow) -> bool:
        """Whether it changes anything. If so, `index_rows` must follow."""
        catalog, capacity = self.catalog, self.items.capacity
        if len(catalog.packed) >= capacity * CATALOG_SHARE and row.item_id not in catalog.packed:
            raise NextclickError(
                f"The catalog may fill only {CATALOG_SHARE:.0%} of engine.max_items ({capacity:,}). "
                "Raise that setting."
            )
        if self.history.clock.item(0) and row.item_id not in self.items.numbers:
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
        products = variants.products
        if products.item(item) == product:
            return
        joining = [item]
        if row.group and not products.item(product) and row.group not in self.catalog.packed:
            joining += filter(None, [self.items.numbers.get(row.group)])  # events named the group before now
        for each in joining if product else ():
            if not products.item(each) and self.signals.popularity.stats["moves"].item(each):
                merge_items(self.signals, each, product, self.now)
            if each != item:
                products[each] = product
        variants.assign(item, product)

    def index_rows(self, rows: Sequence[CatalogRow]) -> None:
        """Takes changed rows in order, so that batches make no difference. Their items must have numbers."""
        if not rows:
            return
        signals, variants, numbers = (
            self.signals,
            self.variants,
            [self.items.numbers[row.item_id] for row in rows],
        )
        items, listed = (
            np.array(numbers),
            [row if row.item_id in self.catalog.packed else None for row in rows],
        )
        products = np.where(variants.products[items], variants.products[items], items)
        facts = [
            facts_of(row, self.catalog.attributes, bool(kept)) for row, kept in zip(rows, listed, strict=True)
        ]
        records = np.array(facts, FACTS)
        firsts = (variants.next_variant[variants.products[items]] == items) & (records["listed"] > 0)
        self.items.labels[items] = [row.title or row.item_id for row in rows]
        self.items.labels[products[firsts]] = self.items.labels[items[firsts]]
        index_items(signals.content, items, records, products, firsts, self.now)
        index_documents(signals.text, self.settings.language, listed, items)
        # A removed item stays unavailable for as long as it is known.
        signals.popularity.stats["last_seen"][items[records["listed"] == 0]] = self.now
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
        keywords = self.keywords.drop_idle(signals.keywords.used_at, idle_before)
        zero(signals.keywords.typed_by, np.flatnonzero(keywords))
        still = ((person, self._still_alone(person, numbers)) for person, numbers in self.typed_alone.items())
        self.typed_alone = {person: numbers for person, numbers in still if numbers}
        return Expired(items, keywords)


@cache
def stand_in(place: int) -> str:
    """The key of an unknown result among the item ids. It is blank, as no event's id can be."""
    return f"{place:b}".replace("0", " ").replace("1", "\t")


def _short_hash(person: str) -> int:
    return int(person[:15], 16) + 1
