"""Switching a replica to another generation of the model, with no event missed or learned twice."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime

from confluent_kafka import KafkaException

from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.hosts.replica.observations import ObservationBatch
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.replica.snapshots import LIVE, MODEL, Progress, Snapshots
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.config_reader import read_control
from nextclick.kafka.control import FIRST_GENERATION, Generation
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.reader import Gap
from nextclick.settings import Settings

log = logging.getLogger(__name__)

# Once the new generation is this close, the worker stops answering while it learns the rest.
CAUGHT_UP_EVENTS = 20_000


def announce(settings: Settings, name: str | None) -> Generation:
    """Tells every worker to use the named generation, or with None the one before the present."""
    control, snapshots = read_control(settings, Cluster(settings)), Snapshots(settings)
    if name is None:
        if not control.generation:
            raise NextclickError("The workers have never switched, so there is nothing to go back to.")
        name = control.generation.previous
    known = sorted({FIRST_GENERATION, *(saved.generation for saved in snapshots.saved(LIVE, MODEL))})
    if name not in known:
        raise NextclickError(f"{snapshots.folder} has no generation {name}. Choose from: {', '.join(known)}.")
    again = control.generation if name == control.wanted_generation else None
    message = Generation(datetime.now(UTC), name, again.previous if again else control.wanted_generation)
    with Publisher(settings) as publisher:
        publisher.control(message).result()
    return message


class Switcher:
    """Loads the wanted generation in a thread, as a shadow that catches up with the live one."""

    def __init__(self, settings: Settings, cluster: Cluster, live: Replica) -> None:
        self._settings = settings
        self._cluster = cluster
        self._live = live
        self._wanted: Generation | None = None
        self._shadow: _Shadow | None = None

    def ready(self) -> bool:
        """Whether `finish` is due."""
        if self._wanted is not self._live.control.generation:
            self.close()
            self._wanted = self._live.control.generation
            if self._wanted and self._wanted.name != self._live.progress.generation:
                self._shadow = _Shadow(self._settings, self._cluster, self._live, self._wanted.name)
        if self._shadow is None or self._shadow.thread.is_alive():
            return False
        if self._shadow.replica is None:
            log.error("Cannot switch to generation %s. %s", self._shadow.name, self._shadow.failure)
            self._shadow = None
            return False
        numbers = self._shadow.replica.progress.numbers
        return all(number <= self._live.number(partition) for partition, number in numbers.items())

    def switch_now(self) -> Iterator[None]:
        """Switches before any click is answered. Yields regularly while it waits."""
        while not self.ready():
            if self._shadow is None:
                return
            self._live.poll(0.05)
            yield
        self.finish()

    def finish(self) -> None:
        """Swaps the models. Call it only when all that the live engine has learned is committed."""
        shadow, self._shadow = self._shadow, None
        assert shadow and shadow.replica
        with closing(shadow.replica):
            shadow.catch_up(shadow.replica)
            # The swap drops the sources that no rule names, and topics are not read in a common order.
            list(self._live.config.catch_up())
            self._live.engine.adopt(shadow.replica.engine)
        self._live.progress.generation = shadow.name
        log.info("Switched the model", extra={"generation": shadow.name})

    def close(self) -> None:
        if shadow := self._shadow:
            shadow.cancelled = True
            shadow.thread.join()
            if shadow.replica:
                shadow.replica.close()
        self._shadow = None


class _Shadow:
    def __init__(self, settings: Settings, cluster: Cluster, live: Replica, name: str) -> None:
        self.name = name
        self.replica: Replica | None = None
        self.failure = "See the worker's log."
        self.cancelled = False
        self._live = live
        self._ahead: list[ObservationBatch] = []
        self.thread = threading.Thread(target=self._run, args=(settings, cluster), name="switch", daemon=True)
        self.thread.start()

    def catch_up(self, replica: Replica) -> None:
        """Applies the batches that the live replica has had by now, and none after them."""
        goal = dict(self._live.progress.numbers)
        while not self.cancelled:
            replica.apply([each for each in self._ahead if each.number <= goal.get(each.partition, 0)])
            self._ahead = [each for each in self._ahead if each.number > goal.get(each.partition, 0)]
            if all(replica.number(partition) >= number for partition, number in goal.items()):
                return
            replica.config.poll(0.05)
            self._ahead += replica.fetch(0.05)

    def _run(self, settings: Settings, cluster: Cluster) -> None:
        replica = None
        try:
            replica = Replica(settings, cluster, self._load(settings))
            list(replica.config.catch_up())
            learned = -CAUGHT_UP_EVENTS
            while replica.observed_events - learned >= CAUGHT_UP_EVENTS:
                learned = replica.observed_events
                self.catch_up(replica)
        except (NextclickError, KafkaException) as error:
            cause = error.what if isinstance(error, Gap) else explain(error)
            self.failure = f"{cause.rstrip('.')}. Switch again, or make a new one with `nextclick backfill`."
            if replica:
                replica.close()
        else:
            self.replica = replica

    def _load(self, settings: Settings) -> tuple[Engine, Progress] | None:
        snapshots = Snapshots(settings)
        saved = snapshots.load(snapshots.saved(LIVE, MODEL, generation=self.name))
        # The first generation is an empty model and the whole log.
        if saved is None and self.name != FIRST_GENERATION:
            raise NextclickError(f"{snapshots.folder} has no whole snapshot of it")
        return saved
