"""Uvicorn's fast HTTP parser, with the limit on headers that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_BYTES = 65_536


class BoundedProtocol(HttpToolsProtocol):
    _unfinished = 0  # bytes since the parser last gave us anything

    def data_received(self, data: bytes) -> None:
        self._unfinished += len(data)
        super().data_received(data)
        if self._unfinished > HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are too large; the limit is {HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._unfinished = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished = 0
        super().on_body(body)
