"""What an event costs to handle, for limits on rate."""

import msgspec

from nextclick.events.contract import Event

_VALUES_A_CLICK = 20
_CHARACTERS_A_WORD = 10
_BYTES_A_CLICK = 4_000
_encode = msgspec.json.Encoder().encode


def event_cost(event: Event) -> int:
    """In clicks. A page view, a search or a small cart costs one, and the largest event about eighty.

    >>> event_cost(Event("v", "view", item_id="a")), event_cost(Event("v", "purchase", item_ids=("a",) * 100))
    (1, 6)
    """
    listed = max(len(event.item_ids or ()), len(event.lines or ()))
    listed += sum(map(len, (event.facets or {}).values())) + len(event.traits or ())
    listed += len(event.query or "") // _CHARACTERS_A_WORD
    return 1 + listed // _VALUES_A_CLICK + len(_encode(event)) // _BYTES_A_CLICK
