"""A stable sort by time of more events than fit in memory."""

import heapq
import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import BinaryIO, Generic, TypeVar

import msgspec

T = TypeVar("T")
RUN_EVENTS = 50_000
RUN_BYTES = 32_000_000
CHUNK_EVENTS = 500
FAN_IN = 64
_LENGTH = struct.Struct("<Q")
_by_time = attrgetter("timestamp")


class Spill(Generic[T]):
    """Lists of records, kept in a temporary file."""

    def __init__(self, file: BinaryIO, record: type[T]) -> None:
        self._file = file
        self._decode = msgspec.msgpack.Decoder(list[record]).decode  # type: ignore[valid-type]
        self.end = 0

    def write(self, records: list[T]) -> None:
        data = msgspec.msgpack.encode(records)
        self._file.seek(self.end)
        self.end += self._file.write(_LENGTH.pack(len(data)) + data)

    def read(self, start: int, end: int) -> Iterator[list[T]]:
        while start < end:
            self._file.seek(start)
            (length,) = _LENGTH.unpack(self._file.read(_LENGTH.size))
            start += _LENGTH.size + length
            yield self._decode(self._file.read(length))


@dataclass
class _SortedRun:
    start: int
    end: int
    last: datetime


class Sorter(Generic[T]):
    """Sorts what fits in memory, spills it as a run, and merges the runs. Sorted input makes a single run."""

    def __init__(self, file: BinaryIO, record: type[T]) -> None:
        self._spill = Spill(file, record)
        self._runs: list[_SortedRun] = []
        self._held: list[T] = []
        self._held_bytes = 0

    def add(self, events: list[T], size: int) -> None:
        self._held += events
        self._held_bytes += size
        if len(self._held) >= RUN_EVENTS or self._held_bytes >= RUN_BYTES:
            self._flush()

    def finish(self) -> None:
        self._flush()
        while len(self._runs) > FAN_IN:
            groups = [self._runs[at : at + FAN_IN] for at in range(0, len(self._runs), FAN_IN)]
            self._runs = []
            for group in groups:
                self._write(self._merged(group))

    def __iter__(self) -> Iterator[T]:
        return self._merged(self._runs)

    def _flush(self) -> None:
        self._held.sort(key=_by_time)
        self._write(iter(self._held))
        self._held, self._held_bytes = [], 0

    def _write(self, events: Iterator[T]) -> None:
        while chunk := list(itertools.islice(events, CHUNK_EVENTS)):
            if not self._runs or _by_time(chunk[0]) < self._runs[-1].last:
                self._runs.append(_SortedRun(self._spill.end, self._spill.end, _by_time(chunk[0])))
            self._spill.write(chunk)
            self._runs[-1].end, self._runs[-1].last = self._spill.end, _by_time(chunk[-1])

    def _merged(self, runs: list[_SortedRun]) -> Iterator[T]:
        each = [itertools.chain.from_iterable(self._spill.read(run.start, run.end)) for run in runs]
        return each[0] if len(each) == 1 else iter(heapq.merge(*each, key=_by_time))
