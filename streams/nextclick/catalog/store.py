"""The catalog's rows, by item id."""

from collections.abc import Iterator, Mapping

import msgspec

from nextclick.events.contract import CatalogRow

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

    def put(self, row: CatalogRow) -> bool:
        """Whether the row changes anything."""
        packed = _encode(row)
        if self.packed.get(row.item_id) == packed:
            return False
        self.packed[row.item_id] = packed
        self.removed.discard(row.item_id)
        for name in row.attributes:
            self.attributes.setdefault(name, len(self.attributes))
        return True

    def remove(self, item_id: str) -> None:
        """The item becomes unavailable, whether or not it had a row."""
        self.packed.pop(item_id, None)
        self.added_at.pop(item_id, None)
        self.removed.add(item_id)
