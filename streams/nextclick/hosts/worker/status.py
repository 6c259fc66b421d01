"""The checks of `nextclick status`."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaException
from redis import RedisError

from nextclick.catalog.feeds.status import feed_status
from nextclick.errors import NextclickError
from nextclick.events.contract import Reject
from nextclick.hosts.replica.ownership import ownership_of
from nextclick.hosts.replica.snapshots import LIVE, MODEL, Snapshots
from nextclick.hosts.worker.membership import SESSION_MS
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster, Offsets
from nextclick.kafka.config_reader import UNREADABLE, read_control
from nextclick.kafka.control import ControlState
from nextclick.kafka.probe import probe_group, probe_transactions
from nextclick.kafka.reader import Reader, offset_gap, place_of, read_range
from nextclick.kafka.replication import replication_warnings
from nextclick.kafka.topics import Topics, topic_problems
from nextclick.settings import Settings
from nextclick.stores.database import Database
from nextclick.stores.redis_layout import unreachable
from nextclick.stores.redis_probe import probe_redis

BEHIND_SECONDS = 30
SWITCH_SECONDS = 120
RECENT = timedelta(hours=1)
REJECTS_SAMPLED = 1000
TOLERATED_REJECTS = 0.05


class Finding(NamedTuple):
    part: str
    text: str
    wrong: bool = False


def examine(settings: Settings) -> Iterator[Finding]:
    """Leaves nothing changed."""
    try:
        yield from _KafkaChecks(settings).findings()
    except NextclickError as error:
        yield Finding("Kafka", str(error), True)
    except KafkaException as error:
        yield Finding("Kafka", f"It did not answer: {explain(error)}. Check the brokers' logs.", True)
    yield _redis(settings.redis, settings.prefix)
    yield _database(settings.database)


class _KafkaChecks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topics = Topics(settings.prefix)
        self._cluster = Cluster(settings)

    def findings(self) -> Iterator[Finding]:
        topics, cluster = self._topics, self._cluster
        yield Finding("Kafka", f"Reached at {self._settings.kafka}.")
        present = {topic for topic, _ in cluster.places(*topics.all)}
        if missing := [topic for topic in topics.all if topic not in present]:
            yield Finding("Topics", f"Missing: {', '.join(missing)}. `nextclick worker` makes them.", True)
            return
        control = read_control(self._settings, cluster)
        problems = [
            *topic_problems(cluster.admin, topics),
            *replication_warnings(self._settings, cluster.admin),
        ]
        problems += [each.text for each in control.problems.values() if datetime.now(UTC) - each.at < RECENT]
        yield from (Finding("Topics", problem, True) for problem in problems)
        if not problems:
            yield Finding(
                "Topics", f"In order; the clicks have {len(cluster.places(topics.clicks))} partition(s)."
            )
        if not cluster.members(topics.worker_group):
            yield from self._refusals()
        yield self._group("Workers", "worker", topics.worker_group, topics.clicks)
        if sources := self._settings.worker.sources:
            yield self._progress("Sources", ", ".join(sources), topics.rekey_group, *sources)
        yield self._generation(control)
        if feed := feed_status(control.documents):
            yield Finding("Feed", feed.describe(), feed.problem is not None)
        yield self._snapshots()
        yield self._rejects()
        if self._settings.database:
            yield self._group("Agents", "agents", f"{self._settings.prefix}.agents", topics.sessions)

    def _refusals(self) -> Iterator[Finding]:
        """Why no worker runs, if the cause is the broker's."""
        for probe in (probe_transactions, partial(probe_group, session_ms=SESSION_MS)):
            try:
                probe(self._settings)
            except NextclickError as error:
                yield Finding("Kafka", str(error), True)

    def _group(self, part: str, command: str, group: str, topic: str) -> Finding:
        members = len(self._cluster.members(group))
        found = self._progress(part, f"{members or 'None'} running", group, topic)
        return found if members else Finding(part, f"{found.text} Start `nextclick {command}`.", True)

    def _progress(self, part: str, who: str, group: str, *topics: str) -> Finding:
        places = self._cluster.places(*topics)
        starts, ends = self._cluster.starts(places), self._cluster.stable_ends(places)
        committed = self._cluster.committed(group, stable=False)
        offsets = {
            place: committed[place].offset if place in committed else starts[place] for place in places
        }
        for place, offset in offsets.items():
            if gap := offset_gap(place, offset, starts[place], max(offset, ends[place])):
                return Finding(part, f'{who}. {gap}; see "Gaps" in docs/operations.md.', True)
        seconds = self._longest_wait(offsets, ends)
        if seconds is None:
            return Finding(part, f"{who}; nothing is waiting.")
        waiting = sum(max(ends[place] - offset, 0) for place, offset in offsets.items())
        text = f"{who}; about {waiting:,} record(s) are waiting, the oldest for {_span(seconds)}."
        return Finding(part, text, seconds > BEHIND_SECONDS)

    def _longest_wait(self, offsets: Offsets, ends: Offsets) -> float | None:
        """Offsets alone would count transaction markers as waiting."""
        times: dict[tuple[str, int], int] = {}
        with closing(Reader(self._settings, offsets, max_partition_fetch_bytes=16_384)) as reader:
            for messages in reader.read_to(ends):
                for message in reversed(messages):
                    place = place_of(message)
                    times[place] = min(message.timestamp()[1], times.get(place, 2**63))
                if reader.reached({place: end for place, end in ends.items() if place not in times}):
                    break
        return max(time.time() - min(times.values()) / 1000, 0) if times else None

    def _generation(self, control: ControlState) -> Finding:
        wanted = control.wanted_generation
        committed = self._cluster.committed(self._topics.worker_group, stable=False)
        others = {owner.generation for each in committed.values() if (owner := ownership_of(each))} - {wanted}
        kept = {saved.generation for saved in Snapshots(self._settings).saved(LIVE, MODEL)} - {wanted}
        if not others or not control.generation:
            return Finding(
                "Model", f"Generation {wanted}." + (f" Also kept: {', '.join(sorted(kept))}." if kept else "")
            )
        text = f"Switching from generation {', '.join(sorted(others))} to {wanted}."
        seconds = (datetime.now(UTC) - control.generation.at).total_seconds()
        if seconds > SWITCH_SECONDS:
            return Finding(
                "Model", f"{text} That was asked {_span(seconds)} ago: see the workers' logs.", True
            )
        return Finding("Model", text)

    def _snapshots(self) -> Finding:
        snapshots = Snapshots(self._settings)
        saved = snapshots.saved(LIVE)
        # Whatever was learned since the newest snapshot must still be in the log.
        log = self._cluster.places(self._topics.observations)
        since_ms = saved[0].time_ns // 1_000_000 if saved else 0
        unsaved = self._longest_wait(self._cluster.offsets_at(log, since_ms), self._cluster.stable_ends(log))
        text = f"None in {snapshots.folder}."
        if saved:
            text = f"{len(saved)} in {snapshots.folder}; the newest is {_span(saved[0].age_seconds)} old."
        if unsaved and unsaved > self._settings.worker.snapshot_seconds * 3 + 60:
            advice = "Check that this is the workers' NEXTCLICK_SNAPSHOTS, and see their logs."
            return Finding("Snapshots", f"{text} {_span(unsaved)} of learning is in none. {advice}", True)
        return Finding("Snapshots", text)

    def _rejects(self) -> Finding:
        cluster, since_ms = self._cluster, int((datetime.now(UTC) - RECENT).timestamp() * 1000)
        places, inputs = cluster.places(self._topics.rejects), cluster.places(self._topics.clicks)
        starts, ends = cluster.offsets_at(places, since_ms), cluster.stable_ends(places)
        sample = {place: max(starts[place], end - REJECTS_SAMPLED) for place, end in ends.items()}
        values = [message.value() or b"" for message in read_range(self._settings, sample, ends)]
        rejects = []
        for value in values:
            with suppress(*UNREADABLE):
                rejects.append(msgspec.json.decode(value, type=Reject))
        if not rejects:
            return Finding("Rejects", "None in the last hour.")
        reason = Counter(reject.reason for reject in rejects).most_common(1)[0][0]
        example = next(reject for reject in reversed(rejects) if reject.reason == reason)
        count = len(rejects) + sum(sample.values()) - sum(starts.values())
        clicks = sum(cluster.stable_ends(inputs).values()) - sum(
            cluster.offsets_at(inputs, since_ms).values()
        )
        detail = f": {example.detail}" if example.detail else ""
        text = f"{count:,} in the last hour, beside {clicks:,} messages."
        text += f" Mostly {reason}, as at {example.origin}{detail}."
        return Finding("Rejects", text, count > clicks * TOLERATED_REJECTS)


def _redis(url: str | None, prefix: str) -> Finding:
    if not url:
        return Finding("Redis", "Not set, so lists go to Kafka alone.")
    try:
        asyncio.run(probe_redis(url, prefix))
    except RedisError as error:
        return Finding("Redis", unreachable(url, error), True)
    except NextclickError as error:
        return Finding("Redis", str(error), True)
    return Finding("Redis", "Reached; it runs our script, and a subscriber hears it.")


def _database(url: str | None) -> Finding:
    if not url:
        return Finding("Database", "Not set, so no sessions are stored.")
    try:
        with closing(Database(url)) as database, database.reading():
            return Finding("Database", "Reached.")
    except NextclickError as error:
        return Finding("Database", str(error), True)


def _span(seconds: float) -> str:
    """
    >>> _span(4.2), _span(300), _span(200_000)
    ('4 s', '5 min', '56 h')
    """
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
