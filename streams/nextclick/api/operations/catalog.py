"""The catalog over HTTP."""

import asyncio
from tempfile import NamedTemporaryFile
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from nextclick.api.calls import Call, Operation, Parameter, Refusal, json
from nextclick.api.feed import take_feed
from nextclick.catalog.feeds.download import LARGEST_FEED
from nextclick.catalog.feeds.staging import FeedRequest
from nextclick.catalog.feeds.status import FeedStatus, feed_status
from nextclick.catalog.rows import CATALOG_FIELDS, flatten, parse_row
from nextclick.errors import NextclickError
from nextclick.events import values
from nextclick.events.contract import CatalogRow
from nextclick.events.fields import schema_struct
from nextclick.hosts.backend import Unavailable

Row = schema_struct("Row", "An item. Any other field is an attribute, such as `category`.", CATALOG_FIELDS)
_Rows: Any = list[Row]  # type: ignore[valid-type]


class Updated(Struct):
    """How many rows were written."""

    updated: int


async def put_rows(call: Call) -> Response:
    """Each row replaces its item's earlier one; other items stay. If a row is wrong, nothing is changed."""
    rows = await asyncio.to_thread(_read, await call.body())
    backend = call.site.backend
    for row, _ in rows:  # an item of the feed is still withdrawn when it leaves the feed
        row.in_feed = bool((old := backend.catalog.without_embedding(row.item_id)) and old.in_feed)
    await backend.change_catalog([row for row, _ in rows])
    return json(Updated(len(rows)))


async def patch_rows(call: Call) -> Response:
    """Changes only the fields given, such as stock or price; `null` empties one. An unknown item is added."""
    rows = await asyncio.to_thread(_read, await call.body())
    await call.site.backend.patch_catalog([(row.item_id, patch) for row, patch in rows])
    return json(Updated(len(rows)))


async def get_row(call: Call) -> Response:
    """The item's whole row."""
    return json(flatten(replace(await _row(call), in_feed=False)))


async def delete_row(call: Call) -> Response:
    """Takes the item out of the catalog and out of all lists."""
    await call.site.backend.change_catalog(removed=[(await _row(call)).item_id])
    return Response(status_code=204)


async def put_feed(call: Call) -> Response:
    """The body is a whole feed, in any format that `--catalog` reads, and may be gzipped.

    Rows that differ are written, and items that left the feed are withdrawn. A feed that is wrong, is cut
    short or would withdraw most items changes nothing.
    """
    force, settings = values.flag("force", call.query.get("force", False)), call.site.settings
    with NamedTemporaryFile(prefix="nextclick-") as file:
        await _save(call, file)
        request = FeedRequest(file.name, settings.input, settings.engine.max_items, "PUT /v1/feed")
        status, _ = await take_feed(call.site.backend, request, force=force)
    return json(status)


async def get_feed(call: Call) -> Response:
    """How the latest whole feed fared, whichever way it came."""
    await call.site.backend.catch_up(catalog=False)
    if status := feed_status(call.site.backend.documents):
        return json(status)
    raise Refusal(404, "No feed has been given yet.")


async def _save(call: Call, file: IO[bytes]) -> None:
    too_large = Refusal(413, f"The feed is too large; the limit is {LARGEST_FEED:,} bytes. Gzip it.")
    if int(call.headers.get(b"content-length", 0)) > LARGEST_FEED:
        raise too_large
    try:
        async for chunk in call.chunks():
            file.write(chunk)
            if file.tell() > LARGEST_FEED:
                raise too_large
        file.flush()
    except OSError as error:
        raise Unavailable(f"Cannot save the feed: {error.strerror}. Make room in TMPDIR.") from None


async def _row(call: Call) -> CatalogRow:
    await call.site.backend.catch_up()
    if row := call.site.backend.catalog.get(call.id):
        return row
    raise Refusal(404, f"The catalog has no item {values.shown(call.id)}.")


def _read(body: bytes) -> list[tuple[CatalogRow, Any]]:
    given, rows = values.decode_json(body), []
    for index, record in enumerate(given if isinstance(given, list) else [given]):
        try:
            rows.append((parse_row(record), record))
        except NextclickError as error:
            raise Refusal(400, f"{error} It is at index {index}, and nothing was changed.") from None
    return rows


_TENT = {"item_id": "tent", "title": "Two-person tent", "url": "/tent", "price": 149, "category": "camping"}
_GONE = [{"item_id": "tent", "available": False}]
_FORCE = Parameter("force", bool, "Take it even if it would withdraw most items.")

OPERATIONS = [
    Operation("PUT", "/v1/catalog", put_rows, "server", "Catalog", "Set rows", Updated, _Rows, [_TENT]),
    Operation(
        "PATCH", "/v1/catalog", patch_rows, "server", "Catalog", "Change fields", Updated, _Rows, _GONE
    ),
    Operation("GET", "/v1/catalog/{id}", get_row, "key", "Catalog", "Get a row", Row),
    Operation("DELETE", "/v1/catalog/{id}", delete_row, "server", "Catalog", "Remove an item"),
    Operation(
        "PUT",
        "/v1/feed",
        put_feed,
        "server",
        "Catalog",
        "Send a whole feed",
        FeedStatus,
        _Rows,
        [_TENT],
        (_FORCE,),
    ),
    Operation("GET", "/v1/feed", get_feed, "key", "Catalog", "See how the feed fared", FeedStatus),
]
