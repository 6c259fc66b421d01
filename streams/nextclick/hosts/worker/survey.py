"""Reading a backlog's keys before any of it is answered.

A worker soon runs hours ahead in one partition. By the time that it came upon a visitor's click in another,
their session would have closed without it.
"""

from confluent_kafka import Message

from nextclick.events.parse import Parser
from nextclick.hosts.replica.replica import Replica
from nextclick.kafka.clicks import is_keyed, parse_clicks
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.reader import Reader, place_of
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

STEP_MESSAGES = 50_000  # of each partition for each run, so that a huge backlog does not stall the loop
MOST_KEYS = 250_000  # in each of two generations


class KeySurvey:
    """Of all partitions. It parses one click for each key, and needs to know no partitioner."""

    def __init__(self, settings: Settings, cluster: Cluster, replica: Replica) -> None:
        topics = Topics(settings.prefix)
        self._cluster, self._replica = cluster, replica
        self._parser = Parser(settings.input)
        self._places = cluster.places(topics.clicks)
        committed = cluster.committed(topics.worker_group, stable=False)
        starts, self._ends = cluster.starts(self._places), cluster.stable_ends(self._places)
        for place in starts.keys() & committed.keys():
            starts[place] = max(starts[place], min(committed[place].offset, self._ends[place]))
        self._reader = Reader(settings, starts, queued_min_messages=20_000)
        self._mixed_until: Offsets = {}
        self._seen: dict[int, int | None] = {}  # partitions, by the hash of a key
        self._seen_earlier: dict[int, int | None] = {}

    def is_mixed_after(self, messages: list[Message]) -> bool:
        """Whether a missing or wrong key, or a visitor in two partitions, is among these or lies ahead."""
        reader, last = self._reader, messages[-1]
        if (last.offset() or 0) >= self._ends[place_of(last)]:
            self._ends = self._cluster.stable_ends(self._places)
        goal = {at: min(end, reader.positions[at] + STEP_MESSAGES) for at, end in self._ends.items()}
        for batch in reader.read_to(goal):
            if self._is_mixed(batch):
                self._mixed_until = dict(reader.positions)
        until = self._mixed_until
        return bool(until) and any((each.offset() or 0) < until[place_of(each)] for each in messages)

    def close(self) -> None:
        self._reader.close()

    def _is_mixed(self, messages: list[Message]) -> bool:
        if len(self._seen) > MOST_KEYS:
            self._seen_earlier, self._seen = self._seen, {}
        seen, partition_of, is_mixed, new = self._seen, self._replica.engine.partition_of, False, []
        pairs = zip(map(Message.key, messages), map(Message.partition, messages), strict=True)
        for (key, partition), message in dict(zip(pairs, messages, strict=True)).items():
            if not key:
                is_mixed = True
                continue
            known = seen.get(name := hash(key))
            if known is None and (known := self._seen_earlier.get(name)) is None:
                known = partition_of(key.decode(errors="replace"))
                new.append(message)
            is_mixed |= known is not None and known != partition
            seen[name] = partition
        events, indexes, _ = parse_clicks(self._parser, new)
        return is_mixed or not all(
            is_keyed(new[at], event) for at, event in zip(indexes, events, strict=True)
        )
