"""Who may use the console. A sign-in is a signed cookie that names a key, so any gateway accepts it."""

import asyncio
import hmac
import secrets
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from nextclick.hosts.backend import Backend
from nextclick.hosts.keys import ADMIN_TOKEN, Key, KeyRing, digest_of

ROOT = "/console"
SIGNED_IN_SECONDS = 12 * 3600
MOST_FAILURES = 10  # from one address in a minute
_SIGNED_OUT = "signed-out/"
_NONCE_LENGTH = 32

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


class SignIn(NamedTuple):
    key: Key
    nonce: str
    until: int


class Access:
    def __init__(
        self, backend: Backend, keys: KeyRing, token: str, clock: Callable[[], float] = time.time
    ) -> None:
        self._backend, self._keys, self._token, self._clock = backend, keys, token, clock
        self._failures: Counter[str] = Counter()
        self._minute = 0

    def signed_in(self, request: Request) -> SignIn | None:
        """The caller's sign-in, if it is ours and still holds."""
        ticket, _, signature = request.cookies.get(_cookie_name(request), "").rpartition(".")
        if not _same(signature, self._sign("cookie", ticket)):
            return None
        until, nonce, digest = ticket.split(".")
        key = self._keys.by_digest(digest) if digest else ADMIN_TOKEN
        holds = int(until) > self._clock() and _SIGNED_OUT + nonce not in self._backend.documents
        return SignIn(key, nonce, int(until)) if key and holds else None

    def csrf_token(self, nonce: str) -> str:
        return nonce + self._sign("csrf", nonce)

    def may_post(self, request: Request, sign_in: SignIn, csrf_token: str) -> bool:
        return from_our_page(request) and _same(csrf_token, self.csrf_token(sign_in.nonce))

    def is_our_form(self, request: Request, csrf_token: str) -> bool:
        """Whether it is from a page of ours, though perhaps of a sign-in that has ended."""
        return from_our_page(request) and _same(csrf_token, self.csrf_token(csrf_token[:_NONCE_LENGTH]))

    def must_wait(self, request: Request) -> bool:
        minute = int(self._clock() // 60)
        if minute != self._minute:
            self._minute = minute
            self._failures.clear()
        return self._failures[_address(request)] >= MOST_FAILURES

    def sign_in(self, request: Request, secret: str) -> tuple[SignIn, str] | None:
        """Also gives the cookie's value."""
        key = self._keys.find(secret := secret.strip())
        if key is None:
            self._failures[_address(request)] += 1
            return None
        sign_in = SignIn(key, secrets.token_hex(_NONCE_LENGTH // 2), int(self._clock()) + SIGNED_IN_SECONDS)
        ticket = f"{sign_in.until}.{sign_in.nonce}.{'' if key is ADMIN_TOKEN else digest_of(secret)}"
        return sign_in, f"{ticket}.{self._sign('cookie', ticket)}"

    async def sign_out(self, sign_in: SignIn) -> None:
        """It is recorded for as long as the cookie would hold, so that no copy works on any server."""
        backend, now = self._backend, self._clock()
        ended = [
            name
            for name, until in backend.documents.items()
            if name.startswith(_SIGNED_OUT) and int(until) < now
        ]
        await asyncio.gather(
            backend.put_document(_SIGNED_OUT + sign_in.nonce, str(sign_in.until)),
            *(backend.put_document(name, None) for name in ended),
        )

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.new(self._token.encode(), f"console/2 {purpose} {text}".encode(), "sha256").hexdigest()


def set_cookie(request: Request, response: Response, value: str) -> None:
    # Behind a proxy that ends TLS, only the browser's Origin may tell that the page is on https.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        _cookie_name(request),
        value,
        SIGNED_IN_SECONDS,
        path=ROOT,
        secure=secure,
        httponly=True,
        samesite="lax",
    )


def delete_cookie(request: Request, response: Response) -> None:
    response.delete_cookie(_cookie_name(request), path=ROOT)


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
