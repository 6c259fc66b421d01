"""Files of events, read as one log in order of time."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Reject
from nextclick.events.fields import contract_name
from nextclick.events.files.records import BATCH_ROWS, Records, read_records
from nextclick.events.files.sources import find_files, open_source
from nextclick.events.files.table import Layout
from nextclick.events.parse import Parser
from nextclick.events.rejects import reject
from nextclick.events.settings import InputSettings
from nextclick.events.sorting import Sorter, Spill
from nextclick.events.values import Invalid

_CLOCK_SLACK = timedelta(minutes=5)


class Log:
    """Iterate for batches of (events, rejects), as often as needed. `rows` = `total` + all of `set_aside`."""

    def __init__(self, sorter: Sorter, rejects: Spill[Reject]) -> None:
        self.total = 0
        self.set_aside: Counter[str] = Counter()
        self.examples: dict[str, Reject] = {}
        self._sorter = sorter
        self._rejects = rejects

    @property
    def rows(self) -> int:
        return self.total + self.set_aside.total()

    def __iter__(self) -> Iterator[tuple[list[Event], list[Reject]]]:
        for rejects in self._rejects.read(0, self._rejects.end):
            yield [], rejects
        events = iter(self._sorter)
        while batch := list(itertools.islice(events, BATCH_ROWS)):
            yield batch, []

    def summary(self) -> str:
        lines = [f"Read {self.rows:,} rows: {self.total:,} accepted, {self.set_aside.total():,} set aside."]
        lines += [
            f"{count:>10,}  {self._explained(reason)}" for reason, count in self.set_aside.most_common()
        ]
        return "\n".join(lines)

    def _explained(self, reason: str) -> str:
        example = self.examples[reason]
        return f"{reason}, as at {example.origin}" + (f": {example.detail}" if example.detail else "")

    def _add(self, events: list[Event], rejects: list[Reject], size: int) -> None:
        self.total += len(events)
        self._sorter.add(events, size)
        if rejects:
            self._rejects.write(rejects)
        for each in rejects:
            self.set_aside[each.reason] += 1
            self.examples.setdefault(each.reason, each)

    def require_events(self) -> None:
        if not self.rows:
            raise NextclickError("There are no events to read: the input has no rows. Check the files.")
        if not self.total:
            reason, count = self.set_aside.most_common(1)[0]
            raise NextclickError(
                f"No event was accepted. In {count:,} of {self.rows:,} rows, {self._explained(reason)}."
            )


@contextmanager
def read_log(
    paths: Iterable[Path | str],
    settings: InputSettings | None = None,
    *,
    on_rows: Callable[[int], object] = lambda _: None,
    allow_empty: bool = False,
) -> Iterator[Log]:
    """Checks and sorts every file first, on disk. Raises `NextclickError` if no event was accepted."""
    parser = Parser(settings)
    layout = Layout(contract_name, ("visitor_id",), "Name the visitor's column in input.fields.")
    latest = datetime.now(UTC) + _CLOCK_SLACK
    with TemporaryDirectory(prefix="nextclick-") as scratch, TemporaryFile() as runs, TemporaryFile() as bad:
        sorter = Sorter(runs)
        log = Log(sorter, Spill(bad, Reject))
        for path in find_files(paths):
            for records in read_records(open_source(path, Path(scratch)), layout, parser.settings.encoding):
                log._add(*_dated_events(parser, records, latest), 0)
                on_rows(len(records.records))
        sorter.finish()
        if not allow_empty:
            log.require_events()
        yield log


def _dated_events(parser: Parser, records: Records, latest: datetime) -> tuple[list[Event], list[Reject]]:
    events, indexes, rejects = parser.parse_messages(records.records, records.origin)
    dated = [event for event in events if event.timestamp and event.timestamp <= latest]
    if len(dated) < len(events):
        for event, index in zip(events, indexes, strict=True):
            if event.timestamp is None:
                why = Invalid("timestamp is missing", "files need one; name its field in input.fields")
            elif event.timestamp > latest:
                why = Invalid("timestamp is in the future", event.timestamp.isoformat())
            else:
                continue
            rejects.append(reject(why, records.origin(index), records.records[index]))
    return dated, records.rejects + rejects
