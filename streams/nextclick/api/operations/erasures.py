"""Erasing visitors and users."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.responses import Response

from nextclick.api.admission import check_id
from nextclick.api.calls import Call, Operation, json
from nextclick.events import values
from nextclick.events.contract import user_visitor
from nextclick.events.fields import Id
from nextclick.events.values import Invalid

MOST_ERASURES = 10_000
ERASURE_COST = 25  # in clicks: it is written to disk at once, and its mark is kept

_Ids = Annotated[list[Id], Meta(max_length=MOST_ERASURES)]


class Erasures(Struct, forbid_unknown_fields=True):
    """Up to 10,000 ids in all."""

    visitor_ids: _Ids = []
    user_ids: _Ids = []


class Erased(Struct):
    """How many different ids were erased, known to us or not."""

    erased: int


class Withdrawal(Struct):
    """Of a visitor's consent."""

    visitor_id: Id


async def erase_visitor(call: Call) -> Response:
    """Deletes the visitor's sessions, history and lists, and from now on refuses their earlier events."""
    await call.site.backend.erase([call.id], "on_return_unless_busy")
    return Response(status_code=204)


async def erase_user(call: Call) -> Response:
    """Erases the user, and the devices that they are signed in on."""
    await call.site.backend.erase([user_visitor(call.id)], "on_return_unless_busy")
    return Response(status_code=204)


async def erase_many(call: Call) -> Response:
    """If an id is wrong, none is erased. When it returns, nothing of them is left in the embedded file."""
    given = await call.record()
    if unknown := given.keys() - set(Erasures.__struct_fields__):
        raise Invalid(f"{values.shown(min(unknown))} is not a field", "give visitor_ids or user_ids")
    visitor_ids = _ids("visitor_ids", given) + list(map(user_visitor, _ids("user_ids", given)))
    values.check_count("ids", len(visitor_ids), MOST_ERASURES)
    if visitor_ids := list(dict.fromkeys(visitor_ids)):
        await call.site.backend.erase(visitor_ids, "on_return")
    return json(Erased(len(visitor_ids)))


async def forget(call: Call) -> Response:
    """A visitor's own erasure, for when they withdraw consent. Knowing the id proves it theirs."""
    visitor_id = _id("visitor_id", (await call.record()).get("visitor_id"))
    if not call.trusted:
        check_id(visitor_id)
    call.charge(ERASURE_COST - 1)
    await call.site.backend.erase([visitor_id])
    return Response(status_code=204)


def _ids(name: str, given: dict[str, Any]) -> list[str]:
    listed = given.get(name, [])
    if not isinstance(listed, list):
        raise Invalid(f"{name} is not an array")
    values.check_count("ids", len(listed), MOST_ERASURES)
    return [_id(f"{name}[{index}]", each) for index, each in enumerate(listed)]


def _id(name: str, given: object) -> str:
    if found := values.identifier(name, given):
        return found
    raise Invalid(f"{name} is missing")


_GROUP = "Erasure"
_MANY = {"visitor_ids": ["3f2a9c1e-7b44-4d0a-9c55-0e6f1b8d2a77"], "user_ids": ["1042"]}

OPERATIONS = [
    Operation("DELETE", "/v1/visitors/{id}", erase_visitor, "server", _GROUP, "Erase a visitor"),
    Operation("DELETE", "/v1/users/{id}", erase_user, "server", _GROUP, "Erase a user"),
    Operation("POST", "/v1/erasures", erase_many, "server", _GROUP, "Erase many", Erased, Erasures, _MANY),
    Operation("POST", "/v1/forget", forget, "public", _GROUP, "Erase oneself", None, Withdrawal),
]
