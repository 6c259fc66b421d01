"""Ids that every gateway derives alike, and that only the admin token could trace back."""

import time
from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import blake2b

import msgspec

_DAY = 86_400


class Pseudonyms:
    def __init__(self, admin_token: str, clock: Callable[[], float] = time.time) -> None:
        self._key = blake2b(admin_token.encode(errors="replace"), person=b"pseudonyms").digest()
        self._clock, self._of_sender = clock, lru_cache(maxsize=4096)(partial(self._hash, 8, "sender"))

    def sender(self, network: str) -> str:
        """Stands for a network for one day of UTC."""
        return self._of_sender(int(self._clock() // _DAY), network)

    def for_one_page(self, page_id: str, *context: str) -> str:
        """The visitor id of events without consent, so that their page's lists repeat no item."""
        return self._hash(16, "page", page_id, *context)

    def _hash(self, size: int, *parts: object) -> str:
        return blake2b(msgspec.msgpack.encode(parts), digest_size=size, key=self._key).hexdigest()
