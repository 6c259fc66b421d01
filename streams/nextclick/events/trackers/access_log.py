"""Apache's and nginx's access logs: the common and combined formats, with or without a virtual host."""

import re
from collections import OrderedDict
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from nextclick.events.bots import is_bot
from nextclick.events.contract import Event
from nextclick.events.pages import Address, Pages
from nextclick.events.times import MONTHS
from nextclick.events.trackers.visitors import VisitorHasher
from nextclick.events.values import Invalid

ROBOTS = "/robots.txt"
PAGES_A_MINUTE = 60
VISITORS_KEPT = 100_000
_MINUTE = timedelta(minutes=1)
_SUSPECTED_FOR = timedelta(days=1)
_START = re.compile(
    r"(?:\S{1,300} )??(?P<address>(?:[^\s,]{1,300}, )*+\S{1,300}) \S{1,300} \S{1,300} "
    r"(?=\[\d\d/[A-Z][a-z]{2}/\d{4}:)"
)
_QUOTED = r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_REST = re.compile(
    rf"\[(\d\d)/(\w{{3}})/(\d{{4}}):(\d\d:\d\d:\d\d) ([-+]\d{{4}})\] {_QUOTED} (\d{{3}}) \S++"
    rf'(?: {_QUOTED} {_QUOTED}(?: "([0-9a-fA-F]*[.:][0-9a-fA-F.:]+)[^"]*+")?|(?! "))',
    re.ASCII,
)
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|.)")
_ASSET = re.compile(
    r"\.(css|[cm]?js|map|json|xml|rss|atom|txt|csv|log|webmanifest|wasm|swf|ico|png|jpe?g|gif|svg|webp|avif"
    r"|bmp|tiff?|woff2?|[ot]tf|eot|mp[34]|m4[asv]|m3u8|ts|webm|og[gv]|wav|mov|avi|pdf|docx?|xlsx?|pptx?"
    r"|zip|t?gz|bz2|xz|7z|rar|tar|jar|exe|dmg|msi|apk|deb|rpm|gem|iso)$"
    r"|/(feed|rss|atom)$|^/(\.well-known|_next|wp-json|wp-admin|api|static|assets)/",
    re.IGNORECASE,
)
_FEED = re.compile(r"=(rss|atom)[\d.]*(&|$)")
_PAGE_TYPES = ("enter", "search", "view")
_ADDRESS = re.compile(r'(?<= ")(?:[0-9a-fA-F]*[.:][0-9a-fA-F.:]+(?:, ?)?)++(?=")')


def is_line(line: bytes) -> bool:
    return b" [" in line and bool(_START.match(line[:1500].decode(errors="replace")))


def without_address(text: str) -> str:
    """A line that is set aside must not keep the address that the visitor's hash hides."""
    start = _START.match(text) if " [" in text and text[:1] != "{" else None
    return "- - - " + _ADDRESS.sub("-", text[start.end() :]) if start else text


class AccessLog:
    def __init__(self, pages: Pages, visitors: VisitorHasher) -> None:
        self._pages = pages
        self._visitors = visitors

    def fields(self, line: bytes) -> dict[str, Any]:
        """Raises `Invalid` for all but pages, actions and `ROBOTS`, which marks a crawler."""
        text = line.decode(errors="replace")
        start = _START.match(text)
        rest = start and _REST.match(text, start.end())
        if not (start and rest and rest[2].lower() in MONTHS):
            raise Invalid("access log line is damaged", "expected the common or combined format")
        day, month, year, clock, zone, request, status, referrer, agent, forwarded = rest.groups()
        method, _, target = _unescaped(request).partition(" ")
        url = target.rpartition(" HTTP/")[0] or target
        fields = self._meaning(method, url, int(status))
        if agent in ("", "-") or is_bot(agent):
            raise Invalid("a known bot" if agent not in ("", "-") else "a client with no user agent")
        try:
            when = datetime.fromisoformat(f"{year}-{MONTHS[month.lower()]:02}-{day}T{clock}{zone}")
        except ValueError as error:
            raise Invalid("timestamp is not a date", str(error)) from None
        agent = _unescaped(agent or "")
        return {
            # Behind a proxy, the first forwarded address is the visitor's.
            "visitor_id": self._visitors(forwarded or start["address"].partition(",")[0], agent),
            "timestamp": when,
            "url": Address.of(url).page(),
            "referrer": _unescaped(referrer) if referrer and referrer != "-" else None,
            "user_agent": agent or None,
            **fields,
        }

    def _meaning(self, method: str, url: str, status: int) -> dict[str, Any]:
        if url == ROBOTS:
            return {"type": "enter"}
        if status >= 400 or status < 200 or not url:
            raise Invalid("a failed request")
        address, fields = Address.of(url), self._pages.matched(url)
        if fields and fields["type"] not in _PAGE_TYPES and method in ("GET", "POST"):
            return fields
        if _ASSET.search(address.path) or (address.parameters and _FEED.search(url)):
            raise Invalid("an asset or a feed")
        if method != "GET":
            raise Invalid("not a GET request")
        if status >= 300 and status != 304:
            raise Invalid("a redirect")
        return fields or self._pages.default(address)


class _VisitorRequests(Struct, gc=False):
    since: datetime
    pages: int = 0
    crawled_at: datetime | None = None


class Crawlers:
    """Recognises crawlers that claim to be browsers by their requests, which come roughly in time order."""

    def __init__(self) -> None:
        self._visitors: OrderedDict[str, _VisitorRequests] = OrderedDict()

    def check(self, event: Event) -> Invalid | None:
        now = event.timestamp
        assert now is not None
        requests = self._visitors.pop(event.visitor_id, None) or _VisitorRequests(now)
        self._visitors[event.visitor_id] = requests
        if len(self._visitors) > VISITORS_KEPT:
            self._visitors.popitem(last=False)
        if abs(now - requests.since) >= _MINUTE:
            requests.since, requests.pages = now, 0
        requests.pages += 1
        if event.url == ROBOTS or requests.pages > PAGES_A_MINUTE:
            requests.crawled_at = now
        if requests.crawled_at and abs(now - requests.crawled_at) < _SUSPECTED_FOR:
            return Invalid(
                "a bot by its behaviour", f"it read {ROBOTS}, or over {PAGES_A_MINUTE} pages a minute"
            )
        return None


def _unescaped(text: str) -> str:
    """Both servers write other bytes as `\\xhh`; Apache writes a quote as `\\"`."""
    if "\\" not in text:
        return text
    raw = _ESCAPE.sub(lambda m: bytes.fromhex(m[1][1:].decode()) if m[1][1:] else m[1], text.encode())
    return raw.decode(errors="replace")
