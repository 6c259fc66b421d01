"""Reading and following a visitor's lists."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec
from starlette.responses import Response, StreamingResponse

from nextclick.api.admission import Forbidden, check_id
from nextclick.api.calls import Call, Operation, Parameter, Refusal, json
from nextclick.api.lists import ServedList
from nextclick.api.operations.events import answered, refused_with_lists
from nextclick.api.site import Site
from nextclick.events import values
from nextclick.events.contract import Event, Recommendation, Reject, user_visitor
from nextclick.events.fields import Id
from nextclick.events.rules import Length
from nextclick.events.values import Invalid
from nextclick.hosts.backend import Unavailable

MOST_STREAMS, STREAMS_AN_ADDRESS = 5000, 20
_HEARTBEAT_SECONDS = 15


async def get_recommendations(call: Call) -> Response:
    """The visitor's latest list, checked against the present catalog and rules; with none, a popular list.

    With `scenario`, `item_id`, `top` or `user_id` it makes a new list, as an event of type `request` does.
    """
    if event := _request(call):
        caller = call.caller()
        event = call.site.admission.admit(event, caller)
        call.charge_admitted(caller, 1)
        return await answered(call, [event], "true", [])
    return json(await call.site.lists.latest(_visitor_id(call)))


async def _over_rate(call: Call, refusal: Refusal) -> Response:
    try:
        event = _request(call) or Event(_visitor_id(call), "request")
        event = call.site.admission.admit(event, call.caller(over_rate=True))
    except Invalid:
        raise refusal from None
    return await refused_with_lists(call, refusal, [event], "true", [])


def _request(call: Call) -> Event | None:
    visitor_id, query = _visitor_id(call), call.query
    asked = {name: query[name] for name in ("scenario", "item_id", "user_id") if query.get(name)}
    top = values.count("top", query.get("top"))
    if not asked and top is None:
        return None
    fields = {"visitor_id": visitor_id, "type": "request", "options": {"top": top}}
    event = call.site.plain_parser.parse({**asked, **fields, "page_id": query.get("page_id")}, call.origin)
    if isinstance(event, Reject):
        raise Invalid(event.reason, event.detail)
    return event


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


def _visitor_id(call: Call) -> str:
    query = call.query
    if "user_id" in query and not call.trusted:
        raise Forbidden("user_id needs a key", "ask from your server, or give visitor_id alone")
    user_id = values.identifier("user_id", query.get("user_id"))
    visitor_id = values.identifier("visitor_id", query.get("visitor_id")) or (
        user_id and user_visitor(user_id)
    )
    if not visitor_id:
        raise Invalid("visitor_id is missing")
    if not call.trusted:
        check_id(visitor_id)
    return visitor_id


_VISITOR = Parameter("visitor_id", Id, "Without a key, 16 characters or more.")
_GROUP = "Events and lists"
_PATH = "/v1/recommendations"
_NEW_LIST = (
    Parameter("scenario", str, "The placement to make a new list for."),
    Parameter("item_id", Id, "The item in view."),
    Parameter("top", Length, "The new list's length."),
    Parameter("user_id", Id, "In place of `visitor_id`, or with it to link the device. Needs a key."),
    Parameter("page_id", Id, "New lists for one page repeat no item."),
)


def _get(path: str, handler: Any, summary: str, answer: Any, *more: Parameter) -> Operation:
    return Operation("GET", path, handler, "public", _GROUP, summary, answer, parameters=(_VISITOR, *more))


OPERATIONS = [
    _get(_PATH, get_recommendations, "Get a visitor's list", ServedList, *_NEW_LIST)._replace(
        over_rate=_over_rate
    ),
    _get(f"{_PATH}/stream", follow_recommendations, "Follow a visitor's lists", "text/event-stream"),
]
