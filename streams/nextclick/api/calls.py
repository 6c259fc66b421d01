"""A request as the operations see it, and what they answer with."""

import math
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Message, Receive, Scope

from nextclick.api.access import is_loopback
from nextclick.api.admission import NEW_KINDS_A_REQUEST, Caller
from nextclick.api.proxies import Headers
from nextclick.api.rates import network_of
from nextclick.api.site import Site
from nextclick.events import limits, values
from nextclick.events.contract import Reject
from nextclick.hosts.keys import Key, Need

ADMIN_BODY_BYTES = 32_000_000
_BYTES_AN_EVENT = 2000  # a large body counts against the rate as that many events
_MOST_PARAMETERS = 200
_NOT_GZIP = "body is not gzip"
MOST_COST = 2 * limits.BATCH_EVENTS  # in clicks, of one request without a key

_encode = msgspec.json.Encoder().encode


class Problem(Struct):
    """Why a request was refused, and what to do."""

    error: str


class Refusal(Exception):
    """With a `reason`, a request that brought events is counted among the rejects."""

    def __init__(
        self, status: int, message: str, headers: Mapping[str, str] | None = None, *, reason: str = ""
    ) -> None:
        self.status, self.message, self.headers, self.reason = status, message, headers, reason

    def response(self) -> Response:
        return json(
            Problem(self.message.encode(errors="backslashreplace").decode()), self.status, self.headers
        )


FAILURE = Refusal(500, "The request failed. The server's log says why.")


class _Json(Response):
    """Starlette's own constructor, which allows for any body, takes three times as long."""

    background = None

    def __init__(self, body: bytes, status: int) -> None:
        self.body, self.status_code = body, status
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]


def json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    response = _Json(_encode(value), status)
    if headers:
        response.headers.update(headers)
    return response


class Call:
    """`source` gives the body, or is the body if that has come already."""

    def __init__(self, site: Site, scope: Scope, headers: Headers, source: Receive | bytes) -> None:
        self.site, self.scope, self.headers, self._source = site, scope, headers, source
        self.address = network_of(scope["client"][0]) if scope["client"] else ""
        self.key: Key | None = None
        self.trusted = False  # it has a key
        self._charged = 0.0
        self._body: bytes | None = None

    @property
    def signer(self) -> Key:
        """Of an operation that needs a key."""
        assert self.key
        return self.key

    @property
    def origin(self) -> str:
        """For a reject."""
        return f"{self.scope['method']} {self.scope['path']}"

    def caller(self, *, over_rate: bool = False) -> Caller:
        return Caller(None if self.trusted else self.address, 0 if over_rate else NEW_KINDS_A_REQUEST)

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    @cached_property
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
    def browser(self) -> str | None:
        """The visitor's user agent, by which crawlers are known. None for local headless tests."""
        agent = self.header(b"user-agent")
        if not agent.startswith("Mozilla/") or (
            "HeadlessChrome" in agent and is_loopback(self.scope["client"][0])
        ):
            return None
        return agent[: limits.VALUE_LENGTH]

    def check_rate(self) -> None:
        if not self.trusted and (seconds := self.site.rates.seconds_to_wait(self.address, self._charged)):
            raise Refusal(
                429,
                "Too many requests from this address. Wait, or send a key. "
                "If it is a proxy's, add it to serve.trusted_proxies.",
                {"Retry-After": str(math.ceil(seconds))},
            )

    def charge(self, clicks: float) -> None:
        if clicks > 0 and not self.trusted:
            self._charged += clicks
            self.site.rates.charge(self.address, clicks)

    def charge_admitted(self, caller: Caller, events: int) -> None:
        """For what they cost beyond one click each."""
        if caller.cost > MOST_COST:
            raise Refusal(
                413,
                f"These events cost as much as {caller.cost:,} clicks; without a key the limit is "
                f"{MOST_COST:,}. Send them in parts.",
                reason="events cost too much",
            )
        self.charge(caller.cost - events)

    def set_aside(self, rejects: list[Reject]) -> None:
        for each in rejects:
            self.site.metrics.rejects.labels(each.reason).inc()
        if rejects:
            self.site.backend.set_aside(rejects)

    async def body(self) -> bytes:
        body = await self.unpaid_body(ADMIN_BODY_BYTES if self.trusted else limits.MESSAGE_BYTES)
        if not isinstance(self._source, bytes):
            self.check_rate()  # again, as requests that began together have all passed
        if len(body) > _BYTES_AN_EVENT:
            self.charge(len(body) / _BYTES_AN_EVENT)
        return body

    async def record(self) -> dict[str, Any]:
        if not isinstance(given := values.decode_json(await self.body()), dict):
            raise Refusal(400, "The body must be a JSON object.")
        return given

    async def unpaid_body(self, most: int) -> bytes:
        if self._body is None:
            source = self._source
            body = source if isinstance(source, bytes) else await read_body(self.headers, source, most)
            if len(body) > most:
                raise _too_large(most)
            if encoding := self.headers.get(b"content-encoding"):
                body = _decoded(body, encoding.lower(), most)
            self._body = body.removeprefix(b"\xef\xbb\xbf")
        return self._body

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body as it comes: with no limit, and gzip not undone."""
        receive, more = self._source, True
        assert not isinstance(receive, bytes)
        while more:
            part, more = _part_of(await receive())
            yield part


def _part_of(message: Message) -> tuple[bytes, bool]:
    """With whether more follows."""
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


async def read_body(headers: Mapping[bytes, bytes], receive: Receive, most: int) -> bytes:
    if int(headers.get(b"content-length", 0)) > most:
        raise _too_large(most)
    parts, size, more = [], 0, True
    while more:
        part, more = _part_of(await receive())
        parts.append(part)
        if (size := size + len(part)) > most:
            raise _too_large(most)
    return b"".join(parts)


def _decoded(body: bytes, encoding: bytes, most: int) -> bytes:
    if encoding == b"identity":
        return body
    if encoding != b"gzip":
        raise Refusal(415, "The Content-Encoding must be gzip, or none.", reason=_NOT_GZIP)
    stream = zlib.decompressobj(wbits=31)
    try:
        body = stream.decompress(body, most + 1)
    except zlib.error as error:
        raise Refusal(400, f"The body is not gzip: {error}.", reason=_NOT_GZIP) from None
    if len(body) > most:
        raise _too_large(most)
    if not stream.eof or stream.unused_data:
        raise Refusal(400, "The body is not one whole gzip stream.", reason=_NOT_GZIP)
    return body


def _too_large(most: int) -> Refusal:
    message = f"The body is too large; the limit is {most:,} bytes. Send it in parts."
    return Refusal(413, message, reason="body is too large")


class Parameter(NamedTuple):
    name: str
    kind: Any
    description: str
    required: bool = False


class Operation(NamedTuple):
    """`access` is "open" with no limits, "public" for pages too, or the role that a key needs.

    The handler's docstring describes it to users. With no `group` it stays out of the OpenAPI document.
    `secret_in_body` finds a key there, and `over_rate` answers in place of a bare 429.
    """

    method: str
    path: str
    handler: Callable[[Call], Awaitable[Response]]
    access: Literal["open", "public"] | Need
    group: str
    summary: str
    answer: Any = None  # a type for JSON, a media type, or None for 204
    body: Any = None
    example: object = None
    parameters: tuple[Parameter, ...] = ()
    takes_events: bool = False
    secret_in_body: Callable[[bytes], str] | None = None
    over_rate: Callable[[Call, Refusal], Awaitable[Response]] | None = None
