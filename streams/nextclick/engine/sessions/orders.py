"""A person's line of an order counts once, however often and however it is sent."""

from collections.abc import Sequence
from itertools import compress, cycle

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from nextclick.events.contract import Event
from nextclick.events.counting import items_of
from nextclick_models.base.compiled import Array
from nextclick_models.base.deduplication import empty_tables, mark_repeats

_ANY_LINE, _WHOLE = "\0any line", "\0whole"


class CountedLines:
    """Fingerprints of the latest order lines."""

    def __init__(self) -> None:
        self.tables = empty_tables()

    def new_part(self, event: Event, keys: tuple[str, ...]) -> tuple[Event, Array]:
        """The event without what was counted under any of the keys, and the fingerprints to `count`."""
        item_ids = items_of(event)
        if not item_ids:
            # Part refunds of one order differ only in their amounts.
            own = f"{_WHOLE}{event.value}" if event.type == "refund" else _WHOLE
            seen, prints = self._seen(event, keys, [own], _ANY_LINE)
            return _as_request(event) if seen else event, prints
        parts = [*item_ids, _ANY_LINE] if event.type == "purchase" else item_ids
        seen, prints = self._seen(event, keys, parts, _WHOLE)
        return _without(event, item_ids, seen) if seen else event, prints

    def count(self, prints: Array) -> None:
        mark_repeats(self.tables, prints, np.empty(len(prints), np.bool_), True)

    def _seen(
        self, event: Event, keys: tuple[str, ...], parts: Sequence[str], other: str
    ) -> tuple[set[str], Array]:
        """Which of these were counted before, and the fingerprints of `parts`."""
        order, names = f"{event.type}\0{event.order_id}\0", [part for part in (*parts, other) for _ in keys]
        texts = [f"{key}{order}{part}".encode() for part, key in zip(names, cycle(keys))]
        prints, found = np.array([*map(xxh3_64_intdigest, texts)], np.uint64), np.empty(len(texts), np.bool_)
        mark_repeats(self.tables, prints, found, False)
        return set(compress(names, found.tolist())), prints[: -len(keys)]


def _without(event: Event, item_ids: Sequence[str], seen: set[str]) -> Event:
    new = [item_id for item_id in item_ids if item_id not in seen]
    if not new:
        return _as_request(event)
    if len(new) < len(item_ids):
        lines = tuple(line for line in event.lines or () if line.item_id in new)
        value = event.value and event.value * len(new) / len(item_ids)
        if lines and all(line.price is not None for line in lines):
            value = sum(line.quantity * (line.price or 0) for line in lines)
        item_id = event.item_id if event.item_id in new else None
        event = replace(event, item_id=item_id, item_ids=tuple(new), lines=lines or None, value=value)
    if event.type == "purchase" and _WHOLE in seen:
        return replace(event, value=0.0)  # its revenue came earlier, without lines
    return event


def _as_request(event: Event) -> Event:
    """The page that sent it again still wants a list."""
    return replace(event, type="request", value=None, lines=None, order_id=None)
