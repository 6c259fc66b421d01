"""Writing a snapshot from a forked child, which sees the engine as it was while the parent goes on."""

import gc
import os
import signal
from collections.abc import Callable
from contextlib import suppress

import msgspec


def fork_writer(write: Callable[[], object], keep_descriptor: int | None = None) -> int:
    """Calls `write` in a child, and returns its process id at once. Its exit status is 0 if it succeeds."""
    if child := os.fork():
        return child
    try:
        # A collection would copy every page, and finalise clients whose threads do not exist here.
        gc.disable()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        # The parent's sockets and locks must not outlive it. They are listed, as there may be no limit.
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {0, 1, 2, keep_descriptor}:
            with suppress(OSError):
                os.close(descriptor)
        os.nice(5)
        write()
        os._exit(0)
    except Exception as error:
        # Not through `logging`: another thread may have held its lock at the fork.
        os.write(
            2, msgspec.json.encode({"level": "error", "logger": __name__, "message": str(error)}) + b"\n"
        )
    finally:
        os._exit(1)
