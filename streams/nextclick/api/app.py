"""The ASGI application: the API, the page script, the reference, and whatever routes are added."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextclick.api import reference
from nextclick.api.access import is_our_host, secret_in
from nextclick.api.calls import FAILURE, Call, Operation, Refusal, read_body
from nextclick.api.endpoint import Endpoint
from nextclick.api.operations import OPERATIONS
from nextclick.api.proxies import Headers, by_name
from nextclick.api.site import Site
from nextclick.events import limits

_FOR_ANY_HOST = ("/healthz", "/readyz")


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())


class HttpApp:
    """`routes` get the check of the Host header and a limit on bodies, but neither CORS nor a rate limit."""

    def __init__(self, site: Site, routes: Sequence[BaseRoute] = (), *, any_host: bool = False) -> None:
        self._site, self._any_host = site, any_host
        self._is_ours = lru_cache(256)(partial(is_our_host, allowed=site.settings.serve.allowed_hosts))
        by_path: dict[str, list[Operation]] = defaultdict(list)
        for operation in (*OPERATIONS, *reference.OPERATIONS):
            by_path[operation.path].append(operation)
        self._endpoints = {path: Endpoint(site, path, operations) for path, operations in by_path.items()}
        self.event_paths = {operation.path for operation in OPERATIONS if operation.takes_events}
        with_ids = [
            Route(path.replace("{id}", "{id:text}"), self._endpoints.pop(path))
            for path in by_path
            if "{id}" in path
        ]
        others = Router([*routes, Route("/", reference.to_reference)], default=_not_found)
        self._router = Router(
            with_ids, redirect_slashes=False, default=_with_body_limit(ExceptionMiddleware(others))
        )
        self._guarded = ServerErrorMiddleware(self._route, lambda *_: FAILURE.response())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._guarded(scope, receive, send)

    async def respond(self, scope: Scope, headers: Headers, body: bytes) -> Response:
        """To a request for one of `event_paths`."""
        if refusal := self._screen(scope, headers):
            return refusal
        return await self._endpoints[scope["path"]].respond(Call(self._site, scope, headers, body))

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._screen(scope, by_name(scope["headers"]))
        app: ASGIApp = refusal or self._endpoints.get(scope["path"]) or self._router
        await app(scope, receive, send)

    def _screen(self, scope: Scope, headers: Headers) -> Response | None:
        """Puts the true caller in the scope, and refuses a request for a host that we do not answer to."""
        if scope["client"]:
            address, scope["scheme"] = self._site.proxies.caller(scope["client"][0], headers)
            scope["client"] = address, 0
        if self._any_host:
            return None
        host = headers.get(b"host", b"localhost").decode("latin-1")[:300]
        if (
            self._is_ours(host)
            or scope["path"] in _FOR_ANY_HOST
            or self._site.keys.find(secret_in(headers.get(b"authorization", b"").decode("latin-1")))
        ):
            return None
        message = f"This server does not answer to {host}. Add the name to serve.allowed_hosts."
        return Refusal(421, message).response()


def _with_body_limit(app: ASGIApp) -> ASGIApp:
    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await read_body(dict(scope["headers"]), receive, limits.MESSAGE_BYTES)
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)
        except ClientDisconnect:
            return None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await app(scope, again, send)

    return limited


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    await Refusal(404, "There is no such path. /docs lists them.").response()(scope, receive, send)
