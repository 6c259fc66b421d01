"""JSON that is not one record a line: an array, objects spread over lines, or a list inside one object."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from nextclick.errors import NextclickError
from nextclick.events.files.sources import InputFile
from nextclick.events.files.table import Layout
from nextclick.events.trackers.translator import is_batch

LARGEST_VALUE = 256_000_000
_BLOCK = 1 << 19
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")


def is_document(head: bytes, top: list[bytes]) -> bool:
    if head.lstrip()[:1] == b"{":
        return len(top) == 1 or top[0].rstrip().endswith((b"{", b"["))
    return bool(_ARRAY.match(head)) or any(line.strip() in (b"[", b"{") for line in top[:3])


def read_document(source: InputFile, layout: Layout) -> Iterator[bytes]:
    for text, value, is_whole_file in _values(source):
        inside = _wrapped(value, layout) if is_whole_file else None
        for each in [text] if inside is None else map(json.dumps, inside):
            yield each.encode(errors="surrogateescape")


def _wrapped(value: object, layout: Layout) -> list[Any] | None:
    if not isinstance(value, dict) or layout.has_key(list(value)) or is_batch(value):
        return None
    lists = [each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
    return lists[0] if len(lists) == 1 else None


def _values(source: InputFile) -> Iterator[tuple[str, Any, bool]]:
    """Each value of the outer array, without holding the array."""
    decode = json.JSONDecoder().raw_decode
    text, at, line, is_first = "", 0, 1, True
    with io.TextIOWrapper(source.open(), "utf-8-sig", "surrogateescape") as file:
        while True:
            start = _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]  # it matches any text
            is_first = is_first and not text[at:start].strip()
            at = start  # so that white space, however long, is not held
            try:
                value, end = decode(text, start)
            except (ValueError, RecursionError) as error:
                more = file.read(max(_BLOCK, len(text) - at)) if len(text) - at < LARGEST_VALUE else ""
                if more:
                    line += text.count("\n", 0, at)
                    text, at = text[at:] + more, 0
                    continue
                if start == len(text):
                    return
                raise NextclickError(
                    f"{source.name}:{line + getattr(error, 'lineno', 1) - 1} is not valid JSON, or too "
                    f"large: {getattr(error, 'msg', error)}. Correct it, or write one record a line."
                ) from None
            yield text[start:end], value, is_first
            at, is_first = end, False
