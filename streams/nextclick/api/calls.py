"""A request as the operations see it, and what they answer with."""

import zlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope

from nextclick.api.access import is_loopback
from nextclick.api.rates import network_of
from nextclick.api.site import Site
from nextclick.events import limits

ADMIN_BODY_BYTES = 32_000_000
_BYTES_AN_EVENT = 2000  # a large body counts against the rate as that many events
_MOST_PARAMETERS = 200

_encode = msgspec.json.Encoder().encode


class Problem(Struct):
    """Why a request was refused, and what to do."""

    error: str


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.message, self.headers = status, message, headers

    def response(self) -> Response:
        return json(
            Problem(self.message.encode(errors="backslashreplace").decode()), self.status, self.headers
        )


def json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(value), status, headers, "application/json")


class Call:
    def __init__(self, site: Site, scope: Scope, receive: Receive) -> None:
        self.site, self.scope, self._receive = site, scope, receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.trusted = False

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    @property
    def query(self) -> dict[str, str]:
        try:
            text = self.scope["query_string"].decode()
            return dict(
                parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=_MOST_PARAMETERS)
            )
        except ValueError:
            raise Refusal(
                400, f"The query is not UTF-8, or has over {_MOST_PARAMETERS} parameters."
            ) from None

    @property
    def id(self) -> str:
        """From the path."""
        found: str = self.scope["path_params"]["id"]
        return found

    @property
    def address(self) -> str:
        return network_of(self.scope["client"][0]) if self.scope["client"] else ""

    @property
    def browser(self) -> str | None:
        """The visitor's user agent, by which crawlers are known. None for local headless tests."""
        agent = self.header(b"user-agent")
        if not agent.startswith("Mozilla/") or (
            "HeadlessChrome" in agent and is_loopback(self.scope["client"][0])
        ):
            return None
        return agent[: limits.VALUE_LENGTH]

    def charge(self, events: float) -> None:
        if not self.trusted:
            self.site.rates.charge(self.address, events)

    async def body(self) -> bytes:
        most = ADMIN_BODY_BYTES if self.trusted else limits.MESSAGE_BYTES
        body = await read_body(self.headers, self._receive, most)
        if encoding := self.headers.get(b"content-encoding"):
            body = _decoded(body, encoding.lower(), most)
        if len(body) > _BYTES_AN_EVENT:
            self.charge(len(body) / _BYTES_AN_EVENT)
        return body.removeprefix(b"\xef\xbb\xbf")


async def read_body(headers: Mapping[bytes, bytes], receive: Receive, most: int) -> bytes:
    if int(headers.get(b"content-length", 0)) > most:
        raise _too_large(most)
    parts, size, more = [], 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        parts.append(message.get("body", b""))
        size, more = size + len(parts[-1]), message.get("more_body", False)
        if size > most:
            raise _too_large(most)
    return b"".join(parts)


def _decoded(body: bytes, encoding: bytes, most: int) -> bytes:
    if encoding == b"identity":
        return body
    if encoding != b"gzip":
        raise Refusal(415, "The Content-Encoding must be gzip, or none.")
    stream = zlib.decompressobj(wbits=31)
    try:
        body = stream.decompress(body, most + 1)
    except zlib.error as error:
        raise Refusal(400, f"The body is not gzip: {error}.") from None
    if len(body) > most:
        raise _too_large(most)
    if not stream.eof or stream.unused_data:
        raise Refusal(400, "The body is not one whole gzip stream.")
    return body


def _too_large(most: int) -> Refusal:
    return Refusal(413, f"The body is too large; the limit is {most:,} bytes. Send it in parts.")


class Parameter(NamedTuple):
    name: str
    kind: Any
    description: str
    required: bool = False


class Operation(NamedTuple):
    """`access` is "open" with no limits, "public" for pages too, or "admin".

    The handler's docstring describes it to users. With no `group` it stays out of the OpenAPI document.
    """

    method: str
    path: str
    handler: Callable[[Call], Awaitable[Response]]
    access: Literal["open", "public", "admin"]
    group: str
    summary: str
    answer: Any = None  # a type for JSON, a media type, or None for 204
    body: Any = None
    example: object = None
    parameters: tuple[Parameter, ...] = ()
