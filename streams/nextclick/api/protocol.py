"""Uvicorn's fast HTTP parser, with the limits on headers and on time that it lacks. It declines upgrades."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nextclick.compat import require_attributes

HEADER_BYTES = 65_536
REQUEST_SECONDS = 120  # for a request, or for each so many bytes of a long one
_PROGRESS_BYTES = 4_000_000

require_attributes("uvicorn", HttpToolsProtocol, "data_received", "connection_lost", "send_400_response")
require_attributes("uvicorn", HttpToolsProtocol, "on_message_begin", "on_headers_complete")
require_attributes("uvicorn", HttpToolsProtocol, "on_body", "on_message_complete")
require_attributes("uvicorn", HttpToolsProtocol, "_should_upgrade", "_unset_keepalive_if_required")


class BoundedProtocol(HttpToolsProtocol):
    _unfinished = 0  # bytes since the parser last gave us anything
    _since_deadline = 0  # bytes of the body
    _whole = True  # no request is on its way
    _deadline: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        self._unfinished += len(data)
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as offer:
                data = self._head_without_upgrade() + data[offer.args[0] :] if self._should_upgrade() else b""
            except httptools.HttpParserError:
                return self.send_400_response("The request is not valid HTTP.")
        if self._unfinished > HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are too large; the limit is {HEADER_BYTES:,} bytes.")
        elif not (self._whole or self._deadline):  # most come in one piece, and need no timer
            self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.close)
        return None

    def _should_upgrade(self) -> bool:
        """Then uvicorn leaves the request to us."""
        return b"upgrade" in dict(self.headers)

    def _head_without_upgrade(self) -> bytes:
        """For a new parser. Java's client and others offer HTTP/2, and the parser then skips the body."""
        line = b"%s %s HTTP/%s\r\n" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn has it
        return b"".join(
            [line, *(b"%s: %s\r\n" % each for each in self.headers if each[0] != b"upgrade"), b"\r\n"]
        )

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
