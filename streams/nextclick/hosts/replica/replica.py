"""An engine kept current from a snapshot, the observations and the compacted topics."""

import logging
from collections.abc import Iterable, Iterator

from confluent_kafka import Message
from msgspec.structs import replace

from nextclick.engine.engine import Engine
from nextclick.hosts.replica.config import ConfigFollower
from nextclick.hosts.replica.observations import Assembler, Observation, ObservationBatch
from nextclick.hosts.replica.ownership import ownership_of
from nextclick.hosts.replica.snapshots import LIVE, Progress, Snapshots
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.config_reader import ConfigReader
from nextclick.kafka.reader import Gap, Reader, offset_gap, origin_of
from nextclick.kafka.topics import Topics
from nextclick.kafka.watch import TopicWatch
from nextclick.settings import Settings

log = logging.getLogger(__name__)

CONFIG_SECONDS = 0.02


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
        for_worker: bool = False,
    ) -> None:
        self.observed_events = 0
        self.skipped_gaps = False
        self._cluster = cluster
        self._skip_gaps = skip_gaps
        topics = self._topics = Topics(settings.prefix)
        self._topic = topics.observations
        self._watch = TopicWatch(cluster, [topics.observations, topics.clicks])
        log_id, clicks_id = self._watch.ids[self._topic], self._watch.ids[topics.clicks]
        self.engine, self.progress = saved or (Engine(settings.engine), Progress(log_id))
        if self.progress.log_id != log_id:
            self.gap(
                f"The snapshots in {settings.snapshots} are of another {self._topic} topic, whose records "
                "are gone (move them away to start afresh)"
            )
            self.progress = Progress(log_id, self.progress.generation)
        if self.progress.topic_ids.get(topics.clicks, clicks_id) != clicks_id:
            self.gap(f"Topic {topics.clicks} was made again, and the clicks that were waiting on it are gone")
            self.progress.click_offsets = {}
        self.places = cluster.places(self._topic)
        starts = self._starts()
        self._assembler = Assembler()
        # By partition: what may have been the next batch, had we been able to read it, and why not.
        self._unread: dict[int, tuple[ObservationBatch, str]] = {}
        reader = ConfigReader(settings, (), positions_of(self.progress), cluster, self.progress.topic_ids)
        try:
            for topic in reader.replaced:
                self.gap(f"Topic {topic} was made again, and its earlier records are gone")
        except Gap:
            reader.close()
            raise
        self.progress.topic_ids = self._watch.ids | reader.topic_ids
        self.config = ConfigFollower(self.engine, reader, topics, keeps_results=for_worker)
        self._reader = Reader(settings, starts, batch_size=20, queued_max_messages_kbytes=16_384)
        self.control = reader.control

    @classmethod
    def restore(cls, settings: Settings, cluster: Cluster, **options: bool) -> "Replica":
        """From the newest whole snapshot that a worker wrote. Call `catch_up` next."""
        snapshots = Snapshots(settings)
        return cls(settings, cluster, snapshots.load(snapshots.saved(LIVE)), **options)

    def catch_up(self, ends: Offsets | None = None) -> Iterator[None]:
        """Learns up to `ends`, or all that is committed, yielding after each read."""
        yield from self.config.catch_up()
        yield from self.catch_up_observations(ends)

    def catch_up_observations(self, ends: Offsets | None = None) -> Iterator[None]:
        for messages in self._reader.read_to(
            self._cluster.stable_ends(self.places) if ends is None else ends
        ):
            self.apply(self._batches(messages))
            yield

    def poll(self, timeout: float = 0) -> bool:
        """Applies some of what has arrived, and tells whether there was any."""
        changing = self.config.poll(CONFIG_SECONDS)
        return self.learn(0 if changing else timeout) or changing

    def learn(self, timeout: float = 0) -> bool:
        """As `poll`, for the observations alone."""
        batches = self.fetch(timeout)
        self.apply(batches)
        return bool(batches)

    def fetch(self, timeout: float) -> list[ObservationBatch]:
        self._watch.check()
        return self._batches(self._reader.read(timeout))

    def apply(self, batches: Iterable[ObservationBatch]) -> None:
        for batch in batches:
            partition = batch.partition
            if batch.number <= self.number(partition):
                continue
            is_next = batch.number == self.number(partition) + 1
            try:
                observed = batch.decode()
                if not is_next and not self._was_committed(batch):
                    raise ValueError("no worker has written a batch of that number")
            except ValueError as error:
                log.warning(
                    "Skipped a record", extra={"origin": origin_of(batch.parts[0]), "cause": str(error)}
                )
                if is_next:
                    self._unread.setdefault(partition, (batch, str(error)))
                continue
            self.require(partition, batch.number - 1)
            try:
                self._learn(partition, observed)
            except MemoryError:
                raise
            except Exception:
                # Its owner got through it, and a restore would only bring us here again.
                log.exception("Learned only part of a batch", extra={"origin": origin_of(batch.parts[0])})
            self.count_batch(partition, observed.next_offset)

    def _learn(self, partition: int, observed: Observation) -> None:
        if observed.effects:
            self.engine.follow(observed.effects, partition=partition)
            self.observed_events += observed.effects.events_learned
        if observed.events:
            self.engine.learn(observed.events, partition=partition, arrivals=observed.arrivals)
            if observed.lists:
                self.engine.keep_lists((event.visitor_id for event in observed.events), observed.lists)
            self.observed_events += len(observed.events)
        if observed.idle_seconds:
            self.engine.tick(observed.idle_seconds, partition=partition)

    def _was_committed(self, batch: ObservationBatch) -> bool:
        committed = self._cluster.committed(self._topics.worker_group)
        if owner := ownership_of(committed.get((self._topics.clicks, batch.partition))):
            return batch.number <= owner.number
        # With no offsets to ask, batches can be missing only if some records were deleted.
        return any(self._cluster.starts([(self._topic, batch.partition)]).values())

    def number(self, partition: int) -> int:
        return self.progress.numbers.get(partition, 0)

    def count_batch(self, partition: int, next_offset: int) -> int:
        """Records that the engine has applied the partition's next batch, and returns its number."""
        number = self.progress.numbers[partition] = self.number(partition) + 1
        self.progress.click_offsets[partition] = next_offset
        self._unread.pop(partition, None)
        return number

    def require(self, partition: int, number: int) -> None:
        """Batches up to `number` are known to exist, and should have been applied by now."""
        if self.number(partition) < number:
            why = (
                "are in no snapshot, and retention has deleted them "
                "(do all workers share NEXTCLICK_SNAPSHOTS?)"
            )
            if unread := self._unread.pop(partition, None):
                why = f"cannot be read: {unread[1]} (if a later release wrote them, upgrade this worker)"
            first = self.number(partition) + 1
            self.gap(f"Batches {first} to {number} of {self._topic} partition {partition} {why}")
            self.progress.numbers[partition] = number

    def current_progress(self) -> Progress:
        positions = {**self.config.reader.positions, **self._reader.positions}
        for batch in [*self._assembler.unfinished(), *(batch for batch, _ in self._unread.values())]:
            if batch.number > self.number(batch.partition):
                place = self._topic, batch.partition
                positions[place] = min(positions[place], batch.offset)
        return replace(
            self.progress,
            numbers=dict(self.progress.numbers),
            click_offsets=dict(self.progress.click_offsets),
            positions=[(*place, offset) for place, offset in positions.items()],
        )

    def close(self) -> None:
        self.config.reader.close()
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
