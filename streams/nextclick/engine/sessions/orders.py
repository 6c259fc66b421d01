"""A person's line of an order counts once, however often and however it is sent."""

from itertools import compress, cycle

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from nextclick.events.contract import Event
from nextclick_models.base.deduplication import empty_tables, mark_repeats

_ANY_LINE, _WHOLE = "\0any line", "\0whole"


class CountedLines:
    """Fingerprints of the latest order lines."""

    def __init__(self) -> None:
        self.tables = empty_tables()

    def new_part(self, event: Event, keys: tuple[str, ...]) -> Event:
        """The event without what was counted under any of the keys; a request, if nothing is new."""
        item_ids = list(dict.fromkeys([*(event.item_ids or ()), *filter(None, [event.item_id])]))
        if not item_ids:
            # Part refunds of one order differ only in their amounts.
            own = f"{_WHOLE}{event.value}" if event.type == "refund" else _WHOLE
            return _as_request(event) if self._seen(event, keys, [own], _ANY_LINE) else event
        seen = self._seen(
            event, keys, [*item_ids, _ANY_LINE] if event.type == "purchase" else item_ids, _WHOLE
        )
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

    def _seen(self, event: Event, keys: tuple[str, ...], parts: list[str], other: str) -> set[str]:
        """Which of these were counted before. The `parts` now are."""
        order, names = f"{event.type}\0{event.order_id}\0", [part for part in (*parts, other) for _ in keys]
        prints = [xxh3_64_intdigest(f"{key}{order}{part}".encode()) for part, key in zip(names, cycle(keys))]
        found = np.empty(len(prints), np.bool_)
        mark_repeats(self.tables, np.array(prints, np.uint64), found, len(parts) * len(keys))
        return set(compress(names, found.tolist()))


def _as_request(event: Event) -> Event:
    """The page that sent it again still wants a list."""
    return replace(event, type="request", value=None, lines=None, order_id=None)
