"""Sources beyond the compiled core. One is made, and learns, only while a strategy in use names it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nextclick.engine.reasons import BUILT_IN, Reason
from nextclick.events.contract import CatalogRow
from nextclick_models import candidates
from nextclick_models.compiled import Array
from nextclick_models.visits import TRAIL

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
        self.model = model

    @abstractmethod
    def run(self, batch: "Batch", wanted: Array) -> Array:
        """Learns from each visit in turn, and just after it fills that row of candidates where `wanted`."""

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


class Recent(Source):
    """The visitor's own items, latest first."""

    reasons = (BUILT_IN[candidates.VIEWED], BUILT_IN[candidates.VIEWED_ON_EARLIER_VISIT])
    learns = False

    def run(self, batch: "Batch", wanted: Array) -> Array:
        rows, visits, places = candidates.empty_rows(len(wanted)), batch.visits[wanted], np.arange(TRAIL)
        found = np.zeros((len(visits), candidates.SHORTLIST), candidates.CANDIDATE)
        found["item"][:, :TRAIL] = np.where(places < visits["size"][:, None], visits["items"], 0)
        found["score"][:, :TRAIL] = 1 / (1 + places)
        found["reason"][:, :TRAIL] = places >= visits["current"][:, None]
        rows[wanted] = found
        return rows


SOURCES: dict[str, Callable[["Model"], Source]] = {"recent": Recent}


def register_sources(paths: Mapping[str, str]) -> None:
    """Makes known the sources that the settings name."""
