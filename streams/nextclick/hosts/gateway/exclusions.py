"""What visitors have just bought or dismissed, which Redis lacks while the workers are down."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from nextclick.events.contract import EXCLUDING, Event, visitor_hash
from nextclick.events.counting import items_of

KEPT_SECONDS = 1800  # a visit's pause; later, only the engine knows whether a bought item may come back
_MOST_VISITORS, _MOST_ITEMS = 20_000, 20


class RecentExclusions:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._by_hash: OrderedDict[str, tuple[float, list[str]]] = OrderedDict()  # the oldest first

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.type in EXCLUDING and event.consent:
                _, earlier = self._by_hash.pop(visitor := visitor_hash(event.visitor_id), (0, []))
                self._by_hash[visitor] = self._clock(), [*earlier, *items_of(event)][-_MOST_ITEMS:]
                if len(self._by_hash) > _MOST_VISITORS:
                    self._by_hash.popitem(last=False)

    def of(self, visitor_id: str) -> Sequence[str]:
        return self._by_hash.get(visitor_hash(visitor_id), (0, ()))[1]

    def erase(self, visitor: str) -> None:
        self._by_hash.pop(visitor, None)

    def expire(self) -> None:
        oldest = self._clock() - KEPT_SECONDS
        while self._by_hash and next(iter(self._by_hash.values()))[0] < oldest:
            self._by_hash.popitem(last=False)
