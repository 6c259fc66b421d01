"""Building a new generation of the model from history, beside the live one. It makes no lists."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import msgspec
from confluent_kafka import KafkaException

from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.events.files.sources import find_files
from nextclick.events.log import read_log
from nextclick.hosts.replica.config import ConfigFollower
from nextclick.hosts.replica.replica import positions_of
from nextclick.hosts.replica.snapshots import LIVE, MODEL, UNFINISHED, Progress, Snapshots
from nextclick.hosts.worker.from_embedded import embedded_files, load_embedded, publish_config
from nextclick.hosts.worker.history import BackfillInput, Cut, by_partition, find_cut, offset_for
from nextclick.hosts.worker.waiting import WaitingClicks
from nextclick.kafka.clicks import is_keyed
from nextclick.kafka.cluster import Cluster, Offsets, Place
from nextclick.kafka.config_reader import ConfigReader, read_control
from nextclick.kafka.control import FIRST_GENERATION
from nextclick.kafka.headers import is_forwarded
from nextclick.kafka.merge import CLOCK_SLACK, Merger, ParsedMessage
from nextclick.kafka.reader import offset_gap
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

BATCH_MESSAGES = 2000
SAVE_SECONDS = 60


class BackfillState(msgspec.Struct):
    """How far a backfill has come. Its stages are the files, other topics, and then the clicks."""

    request: str
    learned: int = 0
    rejected: int = 0
    waiting: int = 0
    latest: datetime | None = None
    file_events: int = 0
    files_done: bool = False
    # For each topic and partition begun: the next offset, and the end.
    ranges: dict[str, dict[int, tuple[int, int]]] = {}
    cut: Cut | None = None
    clicks_after: datetime | None = None
    answer_from: dict[int, int] = {}


class Backfill:
    """Resumes an unfinished backfill of the same history, if there is one."""

    def __init__(self, settings: Settings, history: BackfillInput, name: str | None = None) -> None:
        self._settings = settings
        self._history = history
        self._topics = Topics(settings.prefix)
        self._cluster = Cluster(settings)
        self._snapshots = Snapshots(settings)
        self._snapshots.prepare()
        self._others = [topic for topic in history.topics if topic != self._topics.clicks]
        for topic in self._others:
            if not self._cluster.places(topic):
                raise NextclickError(f"Kafka has no topic {topic}. Check the name.")
        self.resumed_at = 0
        self._waiting: WaitingClicks | None = None
        self._engine, self._progress, self.state = self._begin(name)
        self.name = self._progress.generation
        self.share_done = 0.0

    def run(self, stopping: Callable[[], bool], report: Callable[[str], object]) -> bool:
        """Whether it finished. If not, it has saved how far it came. `report` is told of each step."""
        progress = self._progress
        reader = ConfigReader(self._settings, (), positions_of(progress), self._cluster, progress.topic_ids)
        with closing(reader):
            list(ConfigFollower(self._engine, reader, self._topics, keeps_results=False).catch_up())
            progress.positions = [(*place, offset) for place, offset in reader.positions.items()]
            progress.topic_ids = reader.topic_ids
        every = min(SAVE_SECONDS, self._settings.worker.snapshot_seconds)
        save_at = time.monotonic() + every
        for stage, events in self._batches():
            self._learn(events)
            report(stage)
            if (stop := stopping()) or time.monotonic() >= save_at:
                self._progress.backfill = msgspec.json.encode(self.state).decode()
                self._snapshots.write(self._engine, self._progress, UNFINISHED)
                save_at = time.monotonic() + every
                if stop:
                    return False
        try:
            self._finish()
        finally:
            for saved in self._snapshots.saved(UNFINISHED, generation=self.name):
                saved.path.unlink(missing_ok=True)
        return True

    def _begin(self, name: str | None) -> tuple[Engine, Progress, BackfillState]:
        folder = self._history.embedded
        paths = [*find_files(self._history.files), *(embedded_files(Path(folder)) if folder else ())]
        files = [(str(path.resolve()), _version(path)) for path in paths]
        log_id = self._cluster.topic_id(self._topics.observations)
        request = msgspec.json.encode([self._history, files, log_id, self._settings.engine]).decode()
        for saved in self._snapshots.saved(UNFINISHED, generation=name):
            if loaded := self._snapshots.load([saved]):
                state = msgspec.json.decode(loaded[1].backfill or "", type=BackfillState)
                if state.request == request:
                    self.resumed_at = state.learned
                    return *loaded, state
        name = name or datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
        if name == FIRST_GENERATION or self._snapshots.saved(LIVE, MODEL, generation=name):
            raise NextclickError(f"There is a generation {name} already. Give this one another --name.")
        moved = load_embedded(self._settings, Path(folder)) if folder else None
        if moved:
            publish_config(self._settings, self._cluster, moved)
        engine = moved.engine if moved else Engine(self._settings.engine)
        return engine, Progress(log_id, name), BackfillState(request, engine.stats().events_learned)

    def _learn(self, events: list[Event]) -> None:
        state, chosen = self.state, self._history.select(events)
        if self._waiting:
            others = self._waiting.others(chosen)
            state.waiting, chosen = state.waiting + len(chosen) - len(others), others
        self._engine.learn(chosen, practise=True)
        state.learned += len(chosen)
        times = [event.timestamp for event in events if event.timestamp]
        state.latest = max([*times, state.latest] if state.latest else times, default=None)

    def _batches(self) -> Iterator[tuple[str, list[Event]]]:
        """The state counts a batch as read by the time it is given."""
        history, state = self._history, self.state
        # First of all, so that each event is either ours to learn or the workers'.
        cut = state.cut = state.cut or find_cut(self._cluster, self._topics)
        if cut.offsets or not self._reads_clicks(cut):
            self._waiting = WaitingClicks(self._settings, self._cluster, cut.offsets)
        if history.files and not state.files_done:
            yield from self._from_files()
        for parsed in self._merged(self._others, bounded=True):
            yield ", ".join(self._others), [event for read in parsed for event in read.events]
        if self._topics.clicks not in state.ranges:
            state.clicks_after = state.latest
        if self._reads_clicks(cut):
            yield from self._from_clicks(cut)

    def _reads_clicks(self, cut: Cut) -> bool:
        """Where no worker has run and there is other history, the clicks wait for the first one."""
        history = self._history
        if self._others and history.to_offsets:
            return False
        has_other_input = history.files or history.embedded or self._others
        return bool(cut.offsets) or not has_other_input or self._topics.clicks in history.topics

    def _from_files(self) -> Iterator[tuple[str, list[Event]]]:
        state = self.state
        with read_log(self._history.files, self._settings.input) as log:
            events = islice((event for batch, _ in log for event in batch), state.file_events, None)
            while batch := list(islice(events, BATCH_MESSAGES)):
                state.file_events += len(batch)
                self.share_done = state.file_events / (log.total or 1)
                yield "files", batch
            state.files_done, state.rejected = True, log.set_aside.total()

    def _from_clicks(self, cut: Cut) -> Iterator[tuple[str, list[Event]]]:
        """Up to the cut. After files or other topics, only what is later than all of those."""
        history, clicks = self._history, self._topics.clicks
        control, after = read_control(self._settings, self._cluster), self.state.clicks_after

        def is_new(read: ParsedMessage, event: Event) -> bool:
            if after and event.timestamp and event.timestamp <= after:
                return False
            copied = control.was_rekeyed(read.place[1], read.message.offset() or 0)
            return not copied or is_keyed(read.message, event)

        for parsed in self._merged([clicks], bounded=not self._others, limits=cut.offsets):
            if not cut.offsets:
                passed = {
                    read.place: read for read in parsed if not history.until or read.time < history.until
                }
                for (_, partition), read in passed.items():
                    self.state.answer_from[partition] = (read.message.offset() or 0) + 1
            filtering = control.unkeyed is not None or after
            firsts = [read for read in parsed if not is_forwarded(read.message)]
            new = [each for read in firsts for each in read.events if not filtering or is_new(read, each)]
            yield clicks, new

    def _merged(
        self, topics: list[str], *, bounded: bool, limits: dict[int, int] | None = None
    ) -> Iterator[list[ParsedMessage]]:
        ranges = self.state.ranges
        for topic in topics:
            if topic not in ranges:
                ranges[topic] = self._ranges(topic, bounded, limits or {})
        left = {
            (topic, at): span for topic in topics for at, span in ranges[topic].items() if span[0] < span[1]
        }
        starts = self._cluster.starts(left)
        for place, (offset, end) in left.items():
            if gap := offset_gap(place, offset, starts[place], end):
                raise NextclickError(f"{gap}. Start later, with --since or --from-offset.")
        total, done = sum(end - offset for offset, end in left.values()), 0
        with closing(Merger(self._settings, {place: span[0] for place, span in left.items()})) as merger:
            stream = merger.read_to({place: span[1] for place, span in left.items()})
            while parsed := list(islice(stream, BATCH_MESSAGES)):
                for place, message in {read.place: read.message for read in parsed}.items():
                    ranges[place[0]][place[1]] = (message.offset() or 0) + 1, left[place][1]
                self.state.rejected += sum(len(read.rejects) for read in parsed)
                done += len(parsed)
                self.share_done = done / total
                yield parsed

    def _ranges(self, topic: str, bounded: bool, limits: dict[int, int]) -> dict[int, tuple[int, int]]:
        history, places = self._history, self._cluster.places(topic)
        starts, ends = self._cluster.starts(places), self._cluster.stable_ends(places)
        if history.since:
            # No event is dated much later than its arrival.
            starts = self._cluster.offsets_at(places, int((history.since - CLOCK_SLACK).timestamp() * 1000))

        def span(place: Place) -> tuple[int, int]:
            first = offset_for(history.from_offsets, place) if bounded else None
            last = offset_for(history.to_offsets, place) if bounded else None
            end = min(ends[place], limits.get(place[1], 0) if limits else ends[place])
            return starts[place] if first is None else first, end if last is None else min(last, end)

        return {place[1]: span(place) for place in places}

    def _finish(self) -> None:
        state, progress, topics = self.state, self._progress, self._topics
        assert state.cut
        if not (state.learned or self._history.embedded):
            raise NextclickError(
                f"That history has no event to learn ({state.rejected:,} were set aside, and "
                f"{state.waiting:,} wait for the workers), so the model is unchanged. "
                "Check the files, topics, times and offsets."
            )
        if not state.cut.offsets and topics.clicks in state.ranges:
            read = state.ranges[topics.clicks]
            skipped = {at: min(span) for at, span in read.items() if at not in state.answer_from}
            places = self._cluster.places(topics.clicks)
            earliest = by_partition(self._cluster.starts(places)) if self._history.until else skipped
            offsets = {**earliest, **state.answer_from}
            self._skip_to(topics.worker_group, {(topics.clicks, at): each for at, each in offsets.items()})
        sources = [topic for topic in self._others if topic in self._settings.worker.sources]
        if sources and not self._cluster.committed(topics.rekey_group):
            ends = {(topic, at): span[1] for topic in sources for at, span in state.ranges[topic].items()}
            self._skip_to(topics.rekey_group, ends)
        progress.numbers, progress.backfill = state.cut.numbers, None
        progress.positions += [(topics.observations, *each) for each in state.cut.log_offsets.items()]
        self._snapshots.write(self._engine, progress, MODEL)

    def _skip_to(self, group: str, offsets: Offsets) -> None:
        """The first workers must neither answer history nor learn it again."""
        try:
            if not self._cluster.committed(group):
                self._cluster.commit(group, offsets)
                return
        except KafkaException:
            if not self._cluster.members(group):
                raise
        raise NextclickError("The first worker started during this backfill. Run it again.")


def _version(path: Path) -> tuple[int, int]:
    """Standard input is never the same twice."""
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else (0, time.time_ns())
