"""What every operation has in common: keys, origins, the rate, errors and metrics."""

import logging
import time
from collections.abc import Iterable
from functools import cache, lru_cache

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nextclick.api.access import is_allowed_origin, secret_in
from nextclick.api.admission import Forbidden
from nextclick.api.calls import Call, Operation, Refusal
from nextclick.api.proxies import by_name
from nextclick.api.site import Site
from nextclick.errors import NextclickError
from nextclick.events import limits
from nextclick.events.rejects import reject
from nextclick.events.values import Invalid
from nextclick.hosts.backend import Unavailable
from nextclick.hosts.keys import ROLES_FOR, SECRET_PREFIX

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
        self._takes_events = any(operation.takes_events for operation in self._operations.values())
        self._seconds = cache(lambda status: site.metrics.seconds.labels(path, status))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self.respond(Call(self._site, scope, by_name(scope["headers"]), receive))
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def respond(self, call: Call) -> Response:
        began, headers = time.perf_counter(), _ALWAYS
        try:
            if self._public and (origin := call.headers.get(b"origin")):
                check_origin(call, origin.decode("latin-1"))
                headers = [*_ALWAYS, *_CROSS_ORIGIN, (b"access-control-allow-origin", origin)]
            response = await self._operate(call)
        except Refusal as refusal:
            if refusal.reason and self._takes_events:
                _count(call, refusal)
            response = refusal.response()
        except Invalid as why:
            response = Refusal(403 if isinstance(why, Forbidden) else 400, str(why)).response()
        except Unavailable as error:
            response = unavailable(call, error).response()
        except NextclickError as error:
            response = Refusal(400, str(error)).response()
        response.raw_headers += headers if b"cache-control" not in dict(response.raw_headers) else headers[1:]
        self._seconds(response.status_code).observe(time.perf_counter() - began)
        return response

    async def _operate(self, call: Call) -> Response:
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
        if operation.access == "open":
            return await operation.handler(call)
        try:
            await _authorize(call, operation)
            return await operation.handler(call)
        except Refusal as refusal:
            if refusal.status == 429 and operation.over_rate and _may_be_refused_at_length(call):
                return await operation.over_rate(call, refusal)
            raise


async def _authorize(call: Call, operation: Operation) -> None:
    """A tracker in a page sends a write key of its own, which is no mistake. Any other wrong key is."""
    authorization, keys = call.header(b"authorization"), call.site.keys
    secret = authorization and secret_in(authorization)
    key = keys.find(secret) if secret else None
    if key is None and operation.secret_in_body:
        secret = operation.secret_in_body(await call.unpaid_body(limits.MESSAGE_BYTES)) or secret
        key = keys.find(secret)
    if key is None:
        meant_a_key = authorization[:6].lower() == "bearer" or secret.startswith(SECRET_PREFIX)
        needs_key = meant_a_key or operation.access != "public"
        if not needs_key and call.scope["client"]:  # before the rate, which a forger could use up
            call.site.proxies.note_keyless(call.scope["client"][0], call.headers)
        call.check_rate()
        call.charge(1)
        if needs_key:
            message = "The key is missing, wrong or revoked. Send `Authorization: Bearer KEY`."
            raise Refusal(401, message, _CHALLENGE, reason="key is wrong or revoked")
        return
    need = "server" if operation.access in ("open", "public") else operation.access
    if not key.may(need):
        message = f"The key “{key.name}” is a {key.role}'s. This call needs: {' or '.join(ROLES_FOR[need])}."
        raise Refusal(403, message, reason="key has another role")
    call.key, call.trusted = key, True


def _may_be_refused_at_length(call: Call) -> bool:
    rates, address = call.site.refusal_rates, call.address
    if rates.seconds_to_wait(address):
        return False
    rates.charge(address, 1)
    return True


def _count(call: Call, refusal: Refusal) -> None:
    """The whole request is one reject, with none of its text."""
    if call.trusted or _may_be_refused_at_length(call):
        call.set_aside([reject(Invalid(refusal.reason, refusal.message), call.origin, "")])


def check_origin(call: Call, origin: str) -> None:
    """Before anything is done: a browser sends a plain POST without asking first."""
    if not _is_allowed_origin(
        origin[:300], call.header(b"host")[:300], call.site.settings.serve.allowed_origins
    ):
        message = f"Pages of {origin[:300]} may not call this server. Add it to serve.allowed_origins."
        raise Refusal(403, message, reason="origin is not allowed")


def unavailable(call: Call, error: Unavailable) -> Refusal:
    """The cause names our servers and files, so only callers with a key see it."""
    _log_once(str(error), int(time.monotonic() / 10))
    return Refusal(
        503, str(error) if call.trusted else "The service is unavailable. Try again.", {"Retry-After": "1"}
    )


@lru_cache(maxsize=16)
def _log_once(cause: str, _period: int) -> None:
    log.error("A request failed", extra={"cause": cause})
