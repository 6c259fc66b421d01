"""Erasing visitors from the snapshots that no worker replaces: of other generations, or stopped backfills.

That takes a second engine, so it runs as a process of its own, which delays no click and frees its memory.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import closing

from confluent_kafka import KafkaException

from nextclick.changes import apply_changes
from nextclick.engine.engine import Engine
from nextclick.engine.snapshot.reader import SnapshotReader
from nextclick.errors import NextclickError
from nextclick.hosts.replica.replica import Replica, positions_of
from nextclick.hosts.replica.snapshots import LIVE, MODEL, UNFINISHED, Progress, Saved, Snapshots
from nextclick.kafka.clients import explain
from nextclick.kafka.config_reader import ConfigReader
from nextclick.kafka.topics import Topics
from nextclick.monitoring.logs import configure_logs
from nextclick.settings import Settings

log = logging.getLogger("nextclick.hosts.replica.scrubbing")  # also when it runs as the main module


class Scrubber:
    """Starts that process when the erasures or the files have changed, at most every other snapshot."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._child: subprocess.Popen[bytes] | None = None
        self._scrubbed: tuple[int, list[Saved]] | None = None
        self._start_at = 0.0

    def poll(self, replica: Replica) -> None:
        if self._child:
            if self._child.poll() is None:
                return
            if self._child.returncode:
                log.error("Could not erase visitors from old snapshots; it will be tried again")
                self._scrubbed = None
            self._child = None
        offset = replica.config.reader.positions.get((Topics(self._settings.prefix).erasures, 0), 0)
        if not offset or time.monotonic() < self._start_at:
            return
        files = self._idle_files(replica.progress.generation)
        if files and (offset, files) != self._scrubbed:
            self._scrubbed = offset, files
            self._start_at = time.monotonic() + 2 * self._settings.worker.snapshot_seconds
            # The settings go by a pipe, as they may hold passwords.
            self._child = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE)
            assert self._child.stdin
            with self._child.stdin as pipe:
                pickle.dump((self._settings, files), pipe)

    def close(self) -> None:
        if self._child:
            self._child.terminate()
            self._child.wait()

    def _idle_files(self, in_use: str) -> list[Saved]:
        """A backfill that is still at work saves more often than workers do."""
        seconds = self._settings.worker.snapshot_seconds
        return [
            saved
            for saved in Snapshots(self._settings).saved(LIVE, MODEL, UNFINISHED)
            if (saved.age_seconds > seconds if saved.kind == UNFINISHED else saved.generation != in_use)
        ]


def scrub(settings: Settings, saved: Saved) -> None:
    """Applies the erasures that came after the file was written. It keeps its name, and so its age."""
    with saved.path.open("rb") as file:
        snapshot = SnapshotReader(file)
        progress, topic = snapshot.record("worker", Progress), Topics(settings.prefix).erasures
        positions, ids = positions_of(progress), progress.topic_ids
        with closing(ConfigReader(settings, [topic], positions, topic_ids=ids)) as reader:
            changes = [each for each in reader.catch_up() if each.erasures]
        if not changes:
            return
        # With its own settings, or it would lose what the present ones do not run.
        engine = Engine.restore(snapshot)
    for each in changes:
        apply_changes(engine, each)
    if not reader.replaced:  # or a switch to this file would miss that gap
        progress.positions = [(*place, offset) for place, offset in (positions | reader.positions).items()]
    Snapshots(settings).rewrite(saved, engine, progress)
    log.info("Erased visitors from a snapshot", extra={"file": saved.path.name})


def _main() -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(1))  # so that a partial file is deleted
    os.nice(10)
    configure_logs()
    settings, files = pickle.load(sys.stdin.buffer)
    status = 0
    for saved in files:
        try:
            scrub(settings, saved)
        except FileNotFoundError:
            continue
        except (NextclickError, KafkaException, OSError) as error:
            log.error("Skipped a snapshot", extra={"file": saved.path.name, "cause": explain(error)})
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(_main())
