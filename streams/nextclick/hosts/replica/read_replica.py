"""A read-only replica in a thread of its own, for a process that answers no clicks."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from confluent_kafka import KafkaException

from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.hosts.replica.generations import Switcher
from nextclick.hosts.replica.replica import Replica
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.05
RETRY_SECONDS = 3
CHECK_SECONDS = 30


class ReadReplica:
    """Holds what the workers hold, as of their last commits. It needs their snapshots folder, to read.

    `problem` says why it is not current, and is None when it is. It tries again by itself.
    """

    def __init__(self, settings: Settings) -> None:
        self.problem: str | None = "The model is being loaded."
        self._settings = settings
        self._engine: Engine | None = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="read-replica", daemon=True)
        self._thread.start()

    @contextmanager
    def engine(self) -> Iterator[Engine]:
        """Blocks updates meanwhile, so be quick. Raises `NextclickError` until the first one is loaded."""
        with self._lock:
            if self._engine is None:
                raise NextclickError(self.problem)
            yield self._engine

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow(Cluster(self._settings))
            except (KafkaException, NextclickError) as error:
                if (problem := explain(error)) != self.problem:
                    log.warning("Cannot follow the workers", extra={"cause": problem})
                self.problem = problem
                self._stopping.wait(RETRY_SECONDS)

    def _follow(self, cluster: Cluster) -> None:
        """Returns when stopped, or when the partitions have changed."""
        with (
            closing(Replica.restore(self._settings, cluster)) as replica,
            closing(Switcher(self._settings, cluster, replica)) as switcher,
        ):
            for _ in replica.catch_up():
                if self._stopping.is_set():
                    return
            self._engine, self.problem = replica.engine, None
            busy, check_at = False, time.monotonic() + CHECK_SECONDS
            while not self._stopping.wait(0.001 if busy else PAUSE_SECONDS):
                with self._lock:
                    busy = replica.poll()
                    if switcher.ready():
                        switcher.finish()
                if time.monotonic() >= check_at:
                    check_at = time.monotonic() + CHECK_SECONDS
                    if cluster.places(Topics(self._settings.prefix).observations) != replica.places:
                        return
