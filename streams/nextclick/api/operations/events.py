"""Receives events and, if asked, answers with their lists."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict
from starlette.responses import Response

from nextclick.api.calls import Call, Operation, Parameter, Refusal, json
from nextclick.api.endpoint import unavailable
from nextclick.api.lists import Refused, ServedList, ServedLists
from nextclick.events import limits, values
from nextclick.events.contract import Event, Reject
from nextclick.events.fields import FIELDS, schema_struct
from nextclick.events.rejects import reject
from nextclick.events.values import Invalid, Unused
from nextclick.hosts.backend import Unavailable

SentEvent = schema_struct("SentEvent", "One thing that a visitor did.", FIELDS)
_SentEvents: Any = list[SentEvent]  # type: ignore[valid-type]

_is_fallback = attrgetter("fallback")
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode

_Recommend = Literal["false", "true", "all"]
# The most that one page sends. So much still gets popular lists when its address is over the rate.
_PAGE_BYTES, _PAGE_EVENTS = 8192, 20


class Receipt(Struct):
    """The accepted events are stored."""

    accepted: int
    rejected: list[Refused]


async def post_events(call: Call) -> Response:
    """An event, or an array of up to 1,000. Of an array, the valid events are taken and the others listed.

    With `recommend=true` the answer is the list for the last event, and with `recommend=all` one for each.
    Impressions get none. If the events cannot be taken, the status is 503 or 429, and the body still holds
    popular lists.
    """
    recommend = _recommend(call)
    events, refused = _read(call, await call.body())
    if not events and (wrong := [each for each in refused if each.reason != Unused.REASON]):
        message = str(Invalid(wrong[0].reason, wrong[0].detail))
        return json({"error": message, **asdict(Receipt(0, refused))}, 400)
    return await answered(call, events, recommend, refused)


async def answered(
    call: Call, events: Sequence[Event], recommend: _Recommend, refused: list[Refused]
) -> Response:
    site, wanted = call.site, _wanted(events, recommend)
    if not wanted:
        await store(call, events)
        return json(ServedLists([], refused) if recommend == "all" else Receipt(len(events), refused))
    asking = [events[place] for place in wanted]
    try:
        made = await site.backend.submit_for_lists(events, wanted)
    except Unavailable as error:
        return await refused_with_lists(call, unavailable(call, error), asking, recommend, refused)
    site.metrics.events.inc(len(events))
    return json(_body(call, await site.lists.answers(asking, made), recommend, refused))


async def refused_with_lists(
    call: Call, refusal: Refusal, asking: Sequence[Event], recommend: _Recommend, refused: list[Refused]
) -> Response:
    lists = await call.site.lists.answers(asking, [None] * len(asking))
    fields = asdict(_body(call, lists, recommend, refused))
    body = {"error": refusal.message} | {name: value for name, value in fields.items() if value is not None}
    return json(body, refusal.status, refusal.headers)


async def store(call: Call, events: Sequence[Event]) -> None:
    await call.site.backend.submit(events)
    call.site.metrics.events.inc(len(events))


async def _over_rate(call: Call, refusal: Refusal) -> Response:
    """Many honest visitors may share the address. Nothing is stored, but their pages are not left empty."""
    try:
        recommend, asking = _recommend(call), []
        if recommend != "false" and len(body := await call.unpaid_body(_PAGE_BYTES)) <= _PAGE_BYTES:
            records, caller = _records(call, body), call.caller(over_rate=True)
            events = [_event(call, record) for record in records] if len(records) <= _PAGE_EVENTS else []
            asking = [call.site.admission.admit(events[at], caller) for at in _wanted(events, recommend)]
    except (Invalid, Refusal):
        raise refusal from None
    if not asking:
        raise refusal
    call.site.refusal_rates.charge(call.address, len(asking) - 1)
    return await refused_with_lists(call, refusal, asking, recommend, [])


def _recommend(call: Call) -> _Recommend:
    query = call.scope["query_string"]
    if query == b"recommend=true":
        return "true"
    if query == b"recommend=all" or (given := call.query.get("recommend", False)) == "all":
        return "all"
    return "true" if values.flag("recommend", given) else "false"


def _wanted(events: Sequence[Event], recommend: _Recommend) -> list[int]:
    if recommend == "false":
        return []
    places = [place for place, event in enumerate(events) if event.type != "impression"]
    return places if recommend == "all" else places[-1:]


def _body(call: Call, lists: list[ServedList], recommend: _Recommend, refused: list[Refused]) -> Struct:
    if fallbacks := sum(map(_is_fallback, lists)):
        call.site.metrics.fallbacks.inc(fallbacks)
    if recommend == "all":
        return ServedLists(lists, refused)
    lists[0].rejected = refused
    return lists[0]


def _all_valid(call: Call, body: bytes) -> list[Event] | None:
    """Most bodies are one valid event or a few, which the parser reads fastest as they came."""
    messages = [body]
    if body[:1] != b"{":
        try:
            messages = list(map(bytes, _split_array(body)))
        except (msgspec.DecodeError, RecursionError):
            return None
        if not all(message[:1] == b"{" for message in messages):
            return None
    events, places, rejects = call.site.parser.parse_messages(messages, str)
    return None if rejects or places != list(range(len(messages))) else events


def _records(call: Call, body: bytes) -> Sequence[object]:
    if len(body) <= _PAGE_BYTES and (events := _all_valid(call, body)):
        return events
    given = values.decode_json(body)
    records = given if isinstance(given, list) else [given]
    values.check_count("events in a batch", len(records), limits.BATCH_EVENTS)
    return records


def _event(call: Call, record: object) -> Event:
    if isinstance(record, Event):
        return record
    if not isinstance(record, dict):
        raise Invalid("not an event", "an event is a JSON object")
    if record.get("consent") is False and not record.get("visitor_id"):
        record = {**record, "visitor_id": "unknown"}
    event = call.site.parser.parse(record, "")
    if isinstance(event, Reject):
        raise Invalid(event.reason, event.detail)
    return event


def _read(call: Call, body: bytes) -> tuple[list[Event], list[Refused]]:
    try:
        records = _records(call, body)
    except Invalid as why:
        # Of a long body, any event may be one without consent.
        call.set_aside([call.site.parser.reject(why, call.origin, b"" if len(body) > _PAGE_BYTES else body)])
        raise
    call.charge(len(records) - 1)
    events, refused, rejects = [], [], []
    caller, browser = call.caller(), None if call.trusted else call.browser
    for index, record in enumerate(records):
        try:
            event = _event(call, record)
            event.user_agent = event.user_agent or browser
            events.append(call.site.admission.admit(event, caller))
        except Invalid as why:
            original = body if isinstance(record, Event) else record
            rejects.append(call.site.parser.reject(why, call.origin, original))
            refused.append(Refused(index, why.reason, reject(why, "", "").detail))
    call.charge_admitted(caller, len(events))
    call.set_aside(rejects)
    return events, refused


OPERATIONS = [
    Operation(
        "POST",
        "/v1/events",
        post_events,
        "public",
        "Events and lists",
        "Send events",
        answer=(Receipt, ServedList, ServedLists),
        body=SentEvent | Annotated[_SentEvents, Meta(max_length=limits.BATCH_EVENTS)],
        example={"visitor_id": "3f2a9c1e-7b44-4d0a-9c55-0e6f1b8d2a77", "item_id": "tent", "scenario": "item"},
        parameters=(Parameter("recommend", _Recommend, "Answer with the last event's list, or each one's."),),
        takes_events=True,
        over_rate=_over_rate,
    )
]
