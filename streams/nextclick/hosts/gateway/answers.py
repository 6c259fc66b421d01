"""Matches the lists that come back through Redis to the events that wait for them."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from secrets import token_hex

from redis import RedisError

from nextclick.events.contract import Event, Recommendation
from nextclick.stores.redis_reader import RedisReader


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
        # A visitor's last list comes after all that will come.
        self.awaited = {events[at].visitor_id: at for at in sorted(self._first_of[place] for place in wanted)}
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def add(self, made: Recommendation) -> None:
        if places := self._places.get((made.visitor_id, made.event_id)):
            self._made[place := places.popleft()] = made
            if self.awaited.get(made.visitor_id) == place:
                del self.awaited[made.visitor_id]
            if not self.awaited:
                self.end()

    def end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    def lists(self) -> list[Recommendation | None]:
        return [self._made.get(self._first_of[place]) for place in self._wanted]


class Replies:
    """A gateway's one subscription, for the lists of all its requests. Its clicks carry its `name`."""

    def __init__(self, redis: RedisReader) -> None:
        self.name = token_hex(8)
        self._redis = redis
        self._waiting: dict[str, list[Answers]] = {}  # by visitor
        self._task: asyncio.Task[None] | None = None
        self._tried, self._is_subscribed = asyncio.Event(), False

    async def subscribe(self, seconds: float) -> bool:
        """Whether lists will come. While Redis is down, requests share each attempt to reach it."""
        if not self._is_subscribed:
            if self._task is None or self._task.done():
                self._tried.clear()
                self._task = asyncio.create_task(self._listen())
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._tried.wait()
        return self._is_subscribed

    async def collect(self, answers: Answers, seconds: float) -> None:
        """Call it right after publishing the events."""
        visitors, timer = list(answers.awaited), asyncio.get_running_loop().call_later(seconds, answers.end)
        for visitor in visitors:
            self._waiting.setdefault(visitor, []).append(answers)
        try:
            await answers.ended
        finally:
            timer.cancel()
            for visitor in visitors:
                self._waiting[visitor].remove(answers)
                if not self._waiting[visitor]:
                    del self._waiting[visitor]

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _listen(self) -> None:
        try:
            with suppress(RedisError):
                async with self._redis.replies(self.name) as lists:
                    self._is_subscribed = True
                    self._tried.set()
                    async for made in lists:
                        for answers in self._waiting.get(made.visitor_id, ()):
                            answers.add(made)
        finally:
            self._is_subscribed = False
            self._tried.set()
            for waiting in self._waiting.values():
                for answers in waiting:
                    answers.end()
