"""One visit: arrive, search, look at hotels, search again, and now and then book."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from random import Random
from typing import Any
from urllib.parse import quote_plus

from nextclick.events.contract import Event, EventType
from nextclick.simulator.hotels import ADDRESS, Filters, Hotel, Hotels
from nextclick.simulator.visitors import Visitor

_SEARCH_ENGINES = ("https://www.bing.com/search?q=", "https://duckduckgo.com/?q=")
_REFERRERS = (
    None,
    None,
    None,
    "https://www.google.com/",
    "https://www.google.com/",
    "https://www.instagram.com/",
    "https://newsletter.example/spring",
    "https://blog.example/where-to-go",
)
_NOT_SOLD = ("cruise", "camping", "car hire", "flights", "maldives", "gift card")
_BOOKING_STEPS: tuple[tuple[EventType, float], ...] = (
    ("booking", 0.75),
    ("checkout", 0.75),
    ("purchase", 0.8),
)
_LONGEST_PAUSE_S = 1200


class SimulatedVisit:
    """Iterating gives the visit's events, each decided only when it is asked for.

    Call `offer` between two events to show the visitor a list. They click on it when it holds a hotel that
    they like better than those they notice among their search results.
    """

    def __init__(
        self,
        hotels: Hotels,
        visitor: Visitor,
        start: datetime,
        random: Random,
        remembered: Sequence[str] = (),
    ) -> None:
        self.visitor = visitor
        self.bought = False
        self._hotels, self._random, self._now = hotels, random, start
        self._id = f"{random.getrandbits(48):012x}"
        self._count = 0
        self._seen: set[str] = set()
        self._shortlist = [hotels.by_id[item_id] for item_id in remembered]
        self._offered: list[Hotel] = []
        self._offer_id: str | None = None
        self._followed = False
        self._events = self._play()

    def __iter__(self) -> Iterator[Event]:
        return self._events

    def __next__(self) -> Event:
        return next(self._events)

    @property
    def shortlist(self) -> list[str]:
        """The hotels whose price they checked, which a later visit remembers."""
        return [hotel.item_id for hotel in self._shortlist]

    def offer(self, recommendation_id: str, item_ids: Sequence[str]) -> None:
        self._offer_id = recommendation_id
        self._offered = [self._hotels.by_id[item_id] for item_id in item_ids if item_id in self._hotels.by_id]

    def _play(self) -> Iterator[Event]:
        chance, keenness = self._random.random, self.visitor.keenness
        yield from self._arrive()
        if chance() < 0.25 * (1 - keenness):
            return
        while True:
            search, results = self._search()
            yield search
            while chance() < 0.68 and (hotel := self._choose(results)):
                yield from self._look_at(hotel)
            if self._shortlist and chance() < 0.3:
                favourite = max(self._shortlist, key=self.visitor.liking)
                yield self._view(favourite)
                if chance() < keenness:
                    yield from self._book(favourite)
            if self.bought or chance() > 0.5 + 0.35 * keenness:
                return

    def _arrive(self) -> Iterator[Event]:
        random, visitor = self._random, self.visitor
        referrer, landing = random.choice(_REFERRERS), None
        if self._shortlist and random.random() < 0.5:
            referrer, landing = None, random.choice(self._shortlist)
        elif random.random() < 0.25:
            query, filters = self._free_text()
            referrer = random.choice(_SEARCH_ENGINES) + quote_plus(query)
            landing = self._choose(self._hotels.search(filters)) if random.random() < 0.5 else None
        elif referrer and random.random() < 0.15:
            landing = random.choice(self._hotels.all)
        yield self._event("enter", 1, url=f"{ADDRESS}/", referrer=referrer, traits=visitor.traits)
        if landing:
            yield from self._look_at(landing)

    def _search(self) -> tuple[Event, list[Hotel]]:
        if self._random.random() < 0.25:
            query, filters = self._free_text()
            results = self._hotels.search(filters)
            return self._event("search", 20, query=query, result_count=len(results)), results
        filters = self._facets()
        results = self._hotels.search(filters)
        facets = {parameter: (value,) for parameter, value in filters}
        return self._event("search", 20, facets=facets, result_count=len(results)), results

    def _facets(self) -> Filters:
        visitor, chance = self.visitor, self._random.random
        wishes = (
            ("destination", self._random.choice(visitor.destinations), 0.75),
            ("price", str(visitor.budget), 0.2),
            ("stars", str(visitor.stars), 0.1),
            ("kind", visitor.kind, 0.12),
            ("board", visitor.board, 0.1),
            ("amenity", visitor.amenity, 0.12),
        )
        return tuple(
            [(name, value) for name, value, use in wishes if name == visitor.steady or chance() < use]
        )

    def _free_text(self) -> tuple[str, Filters]:
        """A query, and what the site's search makes of it."""
        visitor, form = self.visitor, self._random.random()
        place = self._random.choice(visitor.destinations)
        there = ("destination", place)
        if form < 0.3:
            return place.lower(), (there,)
        if form < 0.55:
            return f"{visitor.kind} in {place}", (there, ("kind", visitor.kind))
        if form < 0.75:
            return f"{place.lower()} {visitor.amenity}", (there, ("amenity", visitor.amenity))
        if form < 0.9:
            return f"{visitor.setting} {visitor.board}", (
                ("setting", visitor.setting),
                ("board", visitor.board),
            )
        query = (place[:2] + place[3:]).lower() if form < 0.95 else self._random.choice(_NOT_SOLD)
        return query, (("destination", query),)

    def _choose(self, results: list[Hotel]) -> Hotel | None:
        """The best, by liking and whim, of the few hotels that they notice, mostly near the top."""
        chance, liking = self._random.random, self.visitor.liking
        noticed = [results[int(len(results) * chance() ** 2)] for _ in range(3)] if results else []
        if self._offered and chance() < 0.35:
            noticed += self._offered[:3]
        best, best_appeal = None, -2.0
        for hotel in noticed:
            appeal = liking(hotel) + 2.5 * chance() - (2.5 if hotel.item_id in self._seen else 0)
            if appeal > best_appeal:
                best, best_appeal = hotel, appeal
        # A click is the list's doing unless the same hotel caught their eye among the results.
        self._followed = best is not None and best not in noticed[: 3 if results else 0]
        return best

    def _look_at(self, hotel: Hotel) -> Iterator[Event]:
        yield self._view(hotel)
        chance = self._random.random
        interest = 1 / (1 + math.exp(-self.visitor.liking(hotel)))
        if hotel.available and chance() < 0.55 * interest:
            self._shortlist.append(hotel)
            yield self._event("price_check", 25, item_id=hotel.item_id)
        elif interest < 0.2 and chance() < 0.05:
            yield self._event("dismiss", 8, item_id=hotel.item_id)

    def _view(self, hotel: Hotel) -> Event:
        self._seen.add(hotel.item_id)
        event = self._event("view", 35, item_id=hotel.item_id, url=hotel.url)
        if self._followed:
            event.recommendation_id, self._followed = self._offer_id, False
        return event

    def _book(self, hotel: Hotel) -> Iterator[Event]:
        total = hotel.price * self._random.choice((2, 3, 4) if hotel.setting == "city" else (4, 7, 7, 10))
        yield self._event("add_to_cart", 40, item_id=hotel.item_id)
        for step, carries_on in _BOOKING_STEPS:
            if self._random.random() > carries_on:
                return
            self.bought = step == "purchase"
            yield self._event(step, 70, item_id=hotel.item_id, value=total if self.bought else None)

    def _event(self, type: EventType, mean_pause_s: float, **fields: Any) -> Event:
        """The next event, dated now. The visitor then stays on its page for a while."""
        self._count += 1
        event = Event(
            self.visitor.visitor_id, type, self._now, event_id=f"{self._id}-{self._count}", **fields
        )
        pause = min(_LONGEST_PAUSE_S, 2 - mean_pause_s * math.log(1 - self._random.random()))
        self._now += timedelta(0, int(pause))
        return event
