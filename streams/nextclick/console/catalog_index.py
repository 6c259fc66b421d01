"""Finds items by title, and knows the catalog's attributes, for the editor's suggestions."""

import math
import time
from collections import Counter, defaultdict
from itertools import islice

from nextclick.console.background import SingleFlight, time_sliced
from nextclick.console.rule_forms import spelled
from nextclick.hosts.backend import Backend

_MOST_VALUES = 200  # of one attribute
_MOST_ATTRIBUTES = 200
_LONGEST_VALUE = 60
_SEARCHED_AT_ONCE = 5000
_PAUSE_PER_SECOND_OF_WORK = 20


class CatalogIndex:
    """Made when a page first asks, and again after the catalog changes: a large one less often."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._builder = SingleFlight(self._build)
        self._version, self._rebuild_after = -1, -math.inf
        self._texts: list[tuple[str, str]] = []
        self.values: dict[str, list[str]] = {}  # of each attribute, the commonest first
        self.attributes: list[str] = []

    async def refresh(self) -> bool:
        """Whether there is an index."""
        if self._version != self._backend.version and time.monotonic() >= self._rebuild_after:
            await self._builder.run()
        return self._version >= 0

    async def search(self, query: str, most: int) -> list[str]:
        """The items whose id and title hold every word. An item with that very id comes first."""
        found = [query] if query in self._backend.catalog else []
        words, texts = sorted(query.casefold().split(), key=len)[-8:], self._texts
        async for start in time_sliced(range(0, len(texts), _SEARCHED_AT_ONCE)):
            matches = texts[start : start + _SEARCHED_AT_ONCE]
            for word in reversed(words):
                matches = [each for each in matches if word in each[1]]
            found += islice((item_id for item_id, _ in matches if item_id != query), most - len(found))
            if len(found) >= most:
                break
        return found

    async def _build(self) -> None:
        began, version, catalog = time.monotonic(), self._backend.version, self._backend.catalog
        texts: list[tuple[str, str]] = []
        values: defaultdict[str, Counter[str]] = defaultdict(Counter)
        async for item_id in time_sliced(list(catalog)):
            if (row := catalog.get(item_id)) is None:
                continue
            texts.append((item_id, f"{item_id} {row.title or ''}".casefold()))
            for name, value in row.attributes.items():
                counts = values[name]
                if len(counts) < _MOST_VALUES:
                    counts.update(map(spelled, value if isinstance(value, tuple) else (value,)))
        self._texts, self._version, self.attributes = texts, version, list(values)
        self.values = {name: [] for name in ("price", "item_id")} | {
            name: [value for value, _ in counts.most_common() if len(value) <= _LONGEST_VALUE]
            for name, counts in islice(values.items(), _MOST_ATTRIBUTES)
        }
        spent = time.monotonic() - began
        self._rebuild_after = time.monotonic() + _PAUSE_PER_SECOND_OF_WORK * spent * (spent > 1)
