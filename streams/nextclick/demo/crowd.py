"""Simulated visitors who see lists and click on them: first a week of history, then live."""

import asyncio
import heapq
import itertools
import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from random import Random

from nextclick.engine.engine import Engine
from nextclick.events.contract import Event, Recommendation, ShownList
from nextclick.hosts.backend import Backend, Unavailable
from nextclick.simulator import SimulatedVisit, TravelSite

HISTORY = timedelta(days=7)
APP = "app"  # a scenario of simulated visitors alone, so that its experiment leaves the shop's lists alone

_LIVE_SINCE = timedelta(minutes=35)  # the console's live charts are full from the start
_LIVE_PAUSE_SECONDS = 18  # between arrivals
_BATCH = timedelta(minutes=20)  # events this far out of order close no session early
_SEEN_SHARE = 0.8
_SCENARIOS = {
    "enter": "home",
    "search": "search",
    "view": "item",
    "price_check": "item",
    "add_to_cart": "cart",
}


class Crowd:
    def __init__(self, site: TravelSite, visitors: int, now: datetime) -> None:
        self._site, self._random = site, Random(0)
        self._numbers = itertools.count()
        self._waiting: list[tuple[datetime, int, Event, SimulatedVisit]] = []
        self._next_arrival = now - _LIVE_SINCE
        hours = [now - HISTORY + timedelta(hours=hour) for hour in range(HISTORY.days * 24 - 1)]
        busy = [(1.2 + math.cos((at.hour - 17) * math.pi / 12)) * (1 + at.weekday() / 15) for at in hours]
        for hour in self._random.choices(hours, busy, k=visitors):
            self._arrive(hour + timedelta(seconds=self._random.randrange(3600)))

    def history(self, engine: Engine, until: datetime) -> list[Event]:
        """Visitors need each list before their next step, which a server would give too slowly.

        Any engine with the catalog and rules of `engine` makes the same lists from these events.
        """
        events: list[Event] = []
        impressions: list[Event] = []
        while due := self._due(until):
            batch = impressions + [event for event, _ in due]
            lists = engine.process(batch).lists
            seen = (self._show(*each, shown) for each, shown in zip(due, lists, strict=True))
            events += batch
            impressions = [impression for impression in seen if impression]
        return events + impressions

    async def live(self, backend: Backend) -> None:
        async def act(event: Event, visit: SimulatedVisit) -> None:
            with suppress(Unavailable):  # they leave
                answer = await backend.submit([event], answer=True)
                if impression := self._show(event, visit, answer):
                    await backend.submit([impression])

        while True:
            now = datetime.now(UTC)
            self._next_arrival = max(self._next_arrival, now - _LIVE_SINCE)  # the machine may have slept
            await asyncio.gather(*itertools.starmap(act, self._due(now)))
            await asyncio.sleep(0.5)

    def _due(self, until: datetime) -> list[tuple[Event, SimulatedVisit]]:
        """The next event of each of some visits."""
        while self._next_arrival <= until:
            self._arrive(self._next_arrival)
            self._next_arrival += timedelta(seconds=self._random.uniform(0, 2 * _LIVE_PAUSE_SECONDS))
        due, limit = [], min(until, self._waiting[0][0] + _BATCH) if self._waiting else until
        while self._waiting and self._waiting[0][0] <= limit:
            due.append(heapq.heappop(self._waiting)[2:])
        return due

    def _arrive(self, at: datetime) -> None:
        visitor = self._site.visitor(next(self._numbers), weekend=at.weekday() >= 5)
        self._schedule_next(self._site.visit(visitor, at))

    def _show(
        self, event: Event, visit: SimulatedVisit, answer: ShownList | Recommendation | None
    ) -> Event | None:
        """Gives the impression, if they saw the list."""
        impression = None
        if answer and event.scenario and self._random.random() < _SEEN_SHARE:
            listed = answer.item_ids if isinstance(answer, ShownList) else [i.item_id for i in answer.items]
            visit.offer(answer.recommendation_id, listed)
            impression = Event(
                event.visitor_id, "impression", event.timestamp, recommendation_id=answer.recommendation_id
            )
        else:
            visit.offer("", ())
        self._schedule_next(visit)
        return impression

    def _schedule_next(self, visit: SimulatedVisit) -> None:
        if (event := next(visit, None)) and event.timestamp:
            if event.type in _SCENARIOS:
                event.scenario = APP if visit.visitor.traits["device"] == "mobile" else _SCENARIOS[event.type]
            heapq.heappush(self._waiting, (event.timestamp, next(self._numbers), event, visit))
