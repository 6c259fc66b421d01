"""Who may use the console. A sign-in is a cookie signed with the admin token, so any gateway accepts it."""

import hmac
import secrets
import time
from collections import Counter
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

ROOT = "/console"
SIGNED_IN_SECONDS = 12 * 3600
MOST_FAILURES = 10  # from one address in a minute

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' data: https:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Access:
    def __init__(self, token: str, clock: Callable[[], float] = time.time) -> None:
        self._token, self._clock = token, clock
        self._signed_out: dict[str, float] = {}
        self._failures: Counter[str] = Counter()
        self._minute = 0

    def ticket(self, request: Request) -> str | None:
        """The caller's sign-in, if it is ours and still holds."""
        ticket, _, signature = request.cookies.get(_cookie_name(request), "").rpartition(".")
        if not _same(signature, self._sign("cookie", ticket)) or ticket in self._signed_out:
            return None
        return ticket if int(ticket.partition(".")[0]) > self._clock() else None

    def csrf_token(self, ticket: str) -> str:
        return self._sign("csrf", ticket)

    def may_post(self, request: Request, ticket: str, csrf_token: str) -> bool:
        return from_our_page(request) and _same(csrf_token, self.csrf_token(ticket))

    def must_wait(self, request: Request) -> bool:
        minute = int(self._clock() // 60)
        if minute != self._minute:
            self._minute = minute
            self._failures.clear()
        return self._failures[_address(request)] >= MOST_FAILURES

    def sign_in(self, request: Request, response: Response, token: str) -> bool:
        if not _same(token.strip(), self._token):
            self._failures[_address(request)] += 1
            return False
        ticket = f"{int(self._clock()) + SIGNED_IN_SECONDS}.{secrets.token_hex(16)}"
        # Behind a proxy that ends TLS, only the browser's Origin tells that the page is on https.
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            _cookie_name(request),
            f"{ticket}.{self._sign('cookie', ticket)}",
            max_age=SIGNED_IN_SECONDS,
            path=ROOT,
            secure=secure,
            httponly=True,
            samesite="lax",
        )
        return True

    def sign_out(self, request: Request, response: Response, ticket: str) -> None:
        now = self._clock()
        self._signed_out = {each: until for each, until in self._signed_out.items() if until > now}
        self._signed_out[ticket] = now + SIGNED_IN_SECONDS
        response.delete_cookie(_cookie_name(request), path=ROOT)

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.new(self._token.encode(), f"console/1 {purpose} {text}".encode(), "sha256").hexdigest()


def from_our_page(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of a host, and each port may have a console of its own."""
    _, _, port = request.headers.get("host", "").rpartition(":")
    return f"nextclick_console{port if port.isascii() and port.isdigit() else ''}"
