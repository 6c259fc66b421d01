"""What every operation has in common: the token, origins, the rate, errors and metrics."""

import base64
import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nextclick.api.access import is_allowed_origin, is_token
from nextclick.api.admission import Forbidden
from nextclick.api.calls import Call, Operation, Refusal
from nextclick.api.site import Site
from nextclick.errors import NextclickError
from nextclick.events.values import Invalid
from nextclick.hosts.backend import Unavailable

log = logging.getLogger(__name__)

_ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
# Snowplow's and Segment's trackers send with credentials. No cookie means anything to these operations.
_CROSS_ORIGIN = [(b"access-control-allow-credentials", b"true"), (b"vary", b"Origin")]
_PREFLIGHT = {"Access-Control-Allow-Methods": "GET, POST", "Access-Control-Max-Age": "7200"}
_CHALLENGE = {"WWW-Authenticate": "Bearer"}

_is_allowed_origin = lru_cache(maxsize=256)(is_allowed_origin)


class Endpoint:
    """The operations of one path, as an ASGI application."""

    def __init__(self, site: Site, path: str, operations: Iterable[Operation]) -> None:
        self._site = site
        self._operations = {operation.method: operation for operation in operations}
        self._public = any(operation.access == "public" for operation in self._operations.values())
        self._seconds = cache(lambda status: site.metrics.seconds.labels(path, status))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, call, headers = time.perf_counter(), Call(self._site, scope, receive), _ALWAYS
        try:
            if self._public and (origin := call.headers.get(b"origin")):
                check_origin(call, origin.decode("latin-1"))
                headers = [*_ALWAYS, *_CROSS_ORIGIN, (b"access-control-allow-origin", origin)]
            response = await self._respond(call)
        except Refusal as refusal:
            response = refusal.response()
        except Invalid as why:
            response = Refusal(403 if isinstance(why, Forbidden) else 400, str(why)).response()
        except Unavailable as error:
            response = unavailable(call, error).response()
        except NextclickError as error:
            response = Refusal(400, str(error)).response()
        except ClientDisconnect:
            return
        response.raw_headers += headers if b"cache-control" not in dict(response.raw_headers) else headers[1:]
        self._seconds(response.status_code).observe(time.perf_counter() - began)
        await response(scope, receive, send)

    async def _respond(self, call: Call) -> Response:
        method = call.scope["method"]
        operation = self._operations.get(method)
        if operation is None and method == "HEAD" and not self._public:
            operation = self._operations.get("GET")
        if operation is None:
            if method == "OPTIONS" and self._public and b"origin" in call.headers:
                # Each tracker has headers of its own.
                wanted = {"Access-Control-Allow-Headers": call.header(b"access-control-request-headers")}
                return Response(status_code=204, headers=_PREFLIGHT | wanted)
            allowed = ", ".join(self._operations)
            raise Refusal(405, f"This path takes {allowed}.", {"Allow": allowed})
        if operation.access != "open":
            authorization = call.header(b"authorization")
            call.trusted = has_token(authorization, self._site.token)
            if not call.trusted:
                self._limit(call)
                if operation.access == "admin" or authorization[:6].lower() == "bearer":
                    raise Refusal(
                        401,
                        "The admin token is missing or wrong. Send `Authorization: Bearer TOKEN`.",
                        _CHALLENGE,
                    )
        return await operation.handler(call)

    def _limit(self, call: Call) -> None:
        rates, address = self._site.rates, call.address
        if seconds := rates.seconds_to_wait(address):
            advice = "Wait, or send the admin token"
            if b"x-forwarded-for" in call.headers and not self._site.settings.serve.trusted_proxies:
                advice = _warn_of_proxy()
            raise Refusal(
                429,
                f"Too many requests from this address. {advice}.",
                {"Retry-After": str(math.ceil(seconds))},
            )
        rates.charge(address, 1)


def has_token(authorization: str, token: str) -> bool:
    """As a bearer token, or as a Segment or RudderStack client's write key."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return is_token(base64.b64decode(given).decode().removesuffix(":"), token)
    return scheme.lower() == "bearer" and is_token(given.strip(), token)


def check_origin(call: Call, origin: str) -> None:
    """Before anything is done: a browser sends a plain POST without asking first."""
    if not _is_allowed_origin(
        origin[:300], call.header(b"host")[:300], call.site.settings.serve.allowed_origins
    ):
        raise Refusal(
            403, f"Pages of {origin[:300]} may not call this server. Add it to serve.allowed_origins."
        )


def unavailable(call: Call, error: Unavailable) -> Refusal:
    """The cause names our servers and files, so only callers with the admin token see it."""
    _log_once(str(error), int(time.monotonic() / 10))
    return Refusal(
        503, str(error) if call.trusted else "The service is unavailable. Try again.", {"Retry-After": "1"}
    )


@lru_cache(maxsize=16)
def _log_once(cause: str, _period: int) -> None:
    log.error("A request failed", extra={"cause": cause})


@cache
def _warn_of_proxy() -> str:
    advice = "If it is a proxy's, add it to serve.trusted_proxies"
    log.warning("An address that forwards requests is over the rate limit. %s.", advice)
    return advice
