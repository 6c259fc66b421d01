"""A person's line of an order counts once, however often and however it is sent."""

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from nextclick.events.contract import Event
from nextclick_models.base.deduplication import empty_tables, look_up, mark_repeats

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
            is_new = not (
                self._seen(event, keys, [own]).any() or self._seen(event, keys, [_ANY_LINE], False).any()
            )
            return event if is_new else _as_request(event)
        seen = self._seen(event, keys, item_ids).tolist()
        self._seen(event, keys, [_ANY_LINE] if event.type == "purchase" else [])
        new = [item_id for item_id, was_seen in zip(item_ids, seen, strict=True) if not was_seen]
        if not new:
            return _as_request(event)
        if len(new) < len(item_ids):
            lines = tuple(line for line in event.lines or () if line.item_id in new)
            value = event.value and event.value * len(new) / len(item_ids)
            if lines and all(line.price is not None for line in lines):
                value = sum(line.quantity * (line.price or 0) for line in lines)
            item_id = event.item_id if event.item_id in new else None
            event = replace(event, item_id=item_id, item_ids=tuple(new), lines=lines or None, value=value)
        if event.type == "purchase" and self._seen(event, keys, [_WHOLE], False).any():
            return replace(event, value=0.0)  # its revenue came earlier, without lines
        return event

    def _seen(self, event: Event, keys: tuple[str, ...], parts: list[str], mark: bool = True) -> np.ndarray:
        texts = (f"{key}{event.type}\0{event.order_id}\0{part}" for key in keys for part in parts)
        prints = np.array([xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)
        found = np.empty(len(prints), np.bool_)
        (mark_repeats if mark else look_up)(self.tables, prints, found)
        return np.asarray(found.reshape(len(keys), len(parts)).any(axis=0))


def _as_request(event: Event) -> Event:
    """The page that sent it again still wants a list."""
    return replace(event, type="request", value=None, lines=None, order_id=None)
