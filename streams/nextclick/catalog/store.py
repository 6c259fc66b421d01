"""The catalog: whole rows for callers, and what the models and rules need of them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice

import msgspec

from nextclick.catalog.text import as_text, code_of, normalise, ranged, words
from nextclick.catalog.vocabulary import Vocabulary
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick_models.compiled import DAY
from nextclick_models.content import ATTRIBUTES, CODES, Content, shelve

FIELDS = ("title", "url", "image", "price", "available", "group")  # that a filter may test, like attributes
NEW_FOR = 7 * DAY
_MOST_NEW = 1000
_LONG_TEXT = 40  # an attribute longer than this is prose, and counts by its words

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(CatalogRow).decode


class Catalog(Mapping[str, CatalogRow]):
    """A read-only mapping from item id to row. Rows are kept packed, which takes a quarter of the memory."""

    def __init__(self) -> None:
        self.packed: dict[str, bytes] = {}
        self.removed: set[str] = set()
        self.attributes: dict[str, int] = {}  # each name, numbered as first seen
        self.added_at: dict[str, float] = {}  # of the latest items that came to a running site

    def __getitem__(self, item_id: str) -> CatalogRow:
        return _decode(self.packed[item_id])

    def __iter__(self) -> Iterator[str]:
        return iter(self.packed)

    def __len__(self) -> int:
        return len(self.packed)

    def rows(self) -> Iterator[CatalogRow]:
        """As `values`, without looking each row up."""
        return map(_decode, self.packed.values())

    def is_available(self, item_id: str, row: CatalogRow | None) -> bool:
        """Takes the item's row, which callers have at hand. An item that never had one is available."""
        return row.available if row else item_id not in self.removed

    def store(self, row: CatalogRow, items: Vocabulary[str], now: float) -> bool:
        """Whether the row changes anything."""
        packed = _encode(row)
        if self.packed.get(row.item_id) == packed:
            return False
        if row.item_id not in self.packed and len(self.packed) >= items.capacity * 0.85:
            raise NextclickError(
                f"The catalog may fill only 85% of engine.max_items ({items.capacity:,}). Raise that setting."
            )
        if now and row.item_id not in items.numbers:
            self.added_at[row.item_id] = now
            if len(self.added_at) > _MOST_NEW:
                del self.added_at[next(iter(self.added_at))]
        self.packed[row.item_id] = packed
        self.removed.discard(row.item_id)
        for name in row.attributes:
            self.attributes.setdefault(name, len(self.attributes))
        return True

    def describe(self, rows: Iterable[CatalogRow], numbers: list[int], content: Content, now: float) -> None:
        """Writes the rows' facts, one after the other, so that batches make no difference."""
        facts = content.facts
        for row, number in zip(rows, numbers, strict=True):
            codes = self._codes(row)
            log_price = math.log(1 + row.price) if row.price and row.price > 0 else 0
            facts[number] = (codes, log_price, True, any(codes))
            shelve(content.shelves, facts, number, now)

    def _codes(self, row: CatalogRow) -> list[int]:
        own, further, prose = [0] * ATTRIBUTES, [], []
        for name, value in row.attributes.items():
            for each in value if isinstance(value, tuple) else (value,):
                if isinstance(each, str) and len(each) > _LONG_TEXT:
                    prose.append(each)
                elif self.attributes[name] < ATTRIBUTES and not isinstance(value, tuple):
                    own[self.attributes[name]] = _attribute_code(name, each)
                else:
                    further.append(_attribute_code(name, each))
        named = [_attribute_code("word", word) for word in _telling_words(row.title or "", 2)]
        if row.price is not None:
            further.insert(0, _attribute_code("price", row.price))
        described = (_attribute_code("word", word) for text in prose for word in _telling_words(text, 4))
        rest = dict.fromkeys([*named[:4], *further, *named[4:], *islice(described, CODES)])
        codes = own + [code for code in rest if code not in own]
        return (codes + [0] * CODES)[:CODES]


@lru_cache(maxsize=1 << 16, typed=True)
def _attribute_code(name: str, value: str | float | bool) -> int:
    name, text = normalise(name), as_text(value)
    return code_of(name, text if name == "word" else ranged(name, text)) if text else 0


def _telling_words(text: str, shortest: int) -> list[str]:
    return [word for word in words(normalise(text)) if len(word) >= shortest]
