"""Receives events and, if asked, answers with a list."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace
from starlette.responses import Response

from nextclick.api.calls import Call, Operation, Parameter, Refusal, json
from nextclick.api.endpoint import unavailable
from nextclick.api.lists import Refused, ServedList
from nextclick.events import limits, values
from nextclick.events.contract import Event, Reject
from nextclick.events.fields import FIELDS, schema_struct
from nextclick.events.rejects import reject
from nextclick.events.values import Invalid
from nextclick.hosts.backend import Unavailable

SentEvent = schema_struct("SentEvent", "One thing that a visitor did.", FIELDS)
_SentEvents: Any = list[SentEvent]  # type: ignore[valid-type]


class Receipt(Struct):
    """The accepted events are stored."""

    accepted: int
    rejected: list[Refused]


async def post_events(call: Call) -> Response:
    """An event, or an array of up to 1,000. Of an array, the valid events are taken and the others listed.

    With `recommend=true` the answer is the list for the last event. If the events cannot be stored, the
    status is 503 and the body still holds a popular list.
    """
    recommend = call.scope["query_string"] == b"recommend=true" or values.flag(
        "recommend", call.query.get("recommend", False)
    )
    events, refused = _read(call, await call.body())
    if refused and not events:
        message = str(Invalid(refused[0].reason, refused[0].detail))
        return json({"error": message, **asdict(Receipt(0, refused))}, 400)
    asking = (
        [place for place, event in enumerate(events) if event.type != "impression"] if recommend else None
    )
    if not asking:
        await store(call, events)
        return json(Receipt(len(events), refused))
    # Impressions after it do not change its list.
    served = await answered(call, events[: asking[-1] + 1])
    if isinstance(served, Response):
        return served
    await store(call, events[asking[-1] + 1 :])
    served.rejected = refused
    return json(served)


async def store(call: Call, events: Sequence[Event]) -> None:
    if events:
        await call.site.backend.submit(events)
        call.site.metrics.events.inc(len(events))


async def answered(call: Call, events: Sequence[Event]) -> ServedList | Response:
    """The last event's list, or a 503 that holds a popular one."""
    site = call.site
    try:
        made = await site.backend.submit(events, answer=True)
    except Unavailable as error:
        refusal: Refusal = unavailable(call, error)
        site.metrics.fallbacks.inc()
        popular = asdict(await site.lists.answer(events[-1], None))
        body = {"error": refusal.message} | {
            name: value for name, value in popular.items() if value is not None
        }
        return json(body, refusal.status, refusal.headers)
    site.metrics.events.inc(len(events))
    served = await site.lists.answer(events[-1], made)
    if served.fallback:
        site.metrics.fallbacks.inc()
    return served


def set_aside(call: Call, rejects: Sequence[Reject]) -> None:
    """Text that may be of a visitor who did not consent is not kept."""
    for each in rejects:
        call.site.metrics.rejects.labels(each.reason).inc()
    call.site.backend.set_aside(
        [
            replace(each, original="", detail="") if _is_private(each.original, call) else each
            for each in rejects
        ]
    )


def _is_private(original: str, call: Call) -> bool:
    if "consent" in call.site.settings.input.fields:  # under a name of the site's own
        return True
    return len(original) >= limits.ORIGINAL_LENGTH // 4 or "consent" in original.lower()


def _records(call: Call, body: bytes) -> list[object]:
    # Most bodies are one valid event, which the parser reads fastest as it came.
    if body[:1] == b"{" and isinstance(event := call.site.parser.parse(body, ""), Event):
        return [event]
    given = values.decode_json(body)
    records = given if isinstance(given, list) else [given]
    values.check_count("events in a batch", len(records), limits.BATCH_EVENTS)
    call.charge(max(0, len(records) - 1))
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
    events, refused, rejects = [], [], []
    browser = None if call.trusted else call.browser
    for index, record in enumerate(_records(call, body)):
        try:
            event = _event(call, record)
            event.user_agent = event.user_agent or browser
            events.append(call.site.admission.admit(event, trusted=call.trusted))
        except Invalid as why:
            original = values.decode_json(body) if isinstance(record, Event) else record
            rejects.append(reject(why, "POST /v1/events", original))
            refused.append(Refused(index, rejects[-1].reason, rejects[-1].detail))
    if rejects:
        set_aside(call, rejects)
    return events, refused


OPERATIONS = [
    Operation(
        "POST",
        "/v1/events",
        post_events,
        "public",
        "Events and lists",
        "Send events",
        answer=(Receipt, ServedList),
        body=SentEvent | Annotated[_SentEvents, Meta(max_length=limits.BATCH_EVENTS)],
        example={"visitor_id": "3f2a9c1e-7b44-4d0a-9c55-0e6f1b8d2a77", "item_id": "tent", "scenario": "item"},
        parameters=(Parameter("recommend", bool, "Answer with the last event's list."),),
    )
]
