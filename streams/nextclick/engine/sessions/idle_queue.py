"""A partition's open sessions, the longest idle first."""

import math
from collections.abc import Mapping
from heapq import heapify, heappop, heappush

from nextclick.engine.sessions.followed_session import AnySession

_BUCKET_SECONDS = 64


class IdleQueue:
    """Only the next minute's sessions are kept in order. The others wait by minute, for eight bytes each.

    An entry is left alone when its session goes on or goes away, and is put right when its turn comes.
    """

    def __init__(self, partition: int, by_visitor: Mapping[str, AnySession]) -> None:
        self.count = 0  # of sessions, which the tracker keeps
        self.earliest = math.inf  # no session was last active before it
        self._partition, self._by_visitor = partition, by_visitor
        self._ordered: list[tuple[float, str, str]] = []  # a heap of those before `_ordered_until`
        self._ordered_until = -math.inf
        self._buckets: dict[float, list[str]] = {}
        self._starts: list[float] = []  # a heap of the buckets' keys

    def add(self, current: AnySession) -> None:
        active_at = current.active_at
        if active_at < self.earliest:
            self.earliest = active_at
        if active_at < self._ordered_until:
            heappush(self._ordered, (active_at, current.session_id, current.visitor_id))
        elif (bucket := self._buckets.get(start := active_at - active_at % _BUCKET_SECONDS)) is not None:
            bucket.append(current.visitor_id)
        else:
            self._buckets[start] = [current.visitor_id]
            heappush(self._starts, start)

    def next_idle(self, before: float) -> AnySession | None:
        """The longest idle, if it was last active before then. The caller must close it."""
        ordered = self._ordered
        while self.earliest < before:
            current = None
            if not ordered:
                self._order_next_bucket()
            else:
                active_at, session_id, visitor_id = heappop(ordered)
                current = self._by_visitor.get(visitor_id)
            self.earliest = ordered[0][0] if ordered else self._starts[0] if self._starts else math.inf
            if (
                current is not None
                and current.session_id == session_id
                and current.partition == self._partition
            ):
                if current.active_at <= active_at:
                    return current
                self.add(current)
        return None

    def _order_next_bucket(self) -> None:
        start = heappop(self._starts)
        self._ordered_until = until = start + _BUCKET_SECONDS
        for current in map(self._by_visitor.get, self._buckets.pop(start)):
            if current is not None and current.partition == self._partition:
                if current.active_at < until:
                    self._ordered.append((current.active_at, current.session_id, current.visitor_id))
                else:
                    self.add(current)
        heapify(self._ordered)
