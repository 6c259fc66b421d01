"""What a whole feed changes in the catalog, and whether that is believable."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import IO

from nextclick.catalog.feeds.spool import read_spool
from nextclick.catalog.feeds.staging import StagedFeed
from nextclick.catalog.feeds.status import FeedLoad
from nextclick.catalog.store import Catalog
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow

_UNCHANGED = -1
_LOOKED_UP_AT_ONCE = 1000
_WRITTEN_AT_ONCE = 5000


class FeedDifference:
    """Iterate `compare` first. It pauses often, so that a server can answer in between."""

    def __init__(
        self, catalog: Catalog, staged: StagedFeed, spool: IO[bytes], *, partial: bool = False
    ) -> None:
        self.withdrawn: list[str] = []
        self._catalog, self._staged, self._spool = catalog, staged, spool
        self._partial = partial
        self._places: dict[str, int] = {}  # by item: the place of its last row, if that is to be written
        self._added: dict[str, datetime | None] = {}
        self._newest_withdrawn: datetime | None = None

    @property
    def size_after(self) -> int:
        return len(self._catalog) + len(self._added) - len(self.withdrawn)

    def compare(self) -> Iterator[None]:
        """Only items that came with a feed are withdrawn: others were added on purpose."""
        catalog, places, place = self._catalog, self._places, 0
        for block in self._blocks():
            for row in block:
                if row.item_id in catalog.packed:
                    places[row.item_id] = _UNCHANGED if catalog.holds(row) else place
                else:
                    places[row.item_id], self._added[row.item_id] = place, row.published_at
                place += 1
            yield
        held = [] if self._partial else list(catalog)
        for start in range(0, len(held), _LOOKED_UP_AT_ONCE):
            for item_id in held[start : start + _LOOKED_UP_AT_ONCE]:
                if item_id not in places and (old := catalog.without_embedding(item_id)) and old.in_feed:
                    self.withdrawn.append(item_id)
                    if old.published_at:
                        self._newest_withdrawn = max(
                            old.published_at, self._newest_withdrawn or old.published_at
                        )
            yield

    def check(self, last: FeedLoad | None, how_to_force: str) -> None:
        withdrawn = len(self.withdrawn)
        if withdrawn and self._staged.lacks_line_end and last and not last.lacks_line_end:
            raise NextclickError(
                f"The feed seems cut short: its last line has no end, and {withdrawn:,} items are missing. "
                f"If it is whole, {how_to_force}."
            )
        # A news feed holds only its latest articles, so a newer one makes up for one that leaves.
        newest = self._newest_withdrawn
        newer = sum(1 for at in self._added.values() if at and at > newest) if newest else 0
        before = len(self._places) - len(self._added) + withdrawn
        if withdrawn - newer > before / 2:
            raise NextclickError(
                f"The feed would withdraw {withdrawn:,} of {before:,} items. To allow it, {how_to_force}."
            )

    def changed_rows(self) -> Iterator[list[CatalogRow]]:
        """A batch may be empty."""
        batch: list[CatalogRow] = []
        places, first = self._places, 0
        for block in self._blocks():
            batch += [row for place, row in enumerate(block, first) if places[row.item_id] == place]
            first += len(block)
            full, batch = (batch, []) if len(batch) >= _WRITTEN_AT_ONCE else ([], batch)
            yield full
        yield batch

    def load(self) -> FeedLoad:
        staged, changed = self._staged, sum(place != _UNCHANGED for place in self._places.values())
        counts = len(self._places), changed, len(self.withdrawn)
        return FeedLoad(datetime.now(UTC), *counts, staged.summary, staged.digest, staged.lacks_line_end)

    def _blocks(self) -> Iterator[list[CatalogRow]]:
        for block in read_spool(self._spool):
            for row in block:
                row.in_feed = not self._partial or bool(
                    (old := self._catalog.without_embedding(row.item_id)) and old.in_feed
                )
            yield block
