"""When a worker takes snapshots."""

import logging
import time

from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.replica.scrubbing import Scrubber
from nextclick.hosts.replica.snapshots import KEPT, LIVE, Progress, Snapshots
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.settings import Settings

log = logging.getLogger(__name__)

CHECK_SECONDS = 10
# Even with nothing new, so that other generations' files expire.
MAX_INTERVAL_SECONDS = 86_400


class SnapshotSchedule:
    """Counts from the newest file in the folder, so that a restart or a new leader delays no snapshot."""

    def __init__(self, settings: Settings, metrics: WorkerMetrics) -> None:
        self._snapshots = Snapshots(settings)
        self._snapshots.prepare()
        self._scrubber = Scrubber(settings)
        self._seconds = settings.worker.snapshot_seconds
        self._metrics = metrics
        self._check_at = 0.0
        self._tried_at = time.time()
        self._failed = False
        self._taken: Progress | None = None
        self._repeats = 0

    def due(self, replica: Replica, *, is_leader: bool) -> bool:
        self._record_result(self._snapshots.wait())
        if self._snapshots.busy:
            return False
        if replica.skipped_gaps:
            return True
        if time.monotonic() < self._check_at:
            return False
        self._check_at = time.monotonic() + min(CHECK_SECONDS, self._seconds / 2)
        if is_leader:
            self._scrubber.poll(replica)
        saved = self._snapshots.saved(LIVE)
        if saved:
            self._metrics.snapshot_time.set(saved[0].time_ns / 1e9)
        age = saved[0].age_seconds if saved and not self._failed else time.time() - self._tried_at
        # Until every file that is kept is current, as the older ones may hold a visitor who was erased.
        stale = replica.current_progress() != self._taken or self._repeats < KEPT - 1
        return is_leader and age >= (self._seconds if stale else MAX_INTERVAL_SECONDS)

    def take(self, replica: Replica) -> None:
        """Only between transactions."""
        began, self._tried_at = time.perf_counter(), time.time()
        progress = replica.current_progress()
        self._repeats = self._repeats + 1 if progress == self._taken else 0
        self._taken, replica.skipped_gaps = progress, False
        self._snapshots.write_in_child(replica.engine, self._taken)
        self._metrics.snapshot_pause.set(time.perf_counter() - began)

    def take_last(self, replica: Replica) -> None:
        self._scrubber.close()
        self._record_result(self._snapshots.wait(block=True))
        # Our own last batches too, or their expiry would look like a gap after a long stop.
        list(replica.catch_up_observations())
        progress = replica.current_progress()
        if progress != self._taken and (progress.numbers or replica.engine.catalog):
            self._snapshots.write(replica.engine, progress)
            self._record_result(True)

    def _record_result(self, written: bool | None) -> None:
        if written is None:
            return
        self._failed, self._check_at = not written, 0.0
        if written:
            log.info("Wrote a snapshot")
        else:
            self._taken = None
            log.error("Could not write a snapshot; check the folder's room and the machine's memory")
