"""Who may call: the secret that they give, the names we answer to, and the pages that may send to us."""

import base64
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from nextclick.errors import NextclickError

TOKEN_FILE = "admin-token"


def kept_token(folder: Path) -> str:
    """Made on first use, and readable by its owner alone."""
    path = folder / TOKEN_FILE
    if not path.exists():
        # A link appears whole and never replaces: of servers that start together, all read the first one's.
        with NamedTemporaryFile("w", dir=folder, prefix=".") as file, suppress(FileExistsError):
            print(secrets.token_hex(24), file=file, flush=True)
            os.fsync(file.fileno())
            os.link(file.name, path)
    if token := path.read_text(encoding="utf-8-sig").strip():
        return token
    raise NextclickError(f"The admin token in {path} is empty. Delete the file to have a new one made.")


def secret_in(authorization: str) -> str:
    """A bearer token, or a Segment or RudderStack client's write key.

    >>> secret_in("Bearer abc"), secret_in("Basic YWJjOg=="), secret_in("Basic ???")
    ('abc', 'abc', '')
    """
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).decode().removesuffix(":")
    return given.strip() if scheme.lower() == "bearer" else ""


def is_loopback(name: str) -> bool:
    """
    >>> [is_loopback(name) for name in ("localhost", "::1", "127.0.0.1.example.com")]
    [True, True, False]
    """
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")


def is_our_host(header: str, allowed: Iterable[str]) -> bool:
    """A stranger can point a name of theirs at this machine (DNS rebinding), but not an address."""
    name = host_name(f"//{header}")
    with suppress(ValueError):
        return ip_address(name) is not None
    return is_loopback(name) or any(fnmatchcase(name, pattern.lower()) for pattern in allowed)


def is_allowed_origin(origin: str, host: str, allowed: Iterable[str]) -> bool:
    """Our own pages and those of the developer's machine are always allowed.

    >>> is_allowed_origin("https://www.shop.example", "recs.shop.example", ["https://*.shop.example"])
    True
    """
    origin = origin.lower()
    return (
        origin.partition("://")[2] == host.lower() != ""
        or is_loopback(host_name(origin))
        or any(fnmatchcase(origin, pattern.lower().rstrip("/")) for pattern in allowed)
    )


def host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
