"""The ASGI application: the API, the page script, the reference, and whatever routes are added."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute, Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextclick.api import reference
from nextclick.api.access import is_our_host, secret_in
from nextclick.api.calls import Operation, Refusal, read_body
from nextclick.api.endpoint import Endpoint
from nextclick.api.operations import OPERATIONS
from nextclick.api.proxies import Proxies
from nextclick.api.site import Site
from nextclick.events import limits

_FOR_ANY_HOST = ("/healthz", "/readyz")


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())


def create_app(site: Site, routes: Sequence[BaseRoute] = (), *, any_host: bool = False) -> ASGIApp:
    """`routes` get the check of the Host header and a limit on bodies, but neither CORS nor a rate limit."""
    by_path: dict[str, list[Operation]] = defaultdict(list)
    for operation in (*OPERATIONS, *reference.OPERATIONS):
        by_path[operation.path].append(operation)
    endpoints = {path: Endpoint(site, path, operations) for path, operations in by_path.items()}
    with_ids = [
        Route(path.replace("{id}", "{id:text}"), endpoints.pop(path)) for path in by_path if "{id}" in path
    ]
    others = Router([*routes, Route("/", reference.to_reference)], default=_not_found)
    router = Router(with_ids, redirect_slashes=False, default=_with_body_limit(ExceptionMiddleware(others)))

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        await endpoints.get(scope["path"], router)(scope, receive, send)

    app: ASGIApp = routed
    if not any_host:
        app = _with_host_check(app, site)
    return ServerErrorMiddleware(_with_true_caller(app, site.proxies))


def _with_true_caller(app: ASGIApp, proxies: Proxies) -> ASGIApp:
    async def resolved(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["client"]:
            address, scope["scheme"] = proxies.caller(scope["client"][0], scope["headers"])
            scope["client"] = address, 0
        await app(scope, receive, send)

    return resolved


def _with_host_check(app: ASGIApp, site: Site) -> ASGIApp:
    is_ours = lru_cache(maxsize=256)(partial(is_our_host, allowed=site.settings.serve.allowed_hosts))

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"localhost").decode("latin-1")[:300]
        if (
            is_ours(host)
            or scope["path"] in _FOR_ANY_HOST
            or site.keys.find(secret_in(headers.get(b"authorization", b"").decode("latin-1")))
        ):
            await app(scope, receive, send)
        else:
            refusal = Refusal(
                421, f"This server does not answer to {host}. Add the name to serve.allowed_hosts."
            )
            await refusal.response()(scope, receive, send)

    return checked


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
