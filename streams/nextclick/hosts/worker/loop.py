"""The loop that answers clicks, from one restore until a stop or a failure.

`step` reads clicks, `_answer` runs them through the engine, and commit.py commits the results.
"""

import logging
import secrets
import socket
import time
from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple, TypeVar

from confluent_kafka import KafkaError, KafkaException, Message

from nextclick.engine.output import Output
from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Reject
from nextclick.events.parse import Parser
from nextclick.hosts import IDLE_SECONDS
from nextclick.hosts.replica.generations import Switcher
from nextclick.hosts.replica.ownership import ownership_of
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.rounds import in_rounds
from nextclick.hosts.worker.backlog import Run, are_few_and_unrelated
from nextclick.hosts.worker.commit import Committer
from nextclick.hosts.worker.keying import KeyChecker
from nextclick.hosts.worker.membership import Membership
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.hosts.worker.quarantine import Quarantine
from nextclick.hosts.worker.redis_feed import Answered, RedisFeed
from nextclick.hosts.worker.takeover import take_over
from nextclick.kafka.clicks import forwarded_click, parse_clicks
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.control import ProblemReport
from nextclick.kafka.headers import reply_to
from nextclick.kafka.outputs import encode_recommendations, encode_sessions
from nextclick.kafka.reader import arrivals_of
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Records
from nextclick.settings import Settings
from nextclick.stores.redis_writer import RedisWriter

log = logging.getLogger(__name__)

T = TypeVar("T")

LEARN_SECONDS = 0.02  # between polls for other workers' observations
CHANGE_SECONDS = 0.001
SMALL_BATCH = 100
MAX_PAUSE_SECONDS = 0.002


class _Piece(NamedTuple):
    """Of a run. With `poison`, it is one message to set aside."""

    partition: int | None
    messages: list[Message]
    poison: Reject | None


class _Routed(NamedTuple):
    """Events to answer in one partition, each with its message and its arrival."""

    partition: int
    events: list[Event]
    messages: list[Message]
    arrivals: list[float]

    @classmethod
    def of(cls, partition: int, events: list[Event], messages: list[Message]) -> "_Routed":
        arrivals = arrivals_of(messages)
        if order := in_rounds(events, arrivals):
            return cls(partition, _at(events, order), _at(messages, order), _at(arrivals, order))
        return cls(partition, events, messages, arrivals)


