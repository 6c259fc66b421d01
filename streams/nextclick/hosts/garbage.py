"""Python's garbage collector, told to wait."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """Events make no cycles, yet by default Python keeps walking all open sessions to look for some."""
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        atexit.register(gc.freeze)  # nor need it walk them as the process ends
