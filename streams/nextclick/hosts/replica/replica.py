"""An engine kept current from a snapshot, the observations and the compacted topics."""

import logging
from collections.abc import Iterable, Iterator

from confluent_kafka import Message
from msgspec.structs import replace

from nextclick.changes import apply_changes
from nextclick.engine.engine import Engine
from nextclick.hosts.replica.observations import Assembler, ObservationBatch
from nextclick.hosts.replica.snapshots import LIVE, Progress, Snapshots
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.config_reader import ConfigReader
from nextclick.kafka.reader import Gap, Reader, offset_gap
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)


def positions_of(progress: Progress) -> Offsets:
    return {(topic, partition): offset for topic, partition, offset in progress.positions}


class Replica:
    """Writes nothing. For one thread at a time; `ReadReplica` runs one for a whole process."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        saved: tuple[Engine, Progress] | None,
        *,
        skip_gaps: bool = False,
    ) -> None:
        self.observed_events = 0
        self.skipped_gaps = False
        self._cluster = cluster
        self._skip_gaps = skip_gaps
        self._topic = Topics(settings.prefix).observations
        log_id = cluster.topic_id(self._topic)
        self.engine, self.progress = saved or (Engine(settings.engine), Progress(log_id))
        if self.progress.log_id != log_id:
            self.gap(
                f"The snapshots in {settings.snapshots} are of another {self._topic} topic, whose records "
                "are gone (move them away to start afresh)"
            )
            self.progress = Progress(log_id, self.progress.generation)
        self.places = cluster.places(self._topic)
        starts = self._starts()
        self._assembler = Assembler()
        self._config_reader = ConfigReader(settings, (), positions_of(self.progress), cluster)
        self._reader = Reader(settings, starts, batch_size=20, queued_max_messages_kbytes=16_384)
        self.control = self._config_reader.control

    @classmethod
    def restore(cls, settings: Settings, cluster: Cluster, *, skip_gaps: bool = False) -> "Replica":
        """From the newest whole snapshot that a worker wrote. Call `catch_up` next."""
        snapshots = Snapshots(settings)
        return cls(settings, cluster, snapshots.load(snapshots.saved(LIVE)), skip_gaps=skip_gaps)

    def catch_up(self, ends: Offsets | None = None) -> Iterator[None]:
        """Learns up to `ends`, or all that is committed, yielding after each read."""
        yield from self.catch_up_config()
        for messages in self._reader.read_to(
            self._cluster.stable_ends(self.places) if ends is None else ends
        ):
            self.apply(self._batches(messages))
            yield

    def catch_up_config(self) -> Iterator[None]:
        for changes in self._config_reader.catch_up():
            apply_changes(self.engine, changes)
            yield

    def poll(self, timeout: float = 0) -> bool:
        """Applies some of what has arrived, and tells whether there was any."""
        batches = self.fetch(timeout)
        self.apply(batches)
        return bool(batches)

    def fetch(self, timeout: float) -> list[ObservationBatch]:
        apply_changes(self.engine, self._config_reader.poll())
        return self._batches(self._reader.read(timeout))

    def apply(self, batches: Iterable[ObservationBatch]) -> None:
        for batch in batches:
            partition = batch.partition
            if batch.number <= self.number(partition):
                continue
            self.require(partition, batch.number - 1)
            observed = batch.decode()
            if observed.events:
                self.engine.learn(
                    observed.events, partition=partition, arrivals=observed.arrivals, lists=observed.lists
                )
                self.observed_events += len(observed.events)
            if observed.idle_seconds:
                self.engine.tick(observed.idle_seconds, partition=partition)
            self.count_batch(partition, observed.next_offset)

    def number(self, partition: int) -> int:
        return self.progress.numbers.get(partition, 0)

    def count_batch(self, partition: int, next_offset: int) -> int:
        """Records that the engine has applied the partition's next batch, and returns its number."""
        number = self.progress.numbers[partition] = self.number(partition) + 1
        self.progress.click_offsets[partition] = next_offset
        return number

    def require(self, partition: int, number: int) -> None:
        """Batches up to `number` are known to exist, and should have been applied by now."""
        if self.number(partition) < number:
            self.gap(
                f"Batches {self.number(partition) + 1} to {number} of {self._topic} partition {partition} "
                "are in no snapshot, and retention has deleted them "
                "(do all workers share NEXTCLICK_SNAPSHOTS?)"
            )
            self.progress.numbers[partition] = number

    def current_progress(self) -> Progress:
        positions = {**self._config_reader.positions, **self._reader.positions}
        for partition, offset in self._assembler.unfinished_starts().items():
            positions[self._topic, partition] = offset
        return replace(
            self.progress,
            numbers=dict(self.progress.numbers),
            click_offsets=dict(self.progress.click_offsets),
            positions=[(*place, offset) for place, offset in positions.items()],
        )

    def close(self) -> None:
        self._config_reader.close()
        self._reader.close()

    def _starts(self) -> Offsets:
        """Where the saved offset was deleted, the batches' numbers tell whether any batch was lost."""
        saved, starts = positions_of(self.progress), self._cluster.starts(self.places)
        for place, end in self._cluster.ends(self.places).items():
            offset = saved.get(place, 0)
            if offset > end or offset < starts[place] == end:
                self.gap(offset_gap(place, offset, starts[place], end) or "")
            else:
                starts[place] = max(offset, starts[place])
        return starts

    def _batches(self, messages: list[Message]) -> list[ObservationBatch]:
        return [batch for message in messages if (batch := self._assembler.add(message))]

    def gap(self, what: str) -> None:
        if not self._skip_gaps:
            raise Gap(what)
        log.warning("Skipped a gap", extra={"gap": what})
        self.skipped_gaps = True
