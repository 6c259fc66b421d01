"""Uvicorn's fast HTTP parser, with the limits on headers and on time that it lacks."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nextclick.compat import require_attributes

HEADER_BYTES = 65_536
REQUEST_SECONDS = 120  # for a request, or for each so many bytes of a long one
_PROGRESS_BYTES = 4_000_000

require_attributes("uvicorn", HttpToolsProtocol, "data_received", "connection_lost", "send_400_response")
require_attributes("uvicorn", HttpToolsProtocol, "on_message_begin", "on_headers_complete")
require_attributes("uvicorn", HttpToolsProtocol, "on_body", "on_message_complete")


class BoundedProtocol(HttpToolsProtocol):
    _unfinished = 0  # bytes since the parser last gave us anything
    _since_deadline = 0  # bytes of the body
    _whole = True  # no request is on its way
    _deadline: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        self._unfinished += len(data)
        super().data_received(data)
        if self._unfinished > HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are too large; the limit is {HEADER_BYTES:,} bytes.")
        elif not (self._whole or self._deadline):  # most come in one piece, and need no timer
            self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._whole = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._unfinished = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished = 0
        self._since_deadline += len(body)
        if self._since_deadline > _PROGRESS_BYTES:
            self._stop_waiting()
            self._whole = False
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._stop_waiting()
        super().on_message_complete()

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._whole, self._deadline, self._since_deadline = True, None, 0
