"""Named keys with roles. They are documents of the backend, so every gateway knows the same ones."""

import asyncio
import hmac
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from nextclick.errors import NextclickError
from nextclick.hosts.backend import Backend

Role = Literal["viewer", "merchandiser", "server", "admin"]
Need = Literal["key", "viewer", "merchandiser", "server", "admin"]

ROLES_FOR: dict[Need, tuple[Role, ...]] = {
    "key": ("viewer", "merchandiser", "server", "admin"),
    "viewer": ("viewer", "merchandiser", "admin"),
    "merchandiser": ("merchandiser", "admin"),
    "server": ("server", "admin"),
    "admin": ("admin",),
}
PURPOSES: dict[Role, str] = {
    "viewer": "Reads the console, the rules, the catalog and the metrics.",
    "merchandiser": "As a viewer, and changes campaigns, rules, scenarios and experiments.",
    "server": "For the site's servers: sends events, changes the catalog and erases. Has no console.",
    "admin": "Does everything, and manages keys.",
}
SECRET_PREFIX = "nck_"
MOST_KEYS = 1000
LONGEST_NAME = 64

_DOCUMENT = "key/"


class Key(Struct, frozen=True):
    """A key, without its secret."""

    name: str
    role: Role
    created_at: datetime | None = None
    created_by: Annotated[str | None, Meta(description="The name of the key that made it.")] = None

    def may(self, need: Need) -> bool:
        return self.role in ROLES_FOR[need]


ADMIN_TOKEN = Key("admin token", "admin")


def digest_of(secret: str) -> str:
    """Secrets are long and random, so a fast hash is enough."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class KeyRing:
    def __init__(self, backend: Backend, admin_token: str) -> None:
        self._backend, self._admin_digest = backend, digest_of(admin_token)
        self._changing = asyncio.Lock()

    def find(self, secret: str) -> Key | None:
        return self.by_digest(digest_of(secret))

    def by_digest(self, digest: str) -> Key | None:
        if hmac.compare_digest(digest, self._admin_digest):
            return ADMIN_TOKEN
        return _decoded(self._backend.documents.get(_DOCUMENT + digest))

    def by_digests(self) -> dict[str, Key]:
        """All but the admin token."""
        return {
            name.removeprefix(_DOCUMENT): key
            for name, text in self._backend.documents.items()
            if name.startswith(_DOCUMENT) and (key := _decoded(text))
        }

    async def listed(self) -> list[Key]:
        await self._backend.catch_up(catalog=False)
        return sorted(self.by_digests().values(), key=lambda key: key.name.casefold())

    async def create(self, name: str, role: str, by: Key) -> str:
        """Gives the secret, which is kept nowhere."""
        name = " ".join(name.split())
        if not re.fullmatch(rf"\w[\w .@'+()-]{{0,{LONGEST_NAME - 1}}}", name):
            raise NextclickError(
                f"A key's name has 1 to {LONGEST_NAME} letters, digits, spaces and . @ ' + ( ) - _, "
                "and begins with a letter or digit. Name the person or the program that will use it."
            )
        if role not in PURPOSES:
            raise NextclickError(f"A key's role is one of {', '.join(PURPOSES)}. Choose one.")
        async with self._changing:
            keys = await self.listed()
            if name.casefold() in (key.name.casefold() for key in (*keys, ADMIN_TOKEN)):
                raise NextclickError(f"There is already a key called “{name}”. Choose another name.")
            if len(keys) >= MOST_KEYS:
                raise NextclickError(f"There may be {MOST_KEYS:,} keys. Revoke one first.")
            secret, key = SECRET_PREFIX + secrets.token_hex(24), Key(name, role, datetime.now(UTC), by.name)
            await self._backend.put_document(_DOCUMENT + digest_of(secret), msgspec.json.encode(key).decode())
        return secret

    async def revoke(self, name: str) -> bool:
        """Whether there was such a key."""
        await self._backend.catch_up(catalog=False)
        digests = [digest for digest, key in self.by_digests().items() if key.name == name]
        for digest in digests:
            await self._backend.put_document(_DOCUMENT + digest, None)
        return bool(digests)


def _decoded(text: str | None) -> Key | None:
    """A key of a role that only a later release knows opens nothing."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=Key) if text else None
    return None
