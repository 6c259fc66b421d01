"""An installation on the real servers, with workers as real processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import msgspec
from confluent_kafka import TopicCollection, TopicPartition, murmur2
from prometheus_client.parser import text_string_to_metric_families

from nextclick import Engine, Event, Recommendation, Reject, Session
from nextclick.kafka.clients import make_producer
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.reader import Reader
from nextclick.kafka.topics import Topics, ensure_topics
from nextclick.settings import load_settings
from nextclick.simulator import TravelSite
from nextclick.stores.redis_reader import RedisReader

START = datetime(2024, 5, 1, 10, tzinfo=UTC)
PATIENCE_SECONDS = 150


def view(visitor, item, seconds=0, **fields):
    return Event(visitor, fields.pop("type", "view"), START + timedelta(seconds=seconds), item, **fields)


def traffic(visitors, seed=0):
    return list(TravelSite(seed).events(visitors, start=START, days=1))


def answerable(events):
    return [event for event in events if event.type != "impression"]


def eventually(condition, what=None):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited in vain for {what or condition}"
        time.sleep(0.05)
    return result


@contextmanager
def flowing(site, events):
    """Sends a few events at a time, so that transactions are under way, and the rest at the end."""
    done, futures = threading.Event(), []

    def send():
        for start in range(0, len(events), 2):
            futures.append(site.publisher.events(events[start : start + 2]))
            done.wait(0.02)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    for future in futures:
        future.result()


class Process:
    """A worker, or the agents."""

    def __init__(self, environment, log_path, arguments, program=("-m", "nextclick")):
        self.log_path = log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, *arguments], env=environment, stderr=log
            )

    @property
    def text(self):
        return self.log_path.read_text()

    def logged(self, message):
        lines = [json.loads(line) for line in self.text.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if message in line["message"]]

    def await_log(self, message, count=1):
        def found():
            assert self.process.poll() is None, self.text
            return self.logged(message)[count - 1 :]

        return eventually(found, f"{message!r} in {self.log_path}")[-1]

    def get(self, path):
        try:
            answer = build_opener(ProxyHandler({})).open(self.await_log("Started")["monitor"] + path)
        except HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read().decode()

    def metric(self, name, **labels):
        samples = [
            each
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for each in family.samples
        ]
        return sum(
            each.value
            for each in samples
            if each.name == f"nextclick_{name}" and labels.items() <= each.labels.items()
        )

    @property
    def events_learned(self):
        return self.metric("state_size", kind="events_learned")

    def await_exit(self):
        """Its last line."""
        assert self.process.wait(PATIENCE_SECONDS) == 1, self.text
        assert "Traceback" not in self.text, self.text
        return self.text.splitlines()[-1]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.text

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)


class Site:
    def __init__(self, environment, folder, partitions, **variables):
        variables = {"worker_partitions": partitions, **variables}
        self.environment = {
            **os.environ,
            **environment,
            **{f"NEXTCLICK_{name.upper()}": str(value) for name, value in variables.items()},
        }
        self.settings = load_settings(environ=self.environment)
        self.topics = Topics(self.settings.prefix)
        self.folder = folder
        ensure_topics(self.settings)
        self.cluster = Cluster(self.settings)
        self.publisher = Publisher(self.settings, timeout_seconds=PATIENCE_SECONDS)
        self._processes = []
        self._readers = {}

    def close(self):
        for process in self._processes:
            process.kill()
            print(f"--- {process.log_path.name}\n{process.text}")
        for reader, _ in self._readers.values():
            reader.close()
        self.publisher.close(0)

    def start(self, *arguments, **options):
        log_path = self.folder / f"{arguments[0]}-{len(self._processes)}.log"
        self._processes.append(Process(self.environment, log_path, arguments, **options))
        return self._processes[-1]

    def make_again(self, topic):
        """Deletes the topic, and makes a new one of that name."""

        def current_id():
            """`Cluster.topic_id` would wait for a topic that is gone."""
            answer = self.cluster.admin.describe_topics(TopicCollection([topic]))[topic]
            return None if answer.exception() else str(answer.result().topic_id)

        before = self.cluster.topic_id(topic)
        self.cluster.admin.delete_topics([topic])[topic].result()
        eventually(lambda: current_id() != before)
        ensure_topics(self.settings)

    def start_worker(self, *arguments, wait=True):
        worker = self.start("worker", *arguments)
        if wait:
            worker.await_log("Answering")
        return worker

    def run(self, *arguments, status=0):
        """A command's output."""
        command = [sys.executable, "-m", "nextclick", *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def write(self, name, events):
        path = self.folder / name
        path.write_bytes(msgspec.json.Encoder().encode_lines(events))
        return path

    def send(self, events):
        self.publisher.events(events).result()

    def send_raw(self, records, topic=None, headers=None):
        """Each record is a key, a value or event, and a partition."""
        producer, failures = make_producer(self.settings), []
        for key, value, partition in records:
            value = msgspec.json.encode(value) if isinstance(value, Event) else value
            producer.produce(
                topic or self.topics.clicks,
                value,
                key,
                partition,
                headers=headers,
                on_delivery=lambda error, _: failures.append(error),
            )
        assert producer.flush(PATIENCE_SECONDS) == 0
        assert not any(failures)

    def messages(self, topic):
        """All that a committed reader can see by now."""
        places = self.cluster.places(topic)
        if topic not in self._readers:
            self._readers[topic] = Reader(self.settings, {}), []
        reader, seen = self._readers[topic]
        starts = self.cluster.starts(place for place in places if place not in reader.positions)
        if starts:
            reader.add(starts)
        for messages in reader.read_to(self.cluster.stable_ends(places)):
            seen += messages
        return seen

    def _decoded(self, topic, kind, at_least):
        eventually(lambda: len(self.messages(topic)) >= at_least, f"{at_least} records on {topic}")
        return [msgspec.json.decode(message.value(), type=kind) for message in self.messages(topic)]

    def recommendations(self, at_least=0):
        return self._decoded(self.topics.recommendations, Recommendation, at_least)

    def sessions(self, at_least=0):
        return self._decoded(self.topics.sessions, Session, at_least)

    def rejects(self, at_least=0):
        return self._decoded(self.topics.rejects, Reject, at_least)

    def settle(self):
        """Waits until the workers have committed every click that was sent."""
        ends = {
            place: end
            for place, end in self.cluster.ends(self.cluster.places(self.topics.clicks)).items()
            if end
        }

        def done():
            committed = self.cluster.committed(self.topics.worker_group)
            return all(place in committed and committed[place].offset >= end for place, end in ends.items())

        eventually(done, "the clicks to be committed")
        for topic in (self.topics.recommendations, self.topics.sessions):
            ends = self.cluster.ends(self.cluster.places(topic))
            eventually(
                lambda ends=ends: all(end >= ends[at] for at, end in self.cluster.stable_ends(ends).items())
            )

    def close_all_sessions(self, events):
        """Sends each partition one event dated long after `events`, and returns those."""
        late = max(event.timestamp for event in events) + timedelta(days=1)
        count = len(self.cluster.places(self.topics.clicks))
        names = {murmur2(name.encode(), count): name for name in (f"closer-{n}" for n in range(100))}
        closers = [Event(name, "enter", late, event_id=name) for name in names.values()]
        self.send(closers)
        self.settle()
        return closers

    def delete_records(self, topic, partition, before):
        """What retention does."""
        for answer in self.cluster.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            answer.result()

    def redis(self, method, *arguments):
        return ask_redis(self.settings, method, *arguments)


def ask_redis(settings, method, *arguments):
    async def ask():
        reader = RedisReader(settings.redis, settings.prefix)
        try:
            return await getattr(reader, method)(*arguments)
        finally:
            await reader.close()

    return asyncio.run(ask())


def outline(sessions):
    """Sessions as what any clean run must agree on, whatever lists it showed."""
    return Counter(
        (
            each.visitor_id,
            each.started_at,
            each.ended_at,
            each.event_count,
            tuple(event.event_id for event in each.events),
        )
        for each in sessions
    )


def clean_sessions(events):
    engine = Engine()
    return engine.learn(events).sessions + engine.close_sessions().sessions


def assert_each_counted_once(site, events):
    closers = site.close_all_sessions(events)
    recommendations, sessions = site.recommendations(), site.sessions()
    assert Counter(each.event_id for each in recommendations) == Counter(
        event.event_id for event in answerable(events + closers)
    )
    assert outline(sessions) == outline(clean_sessions(events))
    shown = {each.recommendation_id: each.item_ids for session in sessions for each in session.lists}
    assert shown == {
        each.recommendation_id: tuple(item.item_id for item in each.items)
        for each in recommendations
        if not each.visitor_id.startswith("closer")
    }
    return events + closers
