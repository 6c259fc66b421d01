"""What a list knows of its page: the item in view, and what the page's other lists hold."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from nextclick.engine.sessions.tracker import OpenSession
from nextclick.events.contract import Event, Session, ShownList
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

    An event without consent has a session to itself. Only its page's item ids are held, for one call.
    """

    def __init__(self) -> None:
        self.waiting: set[tuple[str, str]] = set()  # visitors and pages with a list that is not yet made
        self._calls: OrderedDict[tuple[str, str], tuple[float, list[str], list[list[ShownList]]]] = (
            OrderedDict()
        )

    def is_waiting(self, event: Event) -> bool:
        return (event.visitor_id, event.page_id) in self.waiting

    def add(self, current: OpenSession, event: Event, time: float) -> PageSoFar:
        """The event is the last of its session. Its page must not be waiting."""
        if not event.page_id:
            return PageSoFar(_own_item(current.session, event), [])
        key = event.visitor_id, event.page_id
        self.waiting.add(key)
        if current.key:
            events = [each for each in current.session.events if each.page_id == event.page_id]
            own_items, earlier = list(_named(events)), {each.event_id for each in events[:-1]}
            lists = [shown for shown in current.session.lists if shown.event_id in earlier] if earlier else []
        else:
            own_items, outputs = self._call(key, time)
            own_items += _named([event])
            lists = [shown for output in outputs for shown in output]
            outputs.append(current.session.lists)
        own_items = [*_named([event]), *own_items] or _own_item(current.session, event)
        return PageSoFar(own_items, [item_id for shown in lists for item_id in shown.item_ids])

    def _call(self, key: tuple[str, str], time: float) -> tuple[list[str], list[list[ShownList]]]:
        """The page's own items, and where each of its lists is put when made."""
        calls = self._calls
        while calls and (
            len(calls) > _MOST_CALLS or abs(time - next(iter(calls.values()))[0]) > _CALL_SECONDS
        ):
            calls.popitem(last=False)
        if key not in calls or len(calls[key][2]) >= BATCH_EVENTS:
            calls[key] = time, [], []
        return calls[key][1:]


def _named(events: list[Event]) -> Iterator[str]:
    return (event.item_id for event in events if event.item_id and event.type in NAMES_ITS_PAGE)


def _own_item(session: Session, event: Event) -> list[str]:
    """With no page_id to go by, an action belongs to the page that was opened last."""
    for each in reversed(session.events) if event.type in ON_A_PAGE else (event,):
        if each.type in NAMES_ITS_PAGE and each.item_id:
            return [each.item_id]
        if each.type in ("enter", "search"):
            break
    return []
