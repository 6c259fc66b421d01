"""Sources of candidates beside the built-in signals. docs/extending.md shows how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.events.contract import CatalogRow, Event
from nextclick_models.base.candidates import CANDIDATE, SHORTLIST
from nextclick_models.base.compiled import Array
from nextclick_models.base.pool import SourceInput
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.specs import ListSpecs


class Visit(NamedTuple):
    """A session at one moment."""

    items: dict[str, int]  # its last 32, latest first, each with its deepest funnel step
    time: float  # in epoch seconds; it never runs back
    event: Event | None  # None when the session closes
    visitor: str | None  # their hash; None when the session closes, and without consent


class Proposal(NamedTuple):
    item_id: str
    score: float  # above 0
    because: str | None = None  # the item that stands for the `{}` in the reason


class PlainSource:
    """Override `propose`, and whichever others you need. Use no clock, and no unseeded randomness."""

    reason = "Recommended for you"

    def learn_click(self, visit: Visit) -> None:
        """The first of `visit.items` was just clicked. Never for bots, requests or many repeats."""

    def learn_session(self, visit: Visit) -> None:
        """A session has closed."""

    def propose(self, visit: Visit) -> Iterable[Proposal]:
        """The first 200 count. Change nothing here: a worker answers only its share of the events."""
        raise NotImplementedError(f"{type(self).__name__} needs a `propose` method")

    def save(self) -> bytes:
        return b""

    def load(self, saved: bytes) -> None:
        """Takes what `save` gave."""

    def keep_items(self, known: Container[str]) -> None:
        """The engine has forgotten idle items. Forget them too, or memory grows for ever."""

    def erase(self, visitor: str) -> None:
        """Forget whatever you keep under this `visit.visitor`."""


class Batch(NamedTuple):
    """One entry a step in each. An event takes a step for each item, and is answered at its last."""

    states: Array
    specs: ListSpecs
    events: Sequence[Event | None]  # None at a step that only begins or closes a session
    model: Model

    def input(self, wanted: Array) -> SourceInput:
        return SourceInput(self.states, self.specs, wanted, self.model.pool)


class Source(ABC):
    """A `Signal` that proposes candidates for whole batches, on integer ids.

    It may read `model`'s vocabularies, catalog and settings, but not its counts, which are a batch behind.
    """

    name: ClassVar[str]  # of its section in a snapshot
    version = 1  # of that section
    reasons: ClassVar[tuple[Reason, ...]]  # a candidate's reason is its index here
    learns = True  # if not, any call may ask for it, and it runs only then
    learns_from_closings = False
    reads_events = True  # if not, another worker's steps come to it without theirs, which is quicker
    failure: str | None = None  # why it has been set aside

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def run(self, batch: Batch, wanted: Array) -> Array:
        """Learns from each step in turn, and just after it fills that row of candidates where `wanted`.

        Methods that share counts are one source, which gives a table of rows for each.
        """

    def save(self) -> bytes:
        """What it has learned, but for its `arrays`."""
        return b""

    def load(self, saved: bytes) -> None:  # noqa: B027
        """Takes what `save` gave. Afterwards `arrays` must have the sizes that they had then."""

    def index_rows(self, rows: Iterable[CatalogRow]) -> None:  # noqa: B027
        """These rows of the catalog are new or have changed."""

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {}

    def sweep(self, expired: Expired) -> None: ...  # noqa: B027

    def erase(self, key: str, slot: int) -> None: ...  # noqa: B027


def rows_for(wanted: Array, *tables: int, width: int = SHORTLIST) -> Array:
    """Room for candidates, which a kernel must fill where `wanted`."""
    return np.empty((*tables, len(wanted) if wanted.any() else 0, width), CANDIDATE)
