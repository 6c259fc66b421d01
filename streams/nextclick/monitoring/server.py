"""`/metrics`, `/healthz` and `/readyz`, served from a thread."""

import errno
import socket
import threading
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from nextclick.errors import NextclickError

FIRST_PORT = 9464
Problems = Callable[[], Iterable[str]]


def new_registry() -> CollectorRegistry:
    """A registry that already reports the process's CPU time and memory."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


class Monitor:
    """Serves from the moment it is made. With no `port` it takes the first free one from 9464.

    `/readyz` fails while `problems` lists any, and `/healthz` while `faults` does: a restart fixes those.
    """

    def __init__(
        self,
        host: str,
        port: int | None,
        registry: CollectorRegistry,
        problems: Problems,
        faults: Problems = tuple,
    ) -> None:
        ports = [*range(FIRST_PORT, FIRST_PORT + 32), 0] if port is None else [port]
        self._server = _listen(host, ports, _handler(registry, {"/readyz": problems, "/healthz": faults}))
        self.port: int = self._server.server_address[1]
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.25,), name="monitor", daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _handler(registry: CollectorRegistry, checks: dict[str, Problems]) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, generate_latest(registry), CONTENT_TYPE_LATEST)
            elif path in checks:
                found = "\n".join(checks[path]())
                self._answer(503 if found else 200, f"{found or 'ok'}\n".encode())
            else:
                self._answer(404, b"Try /metrics, /healthz or /readyz.\n")

        def _answer(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, so requests are not logged."""

    return Handler


def _listen(host: str, ports: list[int], handler: type[BaseHTTPRequestHandler]) -> ThreadingTCPServer:
    class MonitorServer(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = True
        daemon_threads = True

    try:
        return MonitorServer((host, ports[0]), handler)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and ports[1:]:
            return _listen(host, ports[1:], handler)
        raise NextclickError(
            f"Cannot serve metrics on {host}:{ports[0]}: {error.strerror}. "
            "Set another monitor_host or monitor_port."
        ) from None
