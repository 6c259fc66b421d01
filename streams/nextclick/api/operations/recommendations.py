"""Reading and following a visitor's lists, and erasing a visitor."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec
from starlette.responses import Response, StreamingResponse

from nextclick.api.admission import Forbidden, check_id
from nextclick.api.calls import Call, Operation, Parameter, Refusal, json
from nextclick.api.lists import ServedList
from nextclick.api.operations.events import answered
from nextclick.api.site import Site
from nextclick.events import values
from nextclick.events.contract import Event, Recommendation, Reject
from nextclick.events.fields import Id
from nextclick.events.rules import Length
from nextclick.events.values import Invalid
from nextclick.hosts.backend import Unavailable

MOST_STREAMS, STREAMS_AN_ADDRESS = 5000, 20
_HEARTBEAT_SECONDS = 15


async def get_recommendations(call: Call) -> Response:
    """The visitor's latest list, checked against the present catalog and rules; with none, a popular list.

    With `scenario`, `item_id` or `top` it makes a new list, as an event of type `request` does.
    """
    site, visitor_id = call.site, _visitor_id(call)
    query = call.query
    asked = {name: query[name] for name in ("scenario", "item_id") if query.get(name)}
    top = values.count("top", query.get("top"))
    if not asked and top is None:
        return json(await site.lists.latest(visitor_id))
    fields = {**asked, "visitor_id": visitor_id, "type": "request", "options": {"top": top}}
    event: Event | Reject = site.plain_parser.parse(fields, "GET /v1/recommendations")
    if isinstance(event, Reject):
        raise Invalid(event.reason, event.detail)
    served = await answered(call, [site.admission.admit(event, trusted=call.trusted)])
    return served if isinstance(served, Response) else json(served)


async def follow_recommendations(call: Call) -> Response:
    """Server-sent events: each new list of the visitor is one message, whose data is the list's JSON."""
    site, visitor_id, address = call.site, _visitor_id(call), "" if call.trusted else call.address
    if address and (site.streams[address] >= STREAMS_AN_ADDRESS or site.streams.total() >= MOST_STREAMS):
        raise Refusal(429, "Too many streams are open. Close one first.", {"Retry-After": "10"})
    messages = _messages(site, visitor_id, address)
    first = await anext(messages)  # so that no list is missed by a caller who has the headers

    async def all_messages() -> AsyncIterator[bytes]:
        yield first
        with suppress(Unavailable):  # the browser connects again by itself
            async for message in messages:
                yield message

    return StreamingResponse(
        all_messages(), headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream"
    )


async def _messages(site: Site, visitor_id: str, address: str) -> AsyncIterator[bytes]:
    site.streams[address] += 1
    stopping = asyncio.ensure_future(site.stopping.wait())
    coming: asyncio.Future[Recommendation] | None = None
    try:
        async with site.backend.follow(visitor_id) as lists:
            yield b"retry: 2000\n\n"
            while not stopping.done():
                coming = coming or asyncio.ensure_future(anext(lists))
                await asyncio.wait(
                    [coming, stopping], timeout=_HEARTBEAT_SECONDS, return_when="FIRST_COMPLETED"
                )  # type: ignore[type-var]
                if coming.done():
                    made, coming = coming.result(), None
                    yield b"data: " + msgspec.json.encode(site.lists.followed(made)) + b"\n\n"
                else:
                    yield b":\n\n"  # or a proxy would hang up
    finally:
        stopping.cancel()
        if coming:
            coming.cancel()
        site.streams[address] -= 1
        if not site.streams[address]:
            del site.streams[address]


async def erase_visitor(call: Call) -> Response:
    """Deletes the visitor's sessions, history and lists, and from now on refuses their earlier events."""
    await call.site.backend.erase(call.id)
    return Response(status_code=204)


def _visitor_id(call: Call) -> str:
    if "user_id" in call.query:
        kind = Invalid if call.trusted else Forbidden
        raise kind("lists cannot be read by user_id", "give visitor_id alone")
    visitor_id = values.identifier("visitor_id", call.query.get("visitor_id"))
    if visitor_id is None:
        raise Invalid("visitor_id is missing")
    if not call.trusted:
        check_id(visitor_id)
    return visitor_id


_VISITOR = Parameter("visitor_id", Id, "Without the token, 16 characters or more.", required=True)
_GROUP = "Events and lists"
_PATH = "/v1/recommendations"
_NEW_LIST = (
    Parameter("scenario", str, "The placement to make a new list for."),
    Parameter("item_id", Id, "The item in view."),
    Parameter("top", Length, "The new list's length."),
)


def _get(path: str, handler: Any, summary: str, answer: Any, *more: Parameter) -> Operation:
    return Operation("GET", path, handler, "public", _GROUP, summary, answer, parameters=(_VISITOR, *more))


OPERATIONS = [
    _get(_PATH, get_recommendations, "Get a visitor's list", ServedList, *_NEW_LIST),
    _get(f"{_PATH}/stream", follow_recommendations, "Follow a visitor's lists", "text/event-stream"),
    Operation("DELETE", "/v1/visitors/{id}", erase_visitor, "admin", _GROUP, "Erase a visitor"),
]