class WorkerLoop:
    """Any `KafkaException` ends it, as the engine may then hold what was never committed."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        replica: Replica,
        switcher: Switcher,
        metrics: WorkerMetrics,
        redis: RedisWriter | None,
        quarantine: Quarantine,
        heartbeat: Callable[[], None],
        stopping: Callable[[], bool],
    ) -> None:
        self.name = f"{settings.prefix}.worker.{socket.gethostname()}.{secrets.token_hex(4)}"
        self._settings = settings
        self._topics = Topics(settings.prefix)
        self._cluster = cluster
        self._replica = replica
        self._switcher = switcher
        self._quarantine = quarantine
        self._heartbeat = heartbeat
        self._parser = Parser(settings.input)
        self._partitions = len(cluster.places(self._topics.clicks))
        self._keys = KeyChecker(settings, cluster, replica, metrics)
        self._learn_at = self._change_at = self._answering_seconds = 0.0
        self._redis = RedisFeed(settings, cluster, replica.engine, redis) if redis else None
        self._committer = Committer(settings, cluster, self.name, replica, metrics, stopping)
        self.membership = Membership(settings, cluster, self.name, self.commit, self._keys.merge)

    def close(self) -> None:
        self._committer.close()
        if self._redis:
            self._redis.close()
        self._keys.close()
        self.membership.close()

    @property
    def problem(self) -> str | None:
        """Why it is not ready."""
        return self._committer.problem or self.membership.problem

    @property
    def is_leader(self) -> bool:
        """The owner of partition 0 does the jobs that need doing only once."""
        return 0 in self.membership.owned

    def step(self) -> None:
        """Reads clicks, learns other workers' clicks, answers ours, and begins a commit if one is due."""
        refilling = self._redis is not None and self._redis.refill(self.commit)
        timeout = min(self._committer.seconds_left(), 0.002 if refilling else LEARN_SECONDS * 2)
        runs = self.membership.read(timeout if self._change_at else 0)
        if time.monotonic() >= self._learn_at:
            self._learn_at = 0.0 if self._replica.learn() else time.monotonic() + LEARN_SECONDS
        if time.monotonic() >= self._change_at:
            # A long load gets a slice between batches of clicks, and a fifth of the time however busy we are.
            more = self._replica.config.poll(max(CHANGE_SECONDS, self._answering_seconds / 4))
            self._change_at = 0.0 if more else time.monotonic() + LEARN_SECONDS
        began = time.monotonic()
        for together in self._batches(runs):
            self._answer(together)
        if self._redis:
            self._redis.send()
        spent = time.monotonic() - began
        if runs and self._change_at and sum(len(run.messages) for run in runs) < SMALL_BATCH:
            # An engine call costs as much as ten events, so wait for more. Redis's thread runs meanwhile.
            time.sleep(min(spent, MAX_PAUSE_SECONDS))
        self._answering_seconds = spent
        if self.membership.assigned is not None:
            self._take_over(self.membership.assigned)
        if not self._committer.seconds_left():
            self._begin_commit()

    def run_periodic(self) -> None:
        """The jobs that are due twice a second."""
        self._pass_on_changes()
        self._tick()
        if self._redis and self.membership.owned:
            self._redis.refresh(popular=self.is_leader)
        if self._switcher.ready():
            self.commit()
            self._switcher.finish()
            self._record_ownership()

    def commit(self) -> None:
        """Returns when all that the engine has learned is committed."""
        self._pass_on_changes()
        self._begin_commit()
        self._committer.wait()

    def _begin_commit(self) -> None:
        outbox = self._committer.outbox
        if outbox.offsets:
            outbox.control_messages += self._keys.control_messages
            self._keys.control_messages = []
        self._committer.begin(self.membership.group, self._redis.waiter() if self._redis else tuple)

    def _batches(self, runs: list[Run]) -> list[list[_Piece]]:
        """What to answer in each call to the engine. A few clicks of several partitions share one."""
        outbox, quarantine = self._committer.outbox, self._quarantine
        outbox.messages += sum(len(run.messages) for run in runs)
        outbox.size += sum(run.size for run in runs)
        pieces = [_Piece(run.partition, *each) for run in runs for each in quarantine.split(run.messages)]
        if are_few_and_unrelated(runs) and not any(quarantine.suspects(each.messages[0]) for each in pieces):
            return [pieces]
        return [[each] for each in pieces]

    def _answer(self, pieces: list[_Piece]) -> None:
        parts, read = [], []
        for partition, messages, poison in pieces:
            # A `NextclickError` here is a schema registry that is down, which is no fault of a message.
            with self._quarantine.blaming(messages, KafkaException, NextclickError):
                routed = self._route(partition, [] if poison else messages)
            if routed is None:
                break
            self._committer.outbox.rejects += [poison] if poison else []
            for home in sorted({*self.membership.advance(partition, messages), *routed}):
                parts.append(_Routed.of(home, *routed.get(home, ([], []))))
            read += messages
        if parts:
            with self._quarantine.blaming(read):
                self._process(parts)

    def _route(
        self, partition: int | None, messages: list[Message]
    ) -> dict[int, tuple[list[Event], list[Message]]] | None:
        """Parses the messages. Gives the events, each with its own, by the partition that answers them.

        None leaves them all for a merge of the partitions to read again.
        """
        if self.membership.is_held and partition is not None:
            return None
        events, indexes, rejects = parse_clicks(self._parser, messages)
        outbox, messages = self._committer.outbox, _at(messages, indexes)
        homes = self._keys.homes(partition, messages, events)
        if self._keys.needs_merge(messages, events) and partition is not None:
            self.membership.hold()
            self._record_ownership()  # the request for the merge needs a transaction
            return None
        outbox.rejects += rejects
        if homes is None:
            return {partition or 0: (events, messages)}
        for home in homes.keys() - self.membership.owned.keys():
            outbox.forwarded += [
                forwarded_click(self._topics.clicks, home, events[at], messages[at]) for at in homes.pop(home)
            ]
        return {home: (_at(events, chosen), _at(messages, chosen)) for home, chosen in homes.items()}

    def _process(self, parts: list[_Routed]) -> None:
        """Runs the engine, and queues the results for Redis and for the next commit."""
        partitions = chain.from_iterable([part.partition] * len(part.events) for part in parts)
        output = self._replica.engine.process(
            list(chain.from_iterable(part.events for part in parts)),
            partition=list(partitions) if parts[1:] else parts[0].partition,
            arrivals=list(chain.from_iterable(part.arrivals for part in parts)),
            record=True,
        )
        outbox, answers, asking = self._committer.outbox, encode_recommendations(output), output.answered
        messages = _at(list(chain.from_iterable(part.messages for part in parts)), output.positions)
        visitors = [event.visitor_id for event in asking]
        answered = Answered(asking, visitors, answers, output.profiles, list(map(reply_to, messages)))
        stop = 0
        for partition, events, _, arrivals in parts:
            start, stop = stop, stop + len(events)
            own = answered.part(bisect_left(output.positions, start), bisect_left(output.positions, stop))
            owned = self.membership.owned[partition]
            owned.idle_since = time.monotonic()
            if self._redis:
                self._redis.add(partition, owned.next_offset, events, own)
            outbox.offsets[partition] = owned.next_offset
            outbox.arrivals += arrivals
            outbox.recommendations.append(
                Records(self._topics.recommendations, own.visitors, own.answers, partition)
            )
        self._queue_sessions(output)
        outbox.rejects += output.rejects
        outbox.redeliveries += output.redeliveries
        outbox.size += sum(map(len, answers))

    def _queue_sessions(self, output: Output) -> None:
        visitors, values = [each.visitor_id for each in output.closed], encode_sessions(output)
        self._committer.outbox.sessions.append(Records(self._topics.sessions, visitors, values))

    def _pass_on_changes(self) -> None:
        """Puts a user's erased devices on the topic, for all else that holds them, and clears Redis."""
        config, outbox = self._replica.config, self._committer.outbox
        if self.membership.owned:
            if config.devices or config.refusal:
                self._record_ownership()  # a transaction needs an offset
            outbox.erasures += config.devices
            if config.refusal:
                text = f"Rows of {self._topics.catalog} were skipped. {config.refusal} Then send them again."
                outbox.control_messages.append(ProblemReport(datetime.now(UTC), "catalog", text))
            if self._redis:
                self._redis.erase(config.erased)
        if self.membership.owned or self.membership.standby:
            config.erased, config.devices, config.refusal = [], [], None

    def _tick(self) -> None:
        """Advances the stream time of idle partitions, but only where Kafka confirms that no click waits."""
        now, engine, clicks = time.monotonic(), self._replica.engine, self._topics.clicks
        idle = {
            at: owned for at, owned in self.membership.owned.items() if now - owned.idle_since >= IDLE_SECONDS
        }
        if not idle:
            return
        try:
            ends = self._cluster.ends((clicks, at) for at in idle)
        except KafkaException:
            ends = {}
        positions, outbox = self.membership.positions(), self._committer.outbox
        for partition, owned in idle.items():
            seconds, owned.idle_since = now - owned.idle_since, now
            if positions[partition] != ends.get((clicks, partition)):
                continue
            if positions[partition] > owned.next_offset:
                # Commit past trailing transaction markers, or their expiry would look like a gap.
                outbox.offsets[partition] = owned.next_offset = positions[partition]
                if self._redis:
                    self._redis.add(partition, owned.next_offset, [], Answered([], [], [], [], []))
                    self._redis.send()
            if engine.open_count(partition):
                self._queue_sessions(engine.tick(seconds, partition=partition, record=True))
                outbox.offsets[partition] = owned.next_offset

    def _take_over(self, partitions: list[int]) -> None:
        if self.membership.was_lost:
            self._committer.reconnect()
        if len(self._cluster.places(self._topics.clicks)) != self._partitions:
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_PARTITION, "The partition count has changed"))
        first = self._cluster.committed(self._topics.worker_group, stable=False).get((self._topics.clicks, 0))
        if owner := ownership_of(first):
            self._keys.check_count(owner.partitions, self._partitions)
        offsets = take_over(self._settings, self._cluster, self._replica, partitions, self._heartbeat)
        self.membership.start(offsets)
        if self._redis:
            self._redis.start(offsets)
        self._record_ownership()
        log.info("Answering", extra={"worker": self.name, "partitions": partitions})

    def _record_ownership(self) -> None:
        """Makes the next commit write our name with each offset, so that the next owner can fence us."""
        for partition, owned in self.membership.owned.items():
            self._committer.outbox.offsets[partition] = owned.next_offset


def _at(values: list[T], places: list[int]) -> list[T]:
    return [values[place] for place in places]
