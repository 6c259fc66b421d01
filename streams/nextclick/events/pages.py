"""Reads URLs: the page, and the item, search or facets that the site's patterns find."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode

from nextclick.events.contract import EventType
from nextclick.events.settings import PLACEHOLDER
from nextclick.events.values import Invalid

URL_LENGTH = 8_192
# Wildcards take more than linear time to fail.
_PATH_MATCHED = 1_024
# Other parameters may hold tokens or addresses, which must not become items and be shown to strangers.
_PAGE_PARAMETERS = re.compile(
    r"id|p|pid|sku|page_id|(id_)?(products?|article)|(products?|prod|item|article|post|goods)[_-]?id",
    re.IGNORECASE,
)
_SEARCH_PARAMETERS = ("q", "query", "s", "search", "keyword", "keywords")
_URL = re.compile(r"(?:[a-zA-Z][a-zA-Z0-9+.-]*://[^/?#]*)?([^?#]*)\??([^#]*)")
_DEFAULT_DOCUMENT = re.compile(r"(index|default)\.(html?|php|aspx?|jsp)", re.IGNORECASE)
_WILDCARDS = re.compile(r"(\{[^{}]*\}|\*\*|\*)")


class Address(NamedTuple):
    """`path` has its escapes in one spelling, and no empty, dot or index segments."""

    path: str
    parameters: list[tuple[str, str]]

    @classmethod
    def of(cls, url: str) -> "Address":
        if len(url) > URL_LENGTH:
            raise Invalid("url is too long", f"{len(url):,} characters; the limit is {URL_LENGTH:,}")
        return _address(url)

    def page(self) -> str:
        """
        >>> Address.of("https://shop.example/a//b/../caf%c3%a9/index.html?utm_source=x&id=7#top").page()
        '/a/caf%C3%A9?id=7'
        """
        kept = sorted(pair for pair in self.parameters if _PAGE_PARAMETERS.fullmatch(pair[0]))
        return f"{self.path}?{urlencode(kept)}" if kept else self.path

    def search(self) -> str | None:
        # With a number, `s` is a size, a second or a sort order.
        given = {name: value for name, value in self.parameters if name != "s" or not value.isdecimal()}
        return next((given[name] for name in _SEARCH_PARAMETERS if name in given), None) if given else None


@lru_cache(maxsize=4096)
def _address(url: str) -> Address:
    path, query = _URL.match(url).groups()  # type: ignore[union-attr]  # it matches any text
    segments: list[str] = []
    for given in path.split("/"):
        segment = _spelled(given.partition(";")[0])
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    if segments and _DEFAULT_DOCUMENT.fullmatch(segments[-1]):
        segments.pop()
    return Address("/" + "/".join(segments), parse_qsl(query.encode(errors="replace").decode()))


def _spelled(text: str) -> str:
    if text.isascii() and text.isalnum():
        return text
    raw = unquote(text.encode(errors="replace").decode(), errors="surrogateescape")
    return quote(raw, safe="!$&'()*+,=:@", errors="surrogateescape")


class _Pattern:
    def __init__(self, pattern: str, kind: EventType) -> None:
        path, _, query = pattern.partition("?")
        self.kind = kind
        self.parameters = dict(parse_qsl(query))
        self.names = PLACEHOLDER.findall(path)
        segments = [segment for segment in path.split("/") if segment]
        if segments and _DEFAULT_DOCUMENT.fullmatch(segments[-1]):
            segments.pop()
        parts = ["(?:/.*)?" if each == "**" else "/" + self._regex(each) for each in segments]
        self.path = re.compile("".join(parts) or "/")

    @staticmethod
    def _regex(segment: str) -> str:
        return "".join(
            "([^/]+)" if part[0] == "{" else {"*": "[^/]*", "**": ".*"}.get(part) or re.escape(_spelled(part))
            for part in _WILDCARDS.split(segment)
            if part
        )

    def fields(self, address: Address) -> dict[str, Any] | None:
        match = self.path.fullmatch(address.path) if len(address.path) <= _PATH_MATCHED else None
        if match is None:
            return None
        fields: dict[str, Any] = dict(zip(self.names, map(unquote, match.groups()), strict=True))
        for parameter, wanted in self.parameters.items():
            given = [value for name, value in address.parameters if name == parameter]
            named = PLACEHOLDER.fullmatch(wanted)
            if named and given:
                fields[named[1]] = given if named[1].startswith(("facet.", "item_ids")) else given[0]
            elif named[1] == "item_id" if named else wanted not in given:
                return None
        if self.kind == "view" and "item_id" not in fields:
            fields["item_id"] = address.page()
        return fields | {"type": self.kind}


class Pages:
    def __init__(self, patterns: Mapping[str, EventType]) -> None:
        self._patterns = [_Pattern(pattern, kind) for pattern, kind in patterns.items()]
        self.has_patterns = bool(patterns)
        self._names_items = "view" in patterns.values()

    def matched(self, url: str) -> dict[str, Any] | None:
        """The fields that the first matching pattern gives."""
        for pattern in self._patterns:
            if (fields := pattern.fields(Address.of(url))) is not None:
                return fields
        return None

    def default(self, address: Address) -> dict[str, Any]:
        if query := address.search():
            return {"type": "search", "query": query}
        return {"type": "enter"} if self._names_items else {"type": "view", "item_id": address.page()}
