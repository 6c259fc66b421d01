"""Making and revoking keys."""

from msgspec import Struct
from starlette.responses import Response

from nextclick.api.calls import Call, Operation, Refusal, json
from nextclick.events import values
from nextclick.hosts.keys import Key, Role


class NewKey(Struct):
    """Name it after the person or the program that will use it."""

    name: str
    role: Role


class KeySecret(Struct):
    """Only its hash is stored, so it cannot be shown again."""

    key: str


async def post_key(call: Call) -> Response:
    """It works on every gateway when the call returns."""
    given = await call.record()
    name, role = given.get("name"), given.get("role")
    if not (isinstance(name, str) and isinstance(role, str)):
        raise Refusal(400, "A key needs a name and a role, both as text.")
    return json(KeySecret(await call.site.keys.create(name, role, call.signer)))


async def list_keys(call: Call) -> Response:
    """By name, without the admin token."""
    return json(await call.site.keys.listed())


async def revoke_key(call: Call) -> Response:
    """Takes the key's name. The key and its console sign-ins end on every gateway."""
    if not await call.site.keys.revoke(call.id):
        raise Refusal(404, f"There is no key {values.shown(call.id)}.")
    return Response(status_code=204)


_SHOP = {"name": "Shop server", "role": "server"}

OPERATIONS = [
    Operation("POST", "/v1/keys", post_key, "admin", "Keys", "Make a key", KeySecret, NewKey, _SHOP),
    Operation("GET", "/v1/keys", list_keys, "admin", "Keys", "List the keys", list[Key]),
    Operation("DELETE", "/v1/keys/{id}", revoke_key, "admin", "Keys", "Revoke a key"),
]
