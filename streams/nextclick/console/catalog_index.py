"""Finds items by title or id, and knows the catalog's attributes, for the editor's suggestions and checks."""

import math
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import islice

from nextclick.catalog.analysis import folded
from nextclick.catalog.filters import FIELDS, columns_of, name_of
from nextclick.console.background import SingleFlight, time_sliced
from nextclick.console.rule_forms import spelled
from nextclick.events.rules import Value
from nextclick.hosts.backend import Backend, Unavailable

_MOST_VALUES = 5000  # of one attribute
_MOST_SUGGESTED = 50
_MOST_ATTRIBUTES = 200
_LONGEST_SUGGESTED = 60
_LONGEST_KEPT = 400
_SEARCHED_AT_ONCE = 5000
_PAUSE_PER_SECOND_OF_WORK = 20
_CLICKS_SECONDS = 5


def _plain(text: str) -> str:
    return folded(text.casefold())


class CatalogIndex:
    """Made when a page first asks, and again after the catalog changes: a large one less often."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._builder = SingleFlight(self._build)
        self._version, self._rebuild_after = -1, -math.inf
        self._texts: list[tuple[str, str]] = []
        self._counts: dict[str, Counter[Value]] = {}
        self._clicked: list[tuple[str, str]] = []
        self._clicked_until = -math.inf
        self.values: dict[str, list[str]] = {}  # to suggest for each attribute, the commonest first
        self.attributes: list[str] = []

    async def refresh(self) -> bool:
        """Whether there is an index."""
        if self._version != self._backend.version and time.monotonic() >= self._rebuild_after:
            await self._builder.run()
        return self._version >= 0

    def values_of(self, attribute: str) -> tuple[list[Value], bool]:
        """The attribute's values under any spelling, the commonest first, and whether those are all."""
        counts = self._counts.get(name_of(attribute), Counter())
        return [value for value, _ in counts.most_common()], len(counts) < _MOST_VALUES

    async def is_known(self, item_id: str) -> bool:
        """Whether it is in the catalog, or visitors have opened it."""
        if item_id in self._backend.catalog or item_id in self._backend.catalog.removed:
            return True
        return await self._backend.inspect(
            lambda engine: bool(engine.neighbours(item_id)) or item_id in engine.clicked_items()
        )

    async def search(self, query: str, most: int) -> list[str]:
        """The items whose id and title hold every word. An item with that very id comes first."""
        words, parts = sorted(_plain(query).split(), key=len)[-8:], (self._texts, await self._only_clicked())
        found = [query] if query in self._backend.catalog or (query, _plain(query)) in self._clicked else []
        slices = (
            texts[at : at + _SEARCHED_AT_ONCE]
            for texts in parts
            for at in range(0, len(texts), _SEARCHED_AT_ONCE)
        )
        async for matches in time_sliced(slices):
            for word in reversed(words):
                matches = [each for each in matches if word in each[1]]
            found += islice((item_id for item_id, _ in matches if item_id != query), most - len(found))
            if len(found) >= most:
                break
        return found

    async def _only_clicked(self) -> list[tuple[str, str]]:
        """Items that lists may hold although they have no row."""
        backend, began = self._backend, time.monotonic()
        if backend.catalog and not backend.settings.engine.partial_catalog:
            self._clicked = []
        elif began >= self._clicked_until:
            with suppress(Unavailable):  # the catalog can still be searched
                clicked = time_sliced(await backend.inspect(lambda engine: engine.clicked_items()))
                self._clicked = [
                    (each, _plain(each)) async for each in clicked if each not in backend.catalog
                ]
            self._clicked_until = began + _CLICKS_SECONDS * (len(self._clicked) > _SEARCHED_AT_ONCE)
        return self._clicked

    async def _build(self) -> None:
        began, version, catalog = time.monotonic(), self._backend.version, self._backend.catalog
        texts: list[tuple[str, str]] = []
        values: defaultdict[str, Counter[Value]] = defaultdict(Counter)
        async for item_id in time_sliced(list(catalog)):
            if (row := catalog.without_embedding(item_id)) is None:
                continue
            texts.append((item_id, _plain(f"{item_id} {row.title or ''}")))
            for name, value in columns_of(row):
                counts = values[name]
                for each in value if isinstance(value, tuple) else (value,):
                    if len(counts) < _MOST_VALUES:
                        counts[each if isinstance(each, float) else str(each)[:_LONGEST_KEPT]] += 1
        spellings: dict[str, str] = {}
        self._counts = {}
        for name, counts in values.items():
            spellings.setdefault(name_of(name), name)
            self._counts.setdefault(name_of(name), Counter()).update(counts)
        self._texts, self._version = texts, version
        self.attributes = [name for name in spellings.values() if name not in FIELDS]
        self.values = {name: [] for name in ("price", "item_id", "published_at")} | {
            name: [
                text
                for value, _ in self._counts[name_of(name)].most_common(_MOST_SUGGESTED)
                if len(text := spelled(value)) <= _LONGEST_SUGGESTED
            ]
            for name in self.attributes[:_MOST_ATTRIBUTES]
        }
        spent = time.monotonic() - began
        self._rebuild_after = time.monotonic() + _PAUSE_PER_SECOND_OF_WORK * spent * (spent > 1)
