"""What the Kafka benchmarks share: fresh servers, processes to measure, and a log to send."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from nextclick.events.log import read_log
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.reader import Reader
from nextclick.kafka.send import batched, publish_all
from nextclick.kafka.topics import Topics, ensure_topics
from nextclick.settings import load_settings
from nextclick.stack.stack import temporary_stack

PEERS = Path(__file__).with_name("peers")
PATIENCE_SECONDS = 300


def first_events(log_path, count):
    with read_log([log_path]) as log:
        return list(islice(chain.from_iterable(log.events()), count))


def spread(figures, form):
    """The median, and the range."""
    return f"{statistics.median(figures):{form}} ({min(figures):{form}} to {max(figures):{form}})"


def wait_for(condition, pause=0.05):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            sys.exit(f"Waited {PATIENCE_SECONDS} s in vain.")
        time.sleep(pause)
    return result


class Process:
    def __init__(self, command, environment, log_path):
        self._log_path = log_path
        with log_path.open("w") as log:
            self.process = psutil.Popen(command, env=environment, cwd=log_path.parent, stdout=log, stderr=log)

    @property
    def cpu_seconds(self):
        """Of all its threads, and of the children that have ended."""
        self.check()
        return sum(self.process.cpu_times()[:4])

    def check(self):
        if self.process.poll() is not None:
            sys.exit(f"{self.process.args} has ended:\n{self._log_path.read_text()}")

    @property
    def output(self):
        self.check()
        return self._log_path.read_text()

    def logged(self, message):
        lines = [json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["message"] == message]

    @property
    def partitions(self):
        return [{"partitions": []}, *self.logged("Answering")][-1]["partitions"]

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()


class Rig:
    def __init__(self, variables, folder, stack):
        self.environment = {**os.environ, **variables}
        self.settings = load_settings(environ=self.environment)
        self.topics = Topics(self.settings.prefix)
        self.partitions = ensure_topics(self.settings)[self.topics.clicks]
        self.cluster = Cluster(self.settings)
        self.folder = folder
        self._stack = stack

    def under(self, prefix, **variables):
        """The same servers, with topics, keys and snapshots of its own."""
        (folder := self.folder / prefix).mkdir()
        return Rig(self.environment | _named({"prefix": prefix, **variables}), folder, self._stack)

    def start(self, *command):
        log_path = self.folder / f"{time.monotonic_ns()}.log"
        return self._stack.enter_context(
            closing(Process(list(map(str, command)), self.environment, log_path))
        )

    def start_workers(self, count):
        """Returns when they have shared out the partitions."""
        workers = [self.start(sys.executable, "-m", "nextclick", "worker") for _ in range(count)]
        wait_for(lambda: all(len(worker.partitions) == self.partitions // count for worker in workers))
        return workers

    def run(self, *arguments):
        subprocess.run(
            [sys.executable, "-m", "nextclick", *map(str, arguments)], env=self.environment, check=True
        )

    def send(self, events):
        with Publisher(self.settings, linger_ms=10) as publisher:
            publish_all(publisher.events, batched(events))

    def written(self, topic):
        """Records and transaction markers."""
        return sum(self.cluster.stable_ends(self.cluster.places(topic)).values())

    def settle(self):
        """Waits until the workers have committed every click."""
        total, done = self.written(self.topics.clicks), 0
        while done < total:
            done = wait_for(lambda before=done: (now := self.committed()) > before and now, 0.2)
            time.sleep(0.2)

    def committed(self):
        return sum(each.offset for each in self.cluster.committed(self.topics.worker_group).values())

    def reader(self, topic):
        starts = self.cluster.starts(self.cluster.places(topic))
        return self._stack.enter_context(closing(Reader(self.settings, starts)))

    def values(self, topic):
        reader = self.reader(topic)
        for messages in reader.read_to(self.cluster.ends(reader.positions)):
            yield from (message.value() for message in messages)


def _named(variables):
    return {f"NEXTCLICK_{name.upper()}": str(value) for name, value in variables.items()}


@contextmanager
def fresh_rig(**variables):
    """`variables` are settings, as `worker_partitions=1`."""
    with temporary_stack() as servers, TemporaryDirectory() as folder, ExitStack() as stack:
        servers.start("kafka", "redis")
        yield Rig({**servers.variables, **_named(variables)}, Path(folder), stack)
