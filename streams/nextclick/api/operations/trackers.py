"""The endpoints that Snowplow's, Segment's and RudderStack's trackers already send to."""

import base64
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial, update_wrapper
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from nextclick.api.admission import Forbidden
from nextclick.api.calls import Call, Operation, Parameter, Refusal, json
from nextclick.api.endpoint import check_origin
from nextclick.api.operations.events import store
from nextclick.events.contract import USER_PREFIX, Event
from nextclick.events.rejects import reject
from nextclick.events.values import Invalid, Unused

_PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
_GROUP = "Trackers"
_Body = dict[str, Any]
_CALLS = ("track", "page", "screen", "identify", "group", "alias")


class Tracked(Struct):
    """`ignored` counts events of kinds that are not used, and `rejected` says why each other was refused."""

    success: bool
    accepted: int
    ignored: int
    rejected: list[str]


class _WriteKey(Struct):
    key: str | None = msgspec.field(default=None, name="writeKey")


class _WriteKeys(_WriteKey):
    batch: list[_WriteKey] = []


async def post_snowplow(call: Call) -> Response:
    """Set a Snowplow tracker's collector to this server."""
    return await _track(call, await call.body())


async def get_pixel(call: Call) -> Response:
    """One Snowplow event, in the tracker protocol's query parameters."""
    try:
        page = urlsplit(call.header(b"referer"))
    except ValueError:
        raise Refusal(400, "The Referer is not a URL.") from None
    if page.netloc:  # an image is fetched with no Origin
        check_origin(call, f"{page.scheme}://{page.netloc}")
    answer = await _track(call, call.query)
    return Response(_PIXEL, media_type="image/gif") if answer.status_code == 200 else answer


async def post_segment(call: Call, name: str | None) -> Response:
    """Set a Segment or RudderStack client's host to this server.

    On your own servers, use a server key as the write key; in a browser, any other text.
    """
    return await _track(call, await call.body(), name)


def _write_key(body: bytes) -> str:
    """Of the request, or else of its first call."""
    try:
        given = msgspec.json.decode(body, type=_WriteKeys) if b'"writeKey"' in body else _WriteKeys()
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return ""
    return next((each.key for each in (given, *given.batch[:1]) if each.key), "")


async def _track(call: Call, request: bytes | Mapping[str, str], name: str | None = None) -> Response:
    site, origin = call.site, call.origin
    found, rejects = site.parser.parse_request(request, origin, datetime.now(UTC), call.browser, name)
    call.charge(len(found) + len(rejects) - 1)
    events, caller = [], call.caller()
    for event in found:
        try:
            events.append(site.admission.admit(event if call.trusted else _without_user_id(event), caller))
        except Invalid as why:
            rejects.append(reject(why, origin, ""))
    call.charge_admitted(caller, len(events))
    # A tracker's text holds addresses, names and at times the write key, and in Base64 its consent is unseen.
    call.set_aside([replace(each, original="") for each in rejects])
    refused = [str(Invalid(each.reason, each.detail)) for each in rejects if each.reason != Unused.REASON]
    if refused and not events:
        # RudderStack's clients read `code` and `message`.
        return json({"error": refused[0], "code": "invalid", "message": refused[0]}, 400)
    await store(call, events)
    return json(Tracked(True, len(events), len(rejects) - len(refused), refused))


def _without_user_id(event: Event) -> Event:
    """A page's tracker names the user on every event, so that alone is no reason to refuse it."""
    if event.consent and event.visitor_id.startswith(USER_PREFIX):
        raise Forbidden(
            "visitor_id is missing", "a user's id stands in for it only with the admin token or a key"
        )
    return replace(event, user_id=None)


_tracker = partial(Operation, takes_events=True)


def _segment(path: str, name: str | None, group: str = "") -> Operation:
    handler = update_wrapper(partial(post_segment, name=name), post_segment)
    summary = f"Segment and RudderStack: {name or 'batch'}"
    return _tracker(
        "POST", path, handler, "public", group, summary, Tracked, _Body, secret_in_body=_write_key
    )


_SNOWPLOW = "/com.snowplowanalytics.snowplow/tp2"
_QUERY = (
    Parameter("e", str, "The kind of event.", required=True),
    Parameter("tv", str, "The tracker's version.", required=True),
    Parameter("duid", str, "The visitor."),
)

OPERATIONS = [
    _tracker("POST", _SNOWPLOW, post_snowplow, "public", _GROUP, "Snowplow: events", Tracked, _Body),
    _tracker("GET", "/i", get_pixel, "public", _GROUP, "Snowplow: pixel", "image/gif", parameters=_QUERY),
    _segment("/v1/batch", None, _GROUP),
    _segment("/v1/track", "track", _GROUP),
    _segment("/v1/page", "page", _GROUP),
    # Browsers use the one-letter paths.
    *(_segment(f"/v1/{name}", name) for name in _CALLS[2:]),
    *(_segment(f"/v1/{name[0]}", name) for name in _CALLS),
    _segment("/v1/b", None),
    _segment("/beacon/v1/batch", None),
]
