"""The order in which a batch of live events is quickest to answer."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from nextclick.events.contract import Event

_AT_ONCE_SECONDS = 5
_page_of = attrgetter("page_id")


def in_rounds(events: Sequence[Event], arrivals: Sequence[float]) -> list[int] | None:
    """The events' places in that order, or None if no event names a page.

    A page's list waits for the one before, which ends the engine's batch. So the first lists of all visitors
    go first, then the second ones. Each visitor keeps their own order, and events far apart in time do too.
    """
    if not any(map(_page_of, events)):
        return None
    rounds, lists, window, opened = [], Counter[str](), 0, (0.0, 0.0)
    for event, arrival in zip(events, arrivals, strict=True):
        time = event.timestamp.timestamp() if event.timestamp else arrival
        if max(abs(time - opened[0]), abs(arrival - opened[1])) > _AT_ONCE_SECONDS:
            window, opened = window + 1, (time, arrival)
            lists.clear()
        rounds.append((window, lists[event.visitor_id]))
        lists[event.visitor_id] += bool(event.page_id)
    return sorted(range(len(events)), key=rounds.__getitem__)
