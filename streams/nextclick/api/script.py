"""Serves the page script. The plain script and the ES module are the same parts with different endings."""

from functools import cache
from importlib.resources import files

from starlette.responses import Response

from nextclick.api.calls import Call, Operation

_PARTS = ("visitor", "transport", "repeats", "cards", "widget", "client")
# A browser runs a module of another origin only if CORS allows it.
_HEADERS = {"Cache-Control": "max-age=3600", "Access-Control-Allow-Origin": "*"}


def _text(name: str) -> str:
    return (files("nextclick.api") / "static" / name).read_text("utf-8")


def _joined(ending: str) -> str:
    return "\n".join(_text(f"script/{part}.js") for part in (*_PARTS, ending))


@cache
def _texts() -> dict[str, str]:
    return {
        "/nextclick.js": f'(() => {{\n"use strict";\n{_joined("tag")}}})();\n',
        "/nextclick.mjs": _joined("module"),
        "/nextclick.d.mts": _text("nextclick.d.mts"),
        "/nextclick-snippet.js": _text("snippet.js"),
    }


async def get_script(call: Call) -> Response:
    path = call.scope["path"]
    media_type = "text/javascript" if path.endswith("js") else "text/plain"
    return Response(_texts()[path], headers=_HEADERS, media_type=media_type)


OPERATIONS = [Operation("GET", path, get_script, "open", "", "") for path in _texts()]
