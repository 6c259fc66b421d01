"""What a list knows of its page: the item in view, and what the page's other lists hold."""

from collections import OrderedDict
from typing import NamedTuple

from nextclick.engine.sessions.open_session import OpenSession
from nextclick.events.contract import Event
from nextclick.events.limits import BATCH_EVENTS
from nextclick.rules.resolver import NAMES_ITS_PAGE

# These may name another item than that of the page on which they happen. A price check is more
# often made in a list of results, after which the visitor may well go back to the item that they opened last.
ON_A_PAGE = frozenset({"dismiss", "add_to_cart", "remove_from_cart"})
MOST_ON_A_PAGE = 1000  # items; further lists are empty

_CALL_SECONDS = 5
_MOST_CALLS = 1000


class PageSoFar(NamedTuple):
    own_items: list[str]  # the first is in view
    listed: list[str]


class PageMemory:
    """A visitor's pages are read from their session, so they cost no memory and move with it.

    An event without consent has a session to itself. Those of a page are held for one call.
    """

    def __init__(self) -> None:
        self.waiting: set[tuple[str, str]] = set()  # visitors and pages with a list that is not yet made
        self._calls: OrderedDict[tuple[str, str], tuple[float, list[OpenSession]]] = OrderedDict()

    def is_waiting(self, event: Event) -> bool:
        return (event.visitor_id, event.page_id) in self.waiting

    def add(self, current: OpenSession, event: Event, time: float) -> PageSoFar:
        """The event has taken its steps, and is not yet in the log. Its page must not be waiting."""
        own_items = _named(event.type, event.item_id)
        listed: list[str] = []
        if event.page_id:
            self.waiting.add(key := (event.visitor_id, event.page_id))
            for session in [current] if current.key else self._call(key, time, current):
                for kind, item_id, item_ids in session.on_page(event.page_id):
                    own_items += _named(kind, item_id)
                    listed += item_ids
        if not own_items and event.type in ON_A_PAGE and current.page_item:
            own_items = [current.page_item]
        return PageSoFar(own_items, listed)

    def _call(self, key: tuple[str, str], time: float, current: OpenSession) -> list[OpenSession]:
        """The sessions of the page's events, now with this one."""
        calls = self._calls
        while calls and (
            len(calls) > _MOST_CALLS or abs(time - next(iter(calls.values()))[0]) > _CALL_SECONDS
        ):
            calls.popitem(last=False)
        if key not in calls or len(calls[key][1]) >= BATCH_EVENTS:
            calls[key] = time, []
        calls[key][1].append(current)
        return calls[key][1]


def _named(kind: str, item_id: str | None) -> list[str]:
    return [item_id] if item_id and kind in NAMES_ITS_PAGE else []
