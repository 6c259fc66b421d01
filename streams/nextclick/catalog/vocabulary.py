"""Small numbers for ids and keywords, since the models know nothing else."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from nextclick_models.base.compiled import Array

K = TypeVar("K", bound=Hashable)


class Vocabulary(Generic[K]):
    """Numbers run from 1 to below `end`; 0 means unknown. Those of dropped keys are used again."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self._comfortable = capacity, int(capacity * 0.95)
        self.numbers: dict[K, int] = {}
        self.keys: Array = np.full(1024, None, object)
        self.labels: Array = np.full(1024, "", object)  # what a reason calls each
        self.end = 1
        self.free: list[int] = []

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def crowded(self) -> bool:
        return len(self.numbers) > self._comfortable

    def add(self, key: K, label: str) -> int:
        """The number of a new key, or 0 if there is no room."""
        if self.free:
            number = self.free.pop()
        elif self.end < self.capacity:
            number = self.end
            self.end += 1
            if number == len(self.keys):
                self.keys, self.labels = (np.resize(old, number * 5 // 4) for old in (self.keys, self.labels))
        else:
            return 0
        self.numbers[key], self.keys[number], self.labels[number] = number, key, label
        return number

    def drop_idle(self, last_used: Array, idle_before: float) -> Array:
        """Drops idle keys and, when crowded, the least recently used. Returns which numbers were dropped."""
        alive = np.flatnonzero(np.not_equal(self.keys[: self.end], None))  # type: ignore[call-overload]
        oldest_first = alive[np.argsort(last_used[alive], kind="stable")]
        count = int(np.count_nonzero(last_used[alive] < idle_before))
        if self.crowded:
            droppable = int(np.count_nonzero(last_used[alive] < np.inf))
            count = max(count, min(self.capacity // 10, droppable))
        dropped = np.zeros(self.end, np.bool_)
        dropped[oldest_first[:count]] = True
        for number in np.flatnonzero(dropped).tolist():
            del self.numbers[self.keys[number]]
            self.keys[number], self.labels[number] = None, ""
            self.free.append(number)
        return dropped

    def load(self, keys: Iterable[K | None], labels: Iterable[str], free: list[int]) -> None:
        self.keys, self.labels, self.free = np.fromiter(keys, object), np.fromiter(labels, object), free
        self.end = len(self.keys)
        self.numbers = {key: number for number, key in enumerate(self.keys) if key is not None}
        self.keys, self.labels = (np.resize(old, self.end + 1024) for old in (self.keys, self.labels))
