"""One installation's topics and database, with agents as real processes."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request

import msgspec
from confluent_kafka import TopicPartition

from nextclick.kafka.clients import make_consumer, make_producer
from nextclick.kafka.topics import Topics, ensure_topics
from nextclick.settings import load_settings
from nextclick.stores.database import Database, DatabaseUnavailable
from nextclick.stores.reader import SqlReader

AGENTS = ("-m", "nextclick", "agents", "--monitor-port", "0")


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


class Program(subprocess.Popen):
    def __init__(self, arguments, environment, log):
        self.log = log
        with log.open("w") as file:
            super().__init__(
                [sys.executable, *arguments],
                env={**os.environ, **environment},
                cwd=log.parent,
                stdout=file,
                stderr=file,
            )

    def output(self):
        return self.log.read_text()

    def get(self, path):
        """The status and text of a page of its monitor."""
        wait_until(lambda: '"monitor"' in self.output() or self.poll() is not None)
        address = next(
            json.loads(line)["monitor"] for line in self.output().splitlines() if '"monitor"' in line
        )
        try:
            with urllib.request.urlopen(address + path) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


class Site:
    def __init__(self, environment, folder):
        self.environment = {
            "NEXTCLICK_WORKER_PARTITIONS": "3",
            "NEXTCLICK_LIBRDKAFKA": '{"session.timeout.ms": 6000}',
            **environment,
        }
        self.settings = load_settings(environ=self.environment)
        self.topics = Topics(self.settings.prefix)
        ensure_topics(self.settings)
        self.database = Database(self.settings.database)
        self.reader = SqlReader(self.database)
        self._folder, self._programs, self._producer = folder, [], None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for program in self._programs:
            program.kill()
            program.wait()
            print(program.output())
        self.database.close()

    def start(self, *arguments, **variables):
        log = self._folder / f"{len(self._programs)}.log"
        self._programs.append(Program(arguments or AGENTS, {**self.environment, **variables}, log))
        return self._programs[-1]

    def publish(self, topic, values, abort=False):
        """In one transaction, as a worker does."""
        if self._producer is None:
            fixed = {"transactional.id": self.settings.prefix}
            self._producer = make_producer(self.settings, fixed, retry_backoff_ms=10)
            self._producer.init_transactions(60)
        self._producer.begin_transaction()
        for value in values:
            data = value if isinstance(value, bytes) else msgspec.json.encode(value)
            self._producer.produce(topic, data, getattr(value, "visitor_id", "key"))
        assert self._producer.flush(60) == 0
        (self._producer.abort_transaction if abort else self._producer.commit_transaction)(60)

    def stored(self):
        try:
            return self.reader.summary(results=False, kinds=()).total().sessions
        except DatabaseUnavailable:
            return 0

    def await_commits(self, group="agents"):
        """Waits until the group has committed the very end of the sessions, markers and all."""
        consumer = make_consumer(self.settings, f"{self.settings.prefix}.{group}")
        partitions = [TopicPartition(self.topics.sessions, number) for number in range(3)]
        wait_until(
            lambda: all(
                max(at.offset, 0) == consumer.get_watermark_offsets(at, 30)[1]
                for at in consumer.committed(partitions, 30)
            )
        )
        consumer.close()
