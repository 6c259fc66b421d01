"""A source of your own, in plain Python on item ids. See docs/extending.md."""

import math
from collections.abc import Container, Iterable
from itertools import islice
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from nextclick.engine.methods.base import KnownItems, Source
from nextclick.engine.reasons import Reason
from nextclick.errors import NextclickError
from nextclick.events.contract import Event, visitor_hash
from nextclick.events.rules import LONGEST_LIST
from nextclick_models.candidates import empty_rows
from nextclick_models.compiled import Array
from nextclick_models.visits import CLOSES, COUNTS, TEACHES

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch
    from nextclick.engine.model import Model

MOST_PROPOSALS = 2 * LONGEST_LIST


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


def import_source(name: str, path: str) -> type[PlainSource]:
    try:
        kind = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise NextclickError(
            f"Cannot load the source {name} from {path}: {error}. Check its name and package."
        ) from None
    if not (isinstance(kind, type) and issubclass(kind, PlainSource)):
        raise NextclickError(f"{path} is not a subclass of PlainSource. See docs/extending.md.")
    return kind


class Adapter(Source):
    learns_from_closings = True

    def __init__(self, model: "Model", name: str, path: str) -> None:
        super().__init__(model)
        kind = import_source(name, path)
        self._plain = kind()
        self.reasons = (Reason(name, kind.reason, "item" if "{}" in kind.reason else None),)

    def run(self, batch: "Batch", wanted: Array) -> Array:
        rows, known = empty_rows(len(wanted), MOST_PROPOSALS + 1), KnownItems(self.model)
        for index, (item, level, flags) in enumerate(batch.visits[["item", "level", "flags"]].tolist()):
            known.note(item, level, flags)
            closes = flags & CLOSES and flags & TEACHES
            if not (closes or flags & COUNTS or wanted[index]):
                continue
            visit = self._visit(batch, index)
            if closes:
                self._plain.learn_session(visit)
            elif flags & COUNTS:
                self._plain.learn_click(visit)
            if wanted[index]:
                found = self._numbered(self._plain.propose(visit), known)
                rows[index, : len(found) + 1] = [*found, (0, 0, 0, 0)]
        return rows

    def _visit(self, batch: "Batch", index: int) -> Visit:
        record, event = batch.visits[index], batch.events[index]
        item_ids = self.model.items.keys[record["items"][: record["current"]]].tolist()
        visitor = visitor_hash(event.visitor_id) if event is not None and record["slot"] else None
        return Visit(
            dict(zip(item_ids, record["levels"].tolist(), strict=False)), float(record["now"]), event, visitor
        )

    def _numbered(
        self, proposals: Iterable[Proposal], known: KnownItems
    ) -> list[tuple[int, float, int, int]]:
        """Leaves out unknown items, and those whose reason would have a gap in it."""
        found = []
        for item_id, score, because in islice(proposals, MOST_PROPOSALS):
            item, cause = known.number(item_id), known.number(because or "")
            if item and 0 < score < math.inf and (cause or not self.reasons[0].cause):
                found.append((item, min(score, 1e30), 0, cause))
        return found

    def save(self) -> bytes:
        return self._plain.save()

    def load(self, saved: bytes) -> None:
        self._plain.load(saved)

    def drop_items(self, dead: Array) -> None:
        self._plain.keep_items(self.model.items.numbers.keys())

    def erase(self, key: str, slot: int) -> None:
        self._plain.erase(key)
