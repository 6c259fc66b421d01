"""The catalog's rows, by item id."""

from array import array
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import astuple, replace

from nextclick.catalog.filters import name_of
from nextclick.events.contract import CatalogRow


class _StoredRow(CatalogRow, gc=False):
    embedding: bytes | None = None  # type: ignore[assignment]  # in single precision


class _Priced(msgspec.Struct, gc=False):
    price: float | None = None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_StoredRow).decode
_decode_price = msgspec.msgpack.Decoder(_Priced).decode


def _pack(row: CatalogRow) -> bytes:
    return _encode(replace(row, embedding=array("f", row.embedding).tobytes()) if row.embedding else row)


def _unpack(packed: bytes) -> CatalogRow:
    stored = _decode(packed)
    row = CatalogRow(*astuple(stored))
    row.embedding = tuple(array("f", stored.embedding)) if stored.embedding else None
    return row


class Catalog(Mapping[str, CatalogRow]):
    """A read-only mapping from item id to row. Rows are kept packed, which takes a quarter of the memory."""

    def __init__(self) -> None:
        self.packed: dict[str, bytes] = {}
        self.removed: set[str] = set()
        self.attributes: dict[str, int] = {}  # each name, numbered as first seen
        self.added_at: dict[str, float] = {}  # of the latest items that came to a running site
        self._facet_names: tuple[int, frozenset[str]] = -1, frozenset()

    def __getitem__(self, item_id: str) -> CatalogRow:
        return _unpack(self.packed[item_id])

    def __contains__(self, item_id: object) -> bool:
        return item_id in self.packed

    def __iter__(self) -> Iterator[str]:
        return iter(self.packed)

    def __len__(self) -> int:
        return len(self.packed)

    def rows(self) -> Iterator[CatalogRow]:
        """As `values`, without looking each row up."""
        return map(_unpack, self.packed.values())

    def without_embedding(self, item_id: str | None) -> CatalogRow | None:
        """As `get`, and quicker."""
        if item_id is None or item_id not in self.packed:
            return None
        row = _decode(self.packed[item_id])
        row.embedding = None
        return row

    def prices(self, item_ids: Iterable[str]) -> dict[str, float]:
        """Of those that have one."""
        rows = self.packed
        return {
            each: price
            for each in item_ids
            if each in rows and (price := _decode_price(rows[each]).price) is not None
        }

    @property
    def facet_names(self) -> frozenset[str]:
        """What a search's facets may name, as `name_of` spells it."""
        if self._facet_names[0] != len(self.attributes):
            self._facet_names = len(self.attributes), frozenset(map(name_of, ("price", *self.attributes)))
        return self._facet_names[1] if self.packed else frozenset()

    def is_available(self, item_id: str, row: CatalogRow | None) -> bool:
        """Takes the item's row, which callers have at hand. An item that never had one is available."""
        return row.available if row else item_id not in self.removed

    def holds(self, row: CatalogRow) -> bool:
        return self.packed.get(row.item_id) == _pack(row)

    def put(self, row: CatalogRow) -> bool:
        """Whether the row changes anything."""
        packed = _pack(row)
        if self.packed.get(row.item_id) == packed:
            return False
        self.packed[row.item_id] = packed
        self.removed.discard(row.item_id)
        if not row.attributes.keys() <= self.attributes.keys():
            for name in row.attributes:
                self.attributes.setdefault(name, len(self.attributes))
        return True

    def remove(self, item_id: str) -> None:
        """The item becomes unavailable, whether or not it had a row."""
        self.packed.pop(item_id, None)
        self.added_at.pop(item_id, None)
        self.removed.add(item_id)
