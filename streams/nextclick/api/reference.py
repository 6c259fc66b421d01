"""The OpenAPI document, and the page that shows it."""

import inspect
import re
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from nextclick.api import operations as api
from nextclick.api import script
from nextclick.api.calls import Call, Operation, Problem, json
from nextclick.pages import environment

Schema = dict[str, Any]

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
_WITHOUT_KEY: dict[str, list[Schema]] = {"open": [], "public": [{}, {"token": []}]}


class _Schemas:
    def __init__(self) -> None:
        self.components: dict[str, Schema] = {}

    def of(self, kind: Any) -> Schema:
        kinds = kind if isinstance(kind, tuple) else (kind,)
        schemas, components = msgspec.json.schema_components(
            kinds, ref_template="#/components/schemas/{name}"
        )
        self.components |= components
        return {"anyOf": list(schemas)} if len(schemas) > 1 else schemas[0]

    def content(self, kind: Any) -> dict[str, Schema]:
        return {kind: {}} if isinstance(kind, str) else {"application/json": {"schema": self.of(kind)}}


@cache
def document() -> Schema:
    schemas = _Schemas()
    paths: dict[str, Schema] = defaultdict(dict)
    for operation in api.OPERATIONS:
        if operation.group:
            paths[operation.path][operation.method.lower()] = _described(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "nextclick", "version": version("nextclick")},
        "paths": paths,
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "A key, or the admin token."}
            },
        },
    }


def _described(operation: Operation, schemas: _Schemas) -> Schema:
    done: Schema = {"204": {"description": "Done"}}
    if operation.answer:
        done = {"200": {"description": "Done", "content": schemas.content(operation.answer)}}
    refused = {"description": "Refused, or unavailable for now", "content": schemas.content(Problem)}
    parameters = [
        {
            "name": name,
            "in": "query",
            "required": required,
            "description": description,
            "schema": schemas.of(kind),
        }
        for name, kind, description, required in operation.parameters
    ]
    described = {
        "operationId": re.sub(r"\W+", "_", operation.summary.lower().replace("'", "")),
        "tags": [operation.group],
        "summary": operation.summary,
        "description": inspect.getdoc(operation.handler) or "",
        "security": _WITHOUT_KEY.get(operation.access, [{"token": []}]),
        "x-access": operation.access,
        "parameters": [_ID, *parameters] if "{id}" in operation.path else parameters,
        "responses": {**done, "default": refused},
    }
    if operation.body:
        example = {"example": operation.example} if operation.example else {}
        body = {"schema": schemas.of(operation.body), **example}
        described["requestBody"] = {"required": True, "content": {"application/json": body}}
    return described


@cache
def _page() -> str:
    pages = environment("nextclick.api")
    pages.filters.update(
        prose=_prose, pretty=lambda value: msgspec.json.format(msgspec.json.encode(value)).decode()
    )
    groups = defaultdict(list)
    for path, operations in document()["paths"].items():
        for method, operation in operations.items():
            groups[operation["tags"][0]].append((method.upper(), path, operation))
    schemas = document()["components"]["schemas"]
    return pages.get_template("reference.html").render(groups=groups, schemas=schemas)


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


async def get_document(call: Call) -> Response:
    return json(document())


async def get_page(call: Call) -> Response:
    return HTMLResponse(_page(), headers={"Content-Security-Policy": _POLICY})


async def to_reference(request: Request) -> Response:
    return RedirectResponse("/docs")


OPERATIONS = [
    Operation("GET", "/openapi.json", get_document, "open", "", ""),
    Operation("GET", "/docs", get_page, "open", "", ""),
    *script.OPERATIONS,
]
