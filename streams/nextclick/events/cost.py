"""What an event costs to handle, for limits on rate."""

from nextclick.events.contract import Event

_VALUES_A_CLICK = 20
_CHARACTERS_A_CLICK = 200


def event_cost(event: Event) -> int:
    """In clicks. A page view, a search or a small cart costs one, and the largest event about seventy.

    >>> event_cost(Event("v", "view", item_id="a")), event_cost(Event("v", "purchase", item_ids=("a",) * 100))
    (1, 6)
    """
    listed = max(len(event.item_ids or ()), len(event.lines or ()))
    listed += sum(map(len, (event.facets or {}).values())) + len(event.traits or ())
    return 1 + listed // _VALUES_A_CLICK + len(event.query or "") // _CHARACTERS_A_CLICK
