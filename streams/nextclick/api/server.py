"""Starting and stopping the server."""

import asyncio
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
import uvloop
from starlette.routing import BaseRoute

from nextclick.api.access import is_loopback, kept_token
from nextclick.api.app import HttpApp
from nextclick.api.event_protocol import EventProtocol
from nextclick.api.site import Site
from nextclick.compat import require_attributes
from nextclick.console import console_routes
from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend
from nextclick.hosts.embedded.host import embedded
from nextclick.hosts.garbage import SERVER, freeze_heap, rare_collections
from nextclick.hosts.gateway.host import gateway
from nextclick.monitoring.server import Monitor
from nextclick.settings import Settings

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10
_SWITCH_SECONDS = 0.001  # that a request waits, at each read or write, for a thread that parses a catalog
_IDLE_CONNECTION_SECONDS = 75  # longer than load balancers keep theirs, so that they hang up first


class Extension(NamedTuple):
    """Each task runs until the server stops. With `demo`, the console says that it is one."""

    routes: Sequence[BaseRoute] = ()
    tasks: Sequence[Callable[[], Coroutine[Any, Any, None]]] = ()
    demo: bool = False


# Called when the backend is up, before any request is taken.
Extend = Callable[[Site], Awaitable[Extension]]


class _UvicornServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        require_attributes("uvicorn", uvicorn.Server, "capture_signals")
        require_attributes("uvicorn", self, "should_exit")

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """They are for `serve`, which has more to stop."""
        return nullcontext()


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise NextclickError(
            f"Cannot listen on {host}:{port}: {cause}. Give another --host or --port."
        ) from None


def serve(
    settings: Settings,
    data: Path,
    listener: socket.socket,
    extend: Extend | None = None,
    ready: Callable[[Site], None] | None = None,
) -> None:
    """Until SIGINT or SIGTERM. `ready` is called once requests are answered."""

    async def main() -> None:
        stop = asyncio.Event()
        async with running(settings, data, listener, extend) as site:
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            freeze_heap()
            if ready:
                ready(site)
            with rare_collections(SERVER):
                await stop.wait()

    sys.setswitchinterval(_SWITCH_SECONDS)
    uvloop.run(main())


@asynccontextmanager
async def running(
    settings: Settings, data: Path, listener: socket.socket, extend: Extend | None = None
) -> AsyncIterator[Site]:
    """Embedded in the folder `data`, unless the settings name Kafka. It closes `listener`."""
    async with AsyncExitStack() as stack:
        stack.enter_context(listener)
        host, port = listener.getsockname()[:2]
        token = _prepare(settings, data)
        backend: Backend = await stack.enter_async_context(
            gateway(settings) if settings.kafka else embedded(settings, data)
        )
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        site, serve = Site(backend, token, f"http://{shown}:{port}"), settings.serve
        extension = await extend(site) if extend else Extension()
        # Only a server that nobody else can reach has anything to lose by DNS rebinding.
        any_host = not is_loopback(host) and not serve.allowed_hosts
        console = console_routes(backend, site.keys, token, demo=extension.demo)
        app = HttpApp(site, [*console, *extension.routes], any_host=any_host)
        if serve.monitor_port is not None:
            stack.enter_context(
                Monitor(serve.monitor_host, serve.monitor_port, site.metrics.registry, backend.problems)
            )
        server = _UvicornServer(
            uvicorn.Config(
                app,
                interface="asgi3",
                http=EventProtocol,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        serving = asyncio.create_task(server.serve([listener]))
        tasks = [asyncio.create_task(_logged(task)) for task in extension.tasks]
        try:
            yield site
        finally:
            for task in tasks:
                task.cancel()
            site.stopping.set()
            server.should_exit = True
            await asyncio.gather(*tasks, return_exceptions=True)
            await serving


def _prepare(settings: Settings, data: Path) -> str:
    """A gateway that is given its token needs no folder."""
    try:
        if not (settings.kafka and settings.admin_token):
            data.mkdir(0o700, parents=True, exist_ok=True)
        return (settings.admin_token or "").strip() or kept_token(data)
    except OSError as error:
        raise NextclickError(
            f"Cannot write in {data}: {error.strerror}. Make room, or give another --data folder."
        ) from None


async def _logged(task: Callable[[], Coroutine[Any, Any, None]]) -> None:
    try:
        await task()
    except Exception:
        log.exception("A background task failed")
