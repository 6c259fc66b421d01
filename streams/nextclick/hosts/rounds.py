"""The order in which a batch of live events is quickest to answer."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from nextclick.events.contract import Event

_AT_ONCE_SECONDS = 5
_page_of = attrgetter("page_id")


def in_rounds(events: Sequence[Event], arrivals: Sequence[float]) -> list[int] | None:
    """The events' places in that order, or None if they are best left as they are.

    A page's list waits for the one before, which ends the engine's batch. So the first lists of all visitors
    go first, then the second ones. Each visitor keeps their own order, and events far apart in time do too.
    """
    if not any(map(_page_of, events)):
        return None
    times = [*arrivals, *(event.timestamp.timestamp() for event in events if event.timestamp)]
    if max(times) - min(times) > _AT_ONCE_SECONDS:
        return None
    rounds, lists = [], Counter[str]()
    for event in events:
        rounds.append(lists[event.visitor_id])
        lists[event.visitor_id] += bool(event.page_id)
    return sorted(range(len(events)), key=rounds.__getitem__)
