"""The garbage collector's settings. Events make almost no cycles, yet a collection walks every session."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Allocations between collections. A server collects more often, to keep each pause short.
BATCHES, AGENTS, SERVER = 500_000, 200_000, 50_000


@contextmanager
def rare_collections(allocations: int = BATCHES) -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(allocations, 20, 100)
    try:
        yield
    finally:
        gc.freeze()  # and thawed into the oldest generation, or the next allocation would walk them all
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        atexit.register(gc.freeze)  # skips the collection at exit


def freeze_heap() -> None:
    """Later collections skip all that exists now, such as a restored engine."""
    gc.freeze()


def collect_frozen_heap() -> None:
    """Frees a discarded engine before the next one is restored."""
    gc.unfreeze()
    gc.collect()
