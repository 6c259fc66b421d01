"""Numbers for products. The variants of a group, and the group's own name, share one."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from nextclick.events.contract import CatalogRow

NO_ITEM = -1


class Products:
    """`codes` is by item id. An id that neither the catalog nor the log has gets the code `len(products)`."""

    def __init__(self, catalog: Iterable[CatalogRow] = (), partial_catalog: bool = False) -> None:
        self.codes: dict[str, int] = {}
        self.pages: list[int] = []  # paths that no catalog has, which may be private
        self._listable: list[bool] = []
        groups: dict[str, int] = {}
        for row in {row.item_id: row for row in catalog}.values():
            code = len(self) if row.group is None else groups.setdefault(row.group, len(self))
            if code == len(self):
                self._listable.append(False)
            self._listable[code] |= row.available
            self.codes[row.item_id] = code
        self.codes = groups | self.codes
        self._others_listable = partial_catalog or not self.codes

    def __len__(self) -> int:
        return len(self._listable)

    def add(self, item_id: str) -> int:
        code = self.codes.get(item_id)
        if code is None:
            code = self.codes[item_id] = len(self)
            self._listable.append(self._others_listable)
            if item_id.startswith("/"):
                self.pages.append(code)
        return code

    def listable(self) -> NDArray[np.bool_]:
        """By code, that of unknown ids too. The last place, which `NO_ITEM` indexes, is false."""
        return np.array([*self._listable, self._others_listable, False])

    def encode(self, lists: Sequence[Sequence[str]]) -> NDArray[np.int32]:
        """A row of codes for each list of ids, filled up with `NO_ITEM`."""
        lengths = np.fromiter(map(len, lists), dtype=np.int32, count=len(lists))
        matrix = np.full((len(lists), lengths.max(initial=0)), NO_ITEM, dtype=np.int32)
        codes = map(self.codes.get, chain.from_iterable(lists), repeat(len(self)))
        matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = np.fromiter(codes, dtype=np.int32)
        return matrix
