"""What every source is, and the upkeep that sources share."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nextclick.engine.reasons import Reason
from nextclick.events.contract import CatalogRow
from nextclick_models import rows
from nextclick_models.candidates import CANDIDATE, SHORTLIST
from nextclick_models.compiled import Array
from nextclick_models.visits import TEACHES

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch
    from nextclick.engine.model import Model


class Source(ABC):
    """Proposes candidates. It may read `model`'s vocabularies, catalog and settings, but not its counts,
    which are a batch behind."""

    reasons: tuple[Reason, ...]  # a candidate's reason is its index here
    learns = True  # if not, it runs only when its candidates are wanted
    learns_from_closings = False

    def __init__(self, model: "Model") -> None:
        self.model: Model = weakref.proxy(
            model
        )  # or a discarded engine's memory would wait for the collector

    @abstractmethod
    def run(self, batch: "Batch", wanted: Array) -> Array:
        """Learns from each visit in turn, and just after it fills that row of candidates where `wanted`.

        Methods that share counts are one source, which gives a table of rows for each.
        """

    def save(self) -> bytes:
        """What it has learned, but for its `arrays`."""
        return b""

    def load(self, saved: bytes) -> None:  # noqa: B027
        """Takes what `save` gave. Afterwards `arrays` must have the sizes that they had then."""

    def arrays(self) -> dict[str, Array]:
        """Contiguous views of what it has learned: a snapshot saves them, and a restore fills them in."""
        return {}

    def note_rows(self, rows: Sequence[CatalogRow]) -> None:  # noqa: B027
        """These rows of the catalog are new or have changed."""

    def drop_items(self, dead: Array) -> None:  # noqa: B027
        """These item numbers will be given to other items."""

    def drop_keywords(self, dead: Array) -> None:  # noqa: B027
        """These keyword numbers will be given to other keywords."""

    def erase(self, key: str, slot: int) -> None:  # noqa: B027
        """Forgets the visitor with this hash and slot. The slot is 0 if the engine no longer knows them."""


class SessionSource(Source):
    """Keeps a record for each visitor's slot, as `session_record` wants them."""

    record: np.dtype[np.void]

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self._records: Array = np.zeros(0, self.record)

    @property
    def records(self) -> Array:
        size, old = len(self.model.visitors.records) + 1, self._records
        if len(old) < size:
            self._records = np.zeros(size, self.record)
            self._records[: len(old)] = old
        return self._records

    @property
    def used_records(self) -> Array:
        return self.records[1 : self.model.visitors.end]

    def erase(self, key: str, slot: int) -> None:
        zero(self.records, [0, slot])


class KnownItems:
    """Numbers the items that were in the catalog, or had been clicked, at each step of one batch.

    The vocabulary is ahead by the rest of the batch, and to go by it would let batch size change a list.
    """

    def __init__(self, model: "Model") -> None:
        self._numbers = model.items.numbers
        self._listed = model.core.content.facts["listed"]
        self._last_seen = model.core.popularity.stats["last_seen"]
        self._clicked: set[int] = set()

    def note(self, item: int, level: int, flags: int) -> None:
        if level and flags & TEACHES:
            self._clicked.add(item)

    def number(self, item_id: str) -> int:
        item = self._numbers.get(item_id, 0)
        return item if item in self._clicked or self._listed[item] or self._last_seen[item] else 0


def rows_for(wanted: Array, *tables: int, width: int = SHORTLIST) -> Array:
    """Room for candidates, which a kernel must fill where `wanted`."""
    return np.empty((*tables, len(wanted) if wanted.any() else 0, width), CANDIDATE)


def arrays_of(end: int | None = None, **tables: rows.Rows) -> dict[str, Array]:
    return {
        f"{name}.{field}": part[:end]
        for name, table in tables.items()
        for field, part in table._asdict().items()
    }


def zero(array: Array, where: Any) -> None:
    array[where] = np.zeros((), array.dtype)


def drop_from(table: rows.Rows, dead_rows: Array, dead_cells: Array) -> None:
    """Empties the dead rows, and takes dead cells out of the others. `dead_rows` covers all in use."""
    zero(table.heads, np.flatnonzero(dead_rows))
    rows.drop_items(table, len(dead_rows), dead_cells)
