"""Logging in to Kafka with tokens from a function of the user's, as MSK's IAM and Entra ID need."""

import logging
import threading
import time
from functools import cache
from pkgutil import resolve_name

from nextclick.errors import NextclickError

log = logging.getLogger(__name__)

RETRY_SECONDS = 5


class TokenProvider:
    """Calls the function named `module:function`, which returns a token and its expiry in epoch seconds."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._renew_at = 0.0
        self._renew()

    def token(self, _config: object = None) -> tuple[str, float]:
        """Never raises, as librdkafka calls it from a thread of its own. The broker refuses a stale token."""
        with self._lock:
            if time.time() >= self._renew_at:
                try:
                    self._renew()
                except NextclickError as error:
                    log.error(str(error))
                    self._renew_at = time.time() + 1
            # The client asks again before the time that it is given.
            return self._token, max(self._expiry, time.time() + RETRY_SECONDS)

    def _renew(self) -> None:
        try:
            token, expiry = resolve_name(self._name)()
            seconds = expiry - time.time()
        except Exception as error:
            raise NextclickError(
                f"kafka_token {self._name} gave no token: {type(error).__name__}: {error}. "
                "See docs/managed.md."
            ) from None
        if not isinstance(token, str) or not 0 < seconds < 366 * 86_400:
            raise NextclickError(
                f"kafka_token {self._name} must return the token as text, and when it expires in seconds "
                "since 1970. See docs/managed.md."
            )
        self._token, self._expiry, self._renew_at = token, float(expiry), time.time() + seconds / 2


@cache
def token_provider(name: str) -> TokenProvider:
    """One for all of a process's clients, which are many and short-lived."""
    return TokenProvider(name)
