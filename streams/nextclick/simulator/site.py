"""The simulated site and its traffic."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from random import Random

from nextclick.events.contract import CatalogRow, Event
from nextclick.simulator.hotels import Hotels
from nextclick.simulator.visit import SimulatedVisit
from nextclick.simulator.visitors import Visitor, invent_visitor

START = datetime(2025, 3, 3, tzinfo=UTC)  # a Monday

# Arrivals by hour of the day: lunch breaks and evenings in the week, a late and broad peak at weekends.
_ARRIVALS_BY_HOUR = {
    False: (2, 1, 1, 1, 1, 1, 2, 4, 6, 7, 7, 8, 11, 10, 7, 7, 7, 8, 10, 13, 15, 14, 9, 5),
    True: (4, 2, 1, 1, 1, 1, 1, 2, 5, 9, 13, 15, 14, 13, 13, 14, 14, 14, 14, 15, 16, 14, 10, 6),
}
_RETURN_AFTER_DAYS = (1, 1, 2, 2, 3, 5, 7)

_Arrival = tuple[datetime, Visitor, Sequence[str]]


class TravelSite:
    """A hotel-booking site. The same seed gives the same catalog and traffic.

    >>> site = TravelSite(seed=1)
    >>> next(site.events(visitors=10)).type
    'enter'
    """

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self._hotels = Hotels(Random(f"hotels {seed}"))

    def catalog(self) -> list[CatalogRow]:
        return [hotel.row() for hotel in self._hotels.all]

    def search(self, **filters: str) -> list[str]:
        """The ids that the site's own search finds, in its order. `price` is a ceiling, `stars` a floor."""
        hotels = self._hotels.search(())
        return [hotel.item_id for hotel in hotels if all(hotel.matches(*pair) for pair in filters.items())]

    def visitor(self, number: int, weekend: bool = False) -> Visitor:
        """One of endlessly many visitors, for driving visits one at a time."""
        return invent_visitor(Random(f"visitor {self._seed} {number}"), weekend)

    def liking(self, visitor: Visitor, item_id: str) -> float:
        """The log-odds that the item holds the visitor's interest."""
        return visitor.liking(self._hotels.by_id[item_id])

    def visit(self, visitor: Visitor, start: datetime, remembered: Sequence[str] = ()) -> SimulatedVisit:
        """A visit to play event by event. `remembered` is the `shortlist` of the visitor's last one."""
        random = Random(f"visit {visitor.visitor_id} {start.isoformat()}")
        return SimulatedVisit(self._hotels, visitor, start, random, remembered)

    def events(self, visitors: int, start: datetime = START, days: int = 14) -> Iterator[Event]:
        """All that so many visitors do, in time order, arriving over `days` days. They see no lists."""
        random = Random(f"traffic {self._seed} {start.isoformat()}")
        returns: dict[int, list[_Arrival]] = defaultdict(list)
        pending: list[tuple[datetime | None, int, Event]] = []
        order = itertools.count()
        for day, newcomers in enumerate(_newcomers_by_day(random, visitors, start, days)):
            arrivals = returns.pop(day, [])
            for at in _arrival_times(random, start + timedelta(day), newcomers):
                arrivals.append((at, invent_visitor(random, _is_weekend(at)), ()))
            for at, visitor, remembered in sorted(arrivals, key=lambda arrival: arrival[0]):
                while pending and (due := pending[0][0]) and due <= at:
                    yield heapq.heappop(pending)[2]
                visit = SimulatedVisit(self._hotels, visitor, at, random, remembered)
                for event in visit:
                    heapq.heappush(pending, (event.timestamp, next(order), event))
                if not visit.bought and random.random() < (0.45 if visit.shortlist else 0.15):
                    later = random.choice(_RETURN_AFTER_DAYS)
                    again = at + timedelta(later, random.randrange(3600))
                    returns[(again - start).days].append((again, visitor, visit.shortlist[-3:]))
        yield from (event for _, _, event in sorted(pending))


def _is_weekend(at: datetime) -> bool:
    return at.weekday() >= 5


def _newcomers_by_day(random: Random, visitors: int, start: datetime, days: int) -> list[int]:
    weights = [
        sum(_ARRIVALS_BY_HOUR[_is_weekend(start + timedelta(day))]) * random.uniform(0.9, 1.1)
        for day in range(days)
    ]
    totals = list(itertools.accumulate(weights, initial=0.0))
    return [b - a for a, b in itertools.pairwise(round(visitors * total / totals[-1]) for total in totals)]


def _arrival_times(random: Random, start: datetime, count: int) -> list[datetime]:
    """So many moments in the 24 hours from `start`."""
    hours = [start + timedelta(hours=hour) for hour in range(24)]
    weights = [_ARRIVALS_BY_HOUR[_is_weekend(hour)][hour.hour] for hour in hours]
    return [hour + timedelta(0, random.randrange(3600)) for hour in random.choices(hours, weights, k=count)]
