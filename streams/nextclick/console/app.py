"""The console's routes, each behind the sign-in and a role."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from nextclick import pages
from nextclick.console import (
    experiment_pages,
    figure_pages,
    item_pages,
    key_pages,
    preview,
    rule_pages,
    session_pages,
)
from nextclick.console.access import HEADERS, ROOT, Access, delete_cookie, from_our_page, set_cookie
from nextclick.console.call import Console, NotFound, PageCall, redirect, url
from nextclick.console.rule_forms import RuleForm
from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend, Unavailable
from nextclick.hosts.keys import ROLES_FOR, KeyRing, Need

LARGEST_FORM_BYTES = 1 << 20
MOST_FIELDS = 1000
_CATCH_UP_SECONDS = 1

View = Callable[[PageCall], Awaitable[Response]]


class Page(NamedTuple):
    method: str
    path: str
    view: View
    need: Need = "viewer"


PAGES = [
    Page("GET", "", figure_pages.overview),
    Page("GET", "/results", figure_pages.results),
    Page("GET", "/behaviour", figure_pages.behaviour),
    Page("GET", "/ranking", figure_pages.ranking),
    Page("GET", "/experiments", experiment_pages.experiments),
    Page("GET", "/experiment.csv", experiment_pages.download),
    Page("GET", "/rejects", figure_pages.rejects),
    Page("GET", "/campaigns", rule_pages.campaigns),
    Page("GET", "/rules", rule_pages.rules),
    Page("GET", "/scenarios", rule_pages.scenarios),
    Page("GET", "/edit", rule_pages.edit),
    Page("GET", "/history", key_pages.history),
    Page("GET", "/sessions", session_pages.sessions),
    Page("GET", "/session", session_pages.session),
    Page("GET", "/items", item_pages.items),
    Page("GET", "/item", item_pages.item),
    Page("GET", "/suggestions", item_pages.suggestions),
    Page("POST", "/preview", preview.preview),
    Page("POST", "/save", rule_pages.save, "merchandiser"),
    Page("POST", "/end", rule_pages.end, "merchandiser"),
    Page("POST", "/delete", rule_pages.delete, "merchandiser"),
    Page("GET", "/keys", key_pages.keys, "admin"),
    Page("POST", "/keys", key_pages.create, "admin"),
    Page("POST", "/revoke", key_pages.revoke, "admin"),
]
_FORM_PATHS = {url(page.path) for page in PAGES if page.method == "POST"}


def console_routes(backend: Backend, keys: KeyRing, token: str, *, demo: bool = False) -> list[BaseRoute]:
    guard = _SignInGuard(Console(backend, keys, demo), Access(backend, keys, token))
    static = StaticFiles(directory=Path(__file__).parent / "static", packages=[(pages.__name__, "static")])
    return [
        *map(guard.route, PAGES),
        guard.route(Page("POST", "/logout", guard.logout)),
        Route(url("/login"), guard.login, methods=["GET", "POST"]),
        Mount(url("/static"), static),
        guard.route(Page("GET", "/{rest:path}", _missing)),
    ]


class _SignInGuard:
    """A form that was filled in under an earlier sign-in is kept, and offered to be sent again."""

    def __init__(self, console: Console, access: Access) -> None:
        self._console, self._access = console, access

    def route(self, page: Page) -> Route:
        async def endpoint(request: Request) -> Response:
            return _protected(await self._serve(request, page))

        return Route(url(page.path), endpoint, methods=[page.method])

    async def _serve(self, request: Request, page: Page) -> Response:
        access, posted = self._access, request.method == "POST"
        form = await _form(request) if posted else RuleForm()
        if (sign_in := access.signed_in(request)) is None:
            return await self._to_login(request, form)
        call = PageCall(self._console, request, sign_in.key, access.csrf_token(sign_in.nonce))
        if not call.key.may(page.need):
            advice = f"Your key is a {call.role}'s. This needs: {' or '.join(ROLES_FOR[page.need])}."
            return await _problem(call, 403, "Not allowed", advice)
        if form is None:
            return await _problem(call, 413, "Too much at once", "A form may hold 1 MB, in 1,000 fields.")
        if posted and not access.may_post(request, sign_in, form.text("csrf_token")):
            if self._is_kept(request, request.url.path, form):
                return await _resend(call, 403, request.url.path, form)
            advice = "It came from another site, or from before you signed in. Reload its page."
            return await _problem(call, 403, "This form was not accepted", advice)
        call.form = form
        if posted or call.query("done"):  # another gateway may just have made a change
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(call.backend.catch_up(catalog=False), _CATCH_UP_SECONDS)
        try:
            return await page.view(call)
        except NotFound as error:
            return await _problem(call, 404, "Not found", str(error))
        except NextclickError as error:
            return await _problem(call, 503, "Not available just now", str(error))

    async def _to_login(self, request: Request, form: RuleForm | None) -> Response:
        path = request.url.path
        if form and self._is_kept(request, path, form):
            return await _login(
                PageCall(self._console, request), 401, "", path, urlencode(form.multi_items())
            )
        wanted = f"{path}?{request.url.query}".removesuffix("?")
        return redirect("/login", next=wanted if request.method == "GET" and wanted != ROOT else None)

    def _is_kept(self, request: Request, path: str, form: RuleForm) -> bool:
        return path in _FORM_PATHS and self._access.is_our_form(request, form.text("csrf_token"))

    async def login(self, request: Request) -> Response:
        return _protected(await self._signing_in(PageCall(self._console, request)))

    async def _signing_in(self, call: PageCall) -> Response:
        request, wanted = call.request, call.query("next")
        if request.method != "POST":
            return await _login(call, 200, "", wanted, "")
        form = await _form(request) or RuleForm()
        if not from_our_page(request):
            return await _login(call, 403, "Sign in on this page, not from another site.", wanted, "")
        kept = form.text("kept")
        if self._access.must_wait(request):
            return await _login(call, 429, "There were too many wrong tries. Wait a minute.", wanted, kept)
        if (accepted := self._access.sign_in(request, form.text("token"))) is None:
            return await _login(call, 401, "That is neither a key nor the admin token.", wanted, kept)
        sign_in, cookie = accepted
        if not sign_in.key.may("viewer"):
            return await _login(call, 403, "That key is a server's, and opens no console.", wanted, kept)
        if (earlier := _parsed(kept)) and self._is_kept(request, wanted, earlier):
            call = PageCall(self._console, request, sign_in.key, self._access.csrf_token(sign_in.nonce))
            response = await _resend(call, 200, wanted, earlier)
        else:
            is_ours = not kept and re.fullmatch(rf"{ROOT}/[\w/.-]*(\?.*)?", wanted) and ".." not in wanted
            response = RedirectResponse(wanted if is_ours else ROOT, 303)
        set_cookie(request, response, cookie)
        return response

    async def logout(self, call: PageCall) -> Response:
        response = redirect("/login")
        try:
            if sign_in := self._access.signed_in(call.request):
                await self._access.sign_out(sign_in)
        except Unavailable:
            notice = (
                "This browser is signed out. That could not be stored, so a copy of its cookie would work."
            )
            response = await _login(call, 503, notice, "", "")
        delete_cookie(call.request, response)
        return response


async def _login(call: PageCall, status: int, error: str, wanted: str, kept: str) -> Response:
    return await call.render("login.html", status, error=error, wanted=wanted, kept=kept)


async def _resend(call: PageCall, status: int, path: str, form: RuleForm) -> Response:
    fields = [(name, value) for name, value in form.multi_items() if name != "csrf_token"]
    about = form.text("name") or form.text("key") or form.text("id")
    return await call.render("resend.html", status, path=path, fields=fields, about=about)


async def _form(request: Request) -> RuleForm | None:
    """None if it is too large."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_FORM_BYTES:
            return None
    return _parsed(body.decode(errors="replace"))


def _parsed(text: str) -> RuleForm | None:
    try:
        return RuleForm(parse_qsl(text, True, max_num_fields=MOST_FIELDS))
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
