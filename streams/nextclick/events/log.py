"""Files of events, read as one log in order of time."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Reject
from nextclick.events.files.events import FileParser, PageRequest
from nextclick.events.files.order_rows import OrderRows
from nextclick.events.files.sorting import Sorter, Spill
from nextclick.events.rejects import reject
from nextclick.events.settings import InputSettings
from nextclick.events.trackers.access_log import Crawlers, first_parameter

BATCH_ROWS = 4_000
_PARAMETERS_COUNTED = 1_000


class RowCounts:
    """Counts of accepted and rejected rows. Each event of a tracker's batch is a row."""

    def __init__(self) -> None:
        self.total = 0
        self.joined = 0  # rows that became lines of another row's order
        self.set_aside: Counter[str] = Counter()
        self.examples: dict[str, Reject] = {}
        self._has_items = False
        self._advice: list[str] = []

    @property
    def rows(self) -> int:
        return self.total + self.joined + self.set_aside.total()

    def count(self, events: list[Event], rejects: list[Reject]) -> None:
        self.total += len(events)
        self._has_items = self._has_items or any(event.item_id or event.item_ids for event in events)
        for each in rejects:
            self.set_aside[each.reason] += 1
            self.examples.setdefault(each.reason, each)

    def take_back(self, rejects: list[Reject]) -> None:
        """For events that were accepted here, and refused later."""
        self.total -= len(rejects)
        self.count([], rejects)

    def summary(self) -> str:
        accepted = self.total + self.joined
        lines = [f"Read {self.rows:,} rows: {accepted:,} accepted, {self.set_aside.total():,} set aside."]
        lines += [
            f"{count:>10,}  {self._explained(reason)}" for reason, count in self.set_aside.most_common()
        ]
        if self.total and not self._has_items:
            lines.append(
                "No event names an item, so none is learned. Map items in input.fields or input.urls."
            )
        if self.joined:
            lines.append(f"The rows of each order were joined, which leaves {self.total:,} events.")
        return "\n".join(lines + self._advice)

    def require_events(self) -> None:
        if not self.rows:
            raise NextclickError("There are no events to read: the input has no rows. Check the files.")
        if not self.total:
            causes = "; ".join(
                f"{count:,} because {self._explained(reason)}"
                for reason, count in self.set_aside.most_common(3)
            )
            raise NextclickError(
                f"No event was accepted. Of {self.rows:,} rows, all were set aside: {causes}."
            )

    def _explained(self, reason: str) -> str:
        example = self.examples[reason]
        return f"{reason}, as at {example.origin}" + (f" ({example.detail})" if example.detail else "")


class Log(RowCounts):
    """Iterate, as often as needed, for batches of events and rejects. `total` counts the events."""

    def __init__(self, new_file: Callable[[], BinaryIO]) -> None:
        super().__init__()
        self._events = Sorter(new_file(), Event)
        self._requests = Sorter(new_file(), PageRequest)
        self._rejects = Spill(new_file(), Reject)

    def __iter__(self) -> Iterator[tuple[list[Event], list[Reject]]]:
        yield from (([], rejects) for rejects in self.rejects())
        yield from ((events, []) for events in self.events())

    def events(self) -> Iterator[list[Event]]:
        events = iter(self._events)
        while batch := list(itertools.islice(events, BATCH_ROWS)):
            yield batch

    def rejects(self) -> Iterator[list[Reject]]:
        return self._rejects.read(0, self._rejects.end)

    def load(
        self, paths: Iterable[Path | str], settings: InputSettings, on_rows: Callable[[int], object]
    ) -> None:
        orders, rows = OrderRows(), 0
        for events, requests, rejects, size in FileParser(settings).read(paths):
            rows += len(events)
            self._keep(orders.add(events), rejects, size)
            self._requests.add(requests, size if requests else 0)
            on_rows(len(events) + len(requests) + len(rejects))
        self._keep(orders.finish(), [], 0)
        self.joined = rows - self.total
        self._advice += orders.advice()
        self._requests.finish()
        self._drop_crawlers()
        self._events.finish()

    def _drop_crawlers(self) -> None:
        """Requests are checked in order of time, so that the order of files and lines changes nothing."""
        crawlers, requests = Crawlers(), iter(self._requests)
        views, unread = 0, Counter[str]()
        while some := list(itertools.islice(requests, BATCH_ROWS)):
            events, rejects = [], []
            for request in some:
                if why := crawlers.check(request.event):
                    rejects.append(reject(why, request.origin, request.line))
                    continue
                events.append(event := request.event)
                views += event.type == "view"
                is_path_alone = event.item_id == event.url and "?" not in (event.url or "")
                if is_path_alone and (name := first_parameter(request.line)):
                    unread[name if len(unread) < _PARAMETERS_COUNTED or name in unread else ""] += 1
            self._keep(events, rejects, sum(len(request.line) for request in some))
        if unread.total() > views / 2:
            name = max(filter(None, unread), key=unread.__getitem__)
            self._advice.append(
                f"Most pages have a parameter that was left out, such as {name!r}. "
                "If it tells the items apart, give a pattern in input.urls."
            )

    def _keep(self, events: list[Event], rejects: list[Reject], size: int) -> None:
        self.count(events, rejects)
        self._events.add(events, size if events else 0)
        if rejects:
            self._rejects.write(rejects)


@contextmanager
def read_log(
    paths: Path | str | Iterable[Path | str],
    settings: InputSettings | None = None,
    *,
    on_rows: Callable[[int], object] = lambda _: None,
    allow_empty: bool = False,
) -> Iterator[Log]:
    """Checks and sorts every file first, on disk. Raises `NextclickError` if no event was accepted."""
    with ExitStack() as files:
        try:
            log = Log(lambda: files.enter_context(TemporaryFile()))
            log.load(
                [paths] if isinstance(paths, (str, Path)) else paths, settings or InputSettings(), on_rows
            )
        except OSError as error:
            raise NextclickError(
                f"Cannot sort the events on disk: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        if not allow_empty:
            log.require_events()
        yield log
