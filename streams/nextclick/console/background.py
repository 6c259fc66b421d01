"""Long work on the event loop that serves clicks. It runs in short slices, and pages wait only briefly."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

SLICE_SECONDS = 0.001
WAIT_SECONDS = 0.15

_threads_of_pages = 0


async def in_page_thread(work: Callable[[], T]) -> T:
    """For work that a page waits for."""
    global _threads_of_pages
    _threads_of_pages += 1
    try:
        return await asyncio.to_thread(work)
    finally:
        _threads_of_pages -= 1


async def time_sliced(items: Iterable[T]) -> AsyncIterator[T]:
    """Lets other requests run after every millisecond that the caller spends."""
    due = time.perf_counter() + SLICE_SECONDS
    for item in items:
        yield item
        if time.perf_counter() > due:
            # A thread that reads SQL lets go of the interpreter at each row, and would wait a slice for each.
            await asyncio.sleep(SLICE_SECONDS * 4 if _threads_of_pages else 0)
            due = time.perf_counter() + SLICE_SECONDS


class SingleFlight:
    """Runs one at a time, however many pages want it."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work
        self._task: asyncio.Future[None] | None = None
        self._failure: Exception | None = None
        self._due = 0.0

    async def run(self, to_the_end: bool = False) -> bool:
        """Whether it ended within `WAIT_SECONDS` of its start. Raises the last ended run's error."""
        if self._task is None or self._task.done():
            self._task, self._due = asyncio.ensure_future(self._attempt()), time.monotonic() + WAIT_SECONDS
        left = max(self._due - time.monotonic(), 0)
        done, _ = await asyncio.wait([self._task], timeout=None if to_the_end else left)
        if self._failure:
            raise self._failure
        return bool(done)

    async def _attempt(self) -> None:
        try:
            await self._work()
            self._failure = None
        except Exception as error:
            self._failure = error
