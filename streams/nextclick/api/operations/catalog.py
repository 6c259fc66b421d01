"""The catalog over HTTP."""

import asyncio
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from nextclick.api.calls import Call, Operation, Refusal, json
from nextclick.catalog.rows import CATALOG_FIELDS, flatten, parse_row
from nextclick.errors import NextclickError
from nextclick.events import values
from nextclick.events.contract import CatalogRow
from nextclick.events.fields import schema_struct

Row = schema_struct("Row", "An item. Any other field is an attribute, such as `category`.", CATALOG_FIELDS)
_Rows: Any = list[Row]  # type: ignore[valid-type]


class Updated(Struct):
    """How many rows were written."""

    updated: int


async def put_rows(call: Call) -> Response:
    """Each row replaces its item's earlier one; other items stay. If a row is wrong, nothing is changed."""
    rows = await asyncio.to_thread(_read, await call.body())
    await call.site.backend.change_catalog([row for row, _ in rows])
    return json(Updated(len(rows)))


async def patch_rows(call: Call) -> Response:
    """Changes only the fields given, such as stock or price; `null` empties one. An unknown item is added."""
    rows = await asyncio.to_thread(_read, await call.body())
    await call.site.backend.patch_catalog([(row.item_id, patch) for row, patch in rows])
    return json(Updated(len(rows)))


async def get_row(call: Call) -> Response:
    """The item's whole row."""
    return json(flatten(await _row(call)))


async def delete_row(call: Call) -> Response:
    """Takes the item out of the catalog and out of all lists."""
    await call.site.backend.change_catalog(removed=[(await _row(call)).item_id])
    return Response(status_code=204)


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

OPERATIONS = [
    Operation("PUT", "/v1/catalog", put_rows, "server", "Catalog", "Set rows", Updated, _Rows, [_TENT]),
    Operation(
        "PATCH", "/v1/catalog", patch_rows, "server", "Catalog", "Change fields", Updated, _Rows, _GONE
    ),
    Operation("GET", "/v1/catalog/{id}", get_row, "key", "Catalog", "Get a row", Row),
    Operation("DELETE", "/v1/catalog/{id}", delete_row, "server", "Catalog", "Remove an item"),
]
