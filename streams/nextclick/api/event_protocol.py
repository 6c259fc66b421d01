"""Takes a short POST of events from the HTTP parser to its endpoint, and writes the answer in one piece.

ASGI can stream either way, and its messages, middleware and timers cost a click as much as the engine does.
"""

import asyncio
import logging
from functools import partial
from typing import Any, cast

from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from nextclick.api.app import HttpApp
from nextclick.api.calls import FAILURE
from nextclick.api.protocol import BoundedProtocol
from nextclick.api.proxies import Headers, by_name
from nextclick.compat import require_attributes

log = logging.getLogger(__name__)

LONGEST_BODY = 65_536
_TOO_LONG = LONGEST_BODY + 1

require_attributes("uvicorn", HttpToolsProtocol, "on_headers_complete", "on_message_complete")
require_attributes("uvicorn", HttpToolsProtocol, "on_response_complete", "connection_lost")


class _NobodyWaits:
    def set(self) -> None:
        pass


class _ShortPost:
    """Stands where uvicorn keeps a request's cycle, so that it gathers the body and holds later requests."""

    message_event = _NobodyWaits()
    response_started = response_complete = disconnected = False
    body, more_body = b"", True
    answered_at = 0.0

    def __init__(self, scope: Any, headers: Headers, keep_alive: bool) -> None:
        self.scope, self.headers, self.keep_alive = scope, headers, keep_alive


class EventProtocol(BoundedProtocol):
    cycle: Any
    tasks: set[asyncio.Task[Any]]
    _idle_timer: asyncio.TimerHandle | None = None

    def on_headers_complete(self) -> None:
        parser, (target, _, query) = self.parser, self.url.partition(b"?")
        if not (
            parser.get_method() == b"POST"
            and (path := target.decode("latin-1")) in cast(HttpApp, self.app).event_paths
            and int((headers := by_name(self.headers)).get(b"content-length", _TOO_LONG)) <= LONGEST_BODY
            and (self.cycle is None or self.cycle.response_complete)
            and not (self.expect_100_continue or self.flow.write_paused or parser.should_upgrade())
        ):
            return super().on_headers_complete()
        self._unfinished, scope = 0, self.scope
        scope["method"], scope["path"], scope["query_string"] = "POST", path, query
        keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        self.cycle = _ShortPost(scope, headers, keep_alive)
        return None

    def on_message_complete(self) -> None:
        if type(post := self.cycle) is not _ShortPost or not post.more_body:
            return super().on_message_complete()
        post.more_body = False
        self._stop_waiting()
        task = self.loop.create_task(cast(HttpApp, self.app).respond(post.scope, post.headers, post.body))
        # So a batch's answers are sent a turn later, one after the other. Between the steps of Python, each
        # call to the system would empty the processor's caches.
        task.add_done_callback(partial(self._answer, post))
        self.tasks.add(task)
        return None

    def connection_lost(self, exc: Exception | None) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        super().connection_lost(exc)

    def _answer(self, post: _ShortPost, task: asyncio.Task[Response]) -> None:
        self.tasks.discard(task)
        try:
            response = task.result()
        except (Exception, asyncio.CancelledError):  # it is cancelled if it outlasts a shutdown
            log.exception("A request failed")
            response = FAILURE.response()
        if not self.transport.is_closing():
            self._write(response, post.keep_alive)
        post.response_complete, post.answered_at = True, self.loop.time()
        if self.pipeline or self.transport.is_closing():
            self.on_response_complete()
        elif self._idle_timer is None:
            self._close_if_idle()

    def _write(self, response: Response, keep_alive: bool) -> None:
        headers = [b"%s: %s\r\n" % each for each in self.server_state.default_headers + response.raw_headers]
        end = b"\r\n" if keep_alive else b"connection: close\r\n\r\n"
        self.transport.write(b"".join([STATUS_LINE[response.status_code], *headers, end, response.body]))
        if not keep_alive:
            self.transport.close()

    def _close_if_idle(self) -> None:
        """One timer outlasts many posts. After any other request, uvicorn sets its own."""
        self._idle_timer = None
        if type(self.cycle) is _ShortPost and self.cycle.response_complete and self._whole:
            if (left := self.cycle.answered_at + self.timeout_keep_alive - self.loop.time()) > 0:
                self._idle_timer = self.loop.call_later(left, self._close_if_idle)
            else:
                self.transport.close()
