"""Visitors of access logs: a keyed hash of address and browser.

Without a secret key, anyone could try every address against a hash. So the key is random, made once, and
kept in a file that every run and worker reads.
"""

import os
import secrets
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from tempfile import NamedTemporaryFile

from nextclick.errors import NextclickError

_SHORTEST_KEY = 16


class VisitorHasher:
    def __init__(self, key_file: str | None) -> None:
        self._key_file = key_file
        self._keyed: blake2b | None = None

    def __call__(self, address: str, user_agent: str) -> str:
        if self._keyed is None:
            self._keyed = blake2b(key=blake2b(_key(self._key_file)).digest(), digest_size=12)
        visitor = self._keyed.copy()
        visitor.update(f"{address} {user_agent}".encode())
        return visitor.hexdigest()


def _key(key_file: str | None) -> bytes:
    from platformdirs import user_state_path

    path = Path(key_file) if key_file else user_state_path("nextclick") / "visitor.key"
    try:
        if not path.exists():
            _create(path)
        key = path.read_bytes().strip()
    except OSError as error:
        raise NextclickError(
            f"Cannot keep the visitor key in {path}: {error.strerror}. Set input.visitor_key_file."
        ) from None
    if len(key) < _SHORTEST_KEY:
        raise NextclickError(
            f"The visitor key in {path} is too short. Use {_SHORTEST_KEY} random bytes or more."
        )
    return key


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A link appears whole and never replaces: of workers that start together, all read the first one's key.
    with NamedTemporaryFile("w", dir=path.parent, prefix=".") as file, suppress(FileExistsError):
        file.write(secrets.token_hex(32))
        file.flush()
        os.fsync(file.fileno())
        os.link(file.name, path)
