"""Redis servers of a test's own, and a proxy that stands for a managed service's endpoint."""

import select
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import redis

from nextclick.stack.programs import install
from tests.hosts.harness import eventually
from tests.ports import free_port


@contextmanager
def redis_server(folder, *options):
    """Gives a client, which has the server's `port`, `url` and `process`."""
    port = free_port()
    command = [install() / "bin/redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options]
    command += ["--repl-diskless-sync-delay", 0, "--dbfilename", f"{port}.rdb"]
    with _running(command, folder, port) as client:
        yield client


@contextmanager
def sentinel(folder, primary):
    """It watches the primary under the name "shop", and decides alone."""
    port = free_port()
    config = folder / f"sentinel-{port}.conf"
    lines = ["bind 127.0.0.1", f"port {port}", f"sentinel monitor shop 127.0.0.1 {primary.port} 1"]
    config.write_text("\n".join([*lines, "sentinel down-after-milliseconds shop 1000"]))
    with _running([install() / "bin/redis-server", config, "--sentinel"], folder, port) as client:
        yield client


@contextmanager
def _running(command, folder, port):
    with (
        subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL) as server,
        redis.Redis("127.0.0.1", port, retry=None) as client,
    ):

        def answers():
            with suppress(redis.ConnectionError):
                return client.ping()

        try:
            eventually(answers)
            client.port, client.url = port, f"redis://127.0.0.1:{port}/0"
            client.process = server
            yield client
        finally:
            server.kill()


class Endpoint:
    """New connections go to the port in `target`. Open ones stay where they are."""

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self._peers, self._sockets, self._closed = {}, ExitStack(), False
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def drop_silently(self):
        """The open connections stay open, and nothing passes any more."""
        self._peers = {}

    def close(self):
        self._closed = True
        self._thread.join()
        self._listener.close()
        self._sockets.close()

    def _run(self):
        while not self._closed:
            peers = self._peers
            for ready in select.select([self._listener, *peers], [], [], 0.02)[0]:
                if ready is self._listener:
                    self._connect(self._sockets.enter_context(self._listener.accept()[0]))
                elif peers is self._peers and ready in peers and not _pass_on(ready, peers[ready]):
                    other = peers.pop(ready)
                    del peers[other]
                    other.close()

    def _connect(self, near):
        try:
            far = self._sockets.enter_context(socket.create_connection(("127.0.0.1", self.target)))
        except ConnectionError:
            near.close()
        else:
            self._peers |= {near: far, far: near}


def _pass_on(source, sink):
    with suppress(OSError):
        sink.sendall(data := source.recv(65536))
        return data
