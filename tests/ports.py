"""Ports for servers that a test starts in other processes."""

import os
import socket
from contextlib import suppress
from itertools import cycle

# Below those that the system gives out, or a client could take one before its server starts.
_FIRST = 20_000 + 500 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 24)
_PORTS = cycle(range(_FIRST, _FIRST + 500))


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port
