"""Events from files, which must also have a timestamp that is not in the future."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import Struct

from nextclick.events import limits
from nextclick.events.contract import Event, Reject
from nextclick.events.fields import INPUT_NAMES, LINE_NAMES, fields_of_kind
from nextclick.events.files.records import RecordBlock, read_records
from nextclick.events.files.table import Layout
from nextclick.events.names import Names
from nextclick.events.parse import Parsed, Parser
from nextclick.events.settings import InputSettings
from nextclick.events.trackers import ga4, snowplow
from nextclick.events.trackers.addresses import masked
from nextclick.events.trackers.translator import is_remapped
from nextclick.events.values import Invalid

_CLOCK_SLACK = timedelta(minutes=5)


class PageRequest(Struct, gc=False):
    """A line of an access log whose visitor may yet prove to be a crawler."""

    timestamp: datetime
    event: Event
    origin: str
    line: bytes


class FileParser(Parser):
    def __init__(self, settings: InputSettings) -> None:
        super().__init__(settings)
        self._requests: list[PageRequest] = []
        self._latest = datetime.now(UTC)

    def read(
        self, paths: Iterable[Path | str]
    ) -> Iterator[tuple[list[Event], list[PageRequest], list[Reject], int]]:
        """In the files' own order, with the size in bytes of what was read."""
        mapping = self._translator.mapping
        layout = _layout(self.settings, mapping.paths)
        for records in read_records(paths, layout, self.settings):
            mapping.note_columns(records.columns)
            self._latest, self._requests = datetime.now(UTC) + _CLOCK_SLACK, []
            events, rejects = self._dated(records)
            if records.originals and rejects:
                texts = dict(
                    zip(map(records.origin, range(len(records.lines))), records.originals, strict=True)
                )
                for each in rejects:
                    each.original = each.original and masked(texts[each.origin][: limits.ORIGINAL_LENGTH])
            yield events, self._requests, records.rejects + rejects, records.size
        self.require_mappings()

    def _dated(self, records: RecordBlock) -> tuple[list[Event], list[Reject]]:
        if records.are_events:
            parsed: Parsed = (records.records, list(range(len(records.records))), [])
        else:
            parsed = self.parse_messages(records.records, records.origin)
        events, indexes, rejects = parsed
        latest = self._latest
        dated = [event for event in events if event.timestamp and event.timestamp <= latest]
        if len(dated) < len(events):
            for event, index in zip(events, indexes, strict=True):
                if why := self._wrong_time(event):
                    rejects.append(self.reject(why, records.origin(index), records.records[index]))
        return dated, rejects

    def _wrong_time(self, event: Event) -> Invalid | None:
        if event.timestamp is None:
            return Invalid("timestamp is missing", "files need one; name its field in input.fields")
        if event.timestamp > self._latest:
            return Invalid("timestamp is in the future", event.timestamp.isoformat())
        return None

    def _page_request(self, event: Event, line: bytes, origin: str) -> list[Event | Reject]:
        if why := self._wrong_time(event):
            raise why
        assert event.timestamp is not None
        self._requests.append(PageRequest(event.timestamp, event, origin, line))
        return []


def _layout(settings: InputSettings, paths: Mapping[str, tuple[str, ...]]) -> Layout:
    def columns(*fields: str) -> tuple[str, ...]:
        return tuple(name for field in fields for name in (*paths.get(field, ()), field))

    def with_roots(names: tuple[str, ...]) -> tuple[str, ...]:
        return (*names, *(name.partition(".")[0] for name in names))

    return Layout(
        Names([*INPUT_NAMES, *with_roots(sum(paths.values(), ()))]),
        keys=(*with_roots(columns("visitor_id", "user_id")), snowplow.KEY_COLUMN, ga4.KEY_COLUMN),
        advice="Name the visitor's column in input.fields; docs/formats.md lists the other formats.",
        ids=frozenset(columns(*fields_of_kind("id", "ids"))),
        numbers=frozenset(columns(*fields_of_kind("number"))),
        amounts=frozenset(columns(*LINE_NAMES)),
        takes_events=not is_remapped(settings),
        times=frozenset(columns(*fields_of_kind("time"))),
    )
