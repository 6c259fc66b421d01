"""Runs a `PlainSource`, which works on item ids, as a `Source`."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import ClassVar

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, PlainSource, Proposal, Source, Visit
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import LONGEST_LIST
from nextclick_models.base.candidates import empty_rows
from nextclick_models.base.compiled import Array
from nextclick_models.base.signal import Expired
from nextclick_models.base.steps import CLOSES, COUNTS, TEACHES

log = logging.getLogger(__name__)

MOST_PROPOSALS = 2 * LONGEST_LIST


class KnownItems:
    """Numbers the items that were in the catalog, or had been clicked, at each step of one batch.

    The vocabulary is ahead by the rest of the batch, and to go by it would let batch size change a list.
    """

    def __init__(self, model: Model) -> None:
        self._variants = model.variants
        self._listed = model.signals.content.facts["listed"]
        self._last_seen = model.signals.popularity.stats["last_seen"]
        self._clicked: set[int] = set()

    def note(self, item: int, level: int, flags: int) -> None:
        if level and flags & TEACHES:
            self._clicked.add(item)

    def number(self, item_id: str) -> int:
        item = self._variants.product_number(item_id)
        known = self._listed[item] or self._variants.products[item] or self._last_seen[item]
        return item if known or item in self._clicked else 0


_ADAPTED: dict[tuple[str, type[PlainSource]], type[Source]] = {}  # a running source is known by its class


def adapted(name: str, kind: type[PlainSource]) -> type[Source]:
    reason = Reason(name, kind.reason, "item" if "{}" in kind.reason else None)
    made = type(name, (_Adapter,), {"name": f"plain.{name}", "kind": kind, "reasons": (reason,)})
    return _ADAPTED.setdefault((name, kind), made)


class _Adapter(Source):
    """A source that raises is set aside until the next start, so that one event cannot stop every worker."""

    kind: ClassVar[type[PlainSource]]
    learns_from_closings = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._plain = PlainSource()
        with self._guarded():
            self._plain = self.kind()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = f"{type(error).__name__}: {error}"
            log.exception("The source %s has failed, and is set aside", self.reasons[0].source)

    def run(self, batch: Batch, wanted: Array) -> Array:
        rows, known = empty_rows(len(wanted), MOST_PROPOSALS + 1), KnownItems(self.model)
        for index, (item, level, flags) in enumerate(batch.states[["item", "level", "flags"]].tolist()):
            known.note(item, level, flags)
            closes = flags & CLOSES and flags & TEACHES
            if self.failure or not (closes or flags & COUNTS or wanted[index]):
                continue
            visit = self._visit(batch, index)
            with self._guarded():
                if closes:
                    self._plain.learn_session(visit)
                elif flags & COUNTS:
                    self._plain.learn_click(visit)
                if wanted[index]:
                    found = self._numbered(self._plain.propose(visit), known)
                    rows[index, : len(found) + 1] = [*found, (0, 0, 0, 0)]
        return rows

    def _visit(self, batch: Batch, index: int) -> Visit:
        record, event = batch.states[index], batch.events[index]
        item_ids = self.model.variants.ids_of(record["items"][: record["current"]])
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
        with self._guarded():
            return bytes(self._plain.save())
        return b""

    def load(self, saved: bytes) -> None:
        with self._guarded():
            self._plain.load(saved)

    def sweep(self, expired: Expired) -> None:
        with self._guarded():
            if expired.items.any():
                self._plain.keep_items(self.model.items.numbers.keys())

    def erase(self, key: str, slot: int) -> None:
        with self._guarded():
            self._plain.erase(key)
