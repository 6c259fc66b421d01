"""Matches the lists that come back through Redis to the events that wait for them."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence

from nextclick.events.contract import Event, Recommendation


class Answers:
    """Event ids need not be unique, but a visitor's lists come in order. An exact repeat gets none."""

    def __init__(self, events: Sequence[Event], wanted: Sequence[int]) -> None:
        self._wanted, self._made = wanted, dict[int, Recommendation]()
        self._places: dict[tuple[str, str | None], deque[int]] = defaultdict(deque)
        self._first_of: dict[int, int] = {}
        names = {(events[place].visitor_id, events[place].event_id) for place in wanted}
        for place, event in enumerate(events):
            if (name := (event.visitor_id, event.event_id)) in names and event.type != "impression":
                first = next((each for each in self._places[name] if events[each] == event), place)
                self._first_of[place] = first
                if first == place:
                    self._places[name].append(place)
        self.last_places: dict[str, int] = {}  # by visitor
        for place in sorted(self._first_of[place] for place in wanted):
            self.last_places[events[place].visitor_id] = place

    async def collect(self, visitor_id: str, lists: AsyncIterator[Recommendation]) -> None:
        while self.last_places[visitor_id] not in self._made:
            made = await anext(lists)
            if places := self._places.get((visitor_id, made.event_id)):
                self._made[places.popleft()] = made

    def lists(self) -> list[Recommendation | None]:
        return [self._made.get(self._first_of[place]) for place in self._wanted]
