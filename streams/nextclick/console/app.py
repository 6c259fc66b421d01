"""The console's routes, each behind the sign-in."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from nextclick import pages
from nextclick.console import figure_pages, item_pages, preview, rule_pages, session_pages
from nextclick.console.access import HEADERS, ROOT, Access, from_our_page
from nextclick.console.call import Console, NotFound, PageCall, redirect, url
from nextclick.console.rule_forms import RuleForm
from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend

LARGEST_FORM_BYTES = 1 << 20
LARGEST_LOGIN_BYTES = 1 << 14
MOST_FIELDS = 1000

View = Callable[[PageCall], Awaitable[Response]]

_READING: dict[str, View] = {
    "": figure_pages.overview,
    "/results": figure_pages.results,
    "/behaviour": figure_pages.behaviour,
    "/experiments": figure_pages.experiments,
    "/rejects": figure_pages.rejects,
    "/campaigns": rule_pages.campaigns,
    "/rules": rule_pages.rules,
    "/scenarios": rule_pages.scenarios,
    "/edit": rule_pages.edit,
    "/sessions": session_pages.sessions,
    "/session": session_pages.session,
    "/items": item_pages.items,
    "/item": item_pages.item,
    "/suggestions": item_pages.suggestions,
}
_POSTING: dict[str, View] = {
    "/save": rule_pages.save,
    "/end": rule_pages.end,
    "/delete": rule_pages.delete,
    "/preview": preview.preview,
}


def console_routes(backend: Backend, token: str, *, demo: bool = False) -> list[BaseRoute]:
    guard = _SignInGuard(Console(backend, demo), Access(token))
    static = StaticFiles(directory=Path(__file__).parent / "static", packages=[(pages.__name__, "static")])
    return [
        *(guard.route(path, "GET", view) for path, view in _READING.items()),
        *(guard.route(path, "POST", view) for path, view in _POSTING.items()),
        guard.route("/logout", "POST", guard.logout),
        Route(url("/login"), guard.login, methods=["GET", "POST"]),
        Mount(url("/static"), static),
        guard.route("/{rest:path}", "GET", _missing),
    ]


class _SignInGuard:
    def __init__(self, console: Console, access: Access) -> None:
        self._console, self._access = console, access

    def route(self, path: str, method: str, view: View) -> Route:
        async def endpoint(request: Request) -> Response:
            return _protected(await self._serve(request, view))

        return Route(url(path), endpoint, methods=[method])

    async def _serve(self, request: Request, view: View) -> Response:
        if (ticket := self._access.ticket(request)) is None:
            wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
            return redirect("/login", next=wanted if request.method == "GET" and wanted != ROOT else None)
        call = PageCall(self._console, request, self._access.csrf_token(ticket))
        if request.method == "POST":
            if (form := await _form(request, LARGEST_FORM_BYTES)) is None:
                return await _problem(call, 413, "Too much at once", "A form may hold 1 MB, in 1,000 fields.")
            if not self._access.may_post(request, ticket, form.text("csrf_token")):
                advice = "It came from another site, or from before you signed in. Reload its page."
                return await _problem(call, 403, "This form was not accepted", advice)
            call.form = form
        try:
            return await view(call)
        except NotFound as error:
            return await _problem(call, 404, "Not found", str(error))
        except NextclickError as error:
            return await _problem(call, 503, "Not available just now", str(error))

    async def login(self, request: Request) -> Response:
        call = PageCall(self._console, request)
        wanted = call.query("next")
        onward = RedirectResponse(wanted if re.fullmatch(rf"{ROOT}/\w*(\?.*)?", wanted) else ROOT, 303)
        status, error = 200, ""
        if request.method == "POST":
            form = await _form(request, LARGEST_LOGIN_BYTES) or RuleForm()
            if not from_our_page(request):
                status, error = 403, "Sign in on this page, not from another site."
            elif self._access.must_wait(request):
                status, error = 429, "There were too many wrong tries. Wait a minute."
            elif self._access.sign_in(request, onward, form.text("token")):
                return _protected(onward)
            else:
                status, error = 401, "That is not the admin token."
        return _protected(await call.render("login.html", status, error=error, wanted=wanted))

    async def logout(self, call: PageCall) -> Response:
        response = redirect("/login")
        self._access.sign_out(call.request, response, self._access.ticket(call.request) or "")
        return response


async def _form(request: Request, most_bytes: int) -> RuleForm | None:
    """None if it is too large."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            return None
    try:
        return RuleForm(parse_qsl(body.decode(errors="replace"), True, max_num_fields=MOST_FIELDS))
    except ValueError:
        return None


async def _missing(call: PageCall) -> Response:
    if not call.request.path_params["rest"]:
        return redirect("")
    raise NotFound("The console has no such page.")


async def _problem(call: PageCall, status: int, title: str, advice: str) -> Response:
    return await call.render("problem.html", status, title=title, advice=advice)


def _protected(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response
