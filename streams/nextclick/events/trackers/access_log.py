"""Apache's and nginx's access logs: the common and combined formats, after any prefix."""

import re
from collections import OrderedDict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from nextclick.events.bots import is_bot
from nextclick.events.contract import Event
from nextclick.events.pages import Address, Pages
from nextclick.events.times import MONTHS
from nextclick.events.trackers.addresses import client_address
from nextclick.events.trackers.visitors import VisitorHasher
from nextclick.events.values import Invalid

ROBOTS = "/robots.txt"
PAGES_A_MINUTE = 60
VISITORS_KEPT = 100_000
_MINUTE = timedelta(minutes=1)
_SUSPECTED_FOR = timedelta(days=1)
_LONGEST_LEAD = 1_500
_TIME = re.compile(r" \[(?=\d\d/[A-Z][a-z]{2}/\d{4}:)")
_REQUEST = re.compile(r'[ "](?:GET|POST|HEAD) \S+ HTTP/\d')
_OTHER_FORMATS = {
    "an AWS load balancer's": re.compile(r"(?:\w{2,5} )?\d{4}-\d\d-\d\dT\S+ \S+ \S+:\d+ "),
    "Envoy's": re.compile(r'\[\d{4}-\d\d-\d\dT\S+\] "'),
    "HAProxy's": re.compile(r".*:\d\d\.\d{3}\] \S+ \S+/"),
    "Amazon S3's": re.compile(r".* (?:REST|WEBSITE)\.[A-Z]+\."),
    "nginx's error log": re.compile(r"\d{4}/\d\d/\d\d \S+ \[\w+\] "),
}
_QUOTED = r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_REST = re.compile(
    rf"\[(\d\d)/(\w{{3}})/(\d{{4}}):(\d\d:\d\d:\d\d) ([-+]\d{{4}})\] {_QUOTED} (\d{{3}}) \S++"
    rf'(?: {_QUOTED} {_QUOTED}(?: "([^"]{{0,500}}+)")?|(?! "))',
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
_BEACON = re.compile(
    r"/(matomo|piwik|admin-ajax|wp-cron|xmlrpc|beacon|pixel|ajax)\.php$|/[gjr]/collect$"
    r"|^/(collect|i|beacon|pixel|heartbeat|healthz|graphql|v1/(events|recommendations))$"
    r"|^/(cdn-cgi|ajax|b/ss|com\.snowplowanalytics\.snowplow)/",
    re.IGNORECASE,
)
_SCRIPT_PARAMETER = re.compile(r"([\w-]*[-_])?ajax|idsite|callback|rest_route", re.IGNORECASE)
_FIRST_PARAMETER = re.compile(rb'"GET [^ ?]*\?(?!utm_|\w{1,3}clid|ref=|page=\d)([\w-]{1,50})=')
_PAGE_TYPES = ("enter", "search", "view")


def is_line(line: bytes) -> bool:
    """Whether it is from a web server's log, if perhaps in a format that is not read."""
    if (b" [" not in line and b" HTTP/" not in line) or line.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"{\0":
        return False
    start = line[:_LONGEST_LEAD].decode(errors="replace")
    return bool(_TIME.search(start) or _REQUEST.search(start))


def wrapped_line(record: Mapping[str, Any]) -> bytes | None:
    """The line inside a record of Docker's or of a log shipper's."""
    text = record.get("log") or record.get("message")
    if isinstance(text, str) and "visitor_id" not in record and _TIME.search(text, 0, _LONGEST_LEAD):
        return text.strip().encode(errors="replace")
    return None


def without_client(text: str) -> str:
    """A line may name its client by host name, and their login."""
    time = _TIME.search(text, 0, _LONGEST_LEAD) if text[:1] != "{" else None
    return "- - -" + text[time.start() :] if time else text


def first_parameter(line: bytes) -> str | None:
    """Of the line's URL, unless it is for campaigns or paging."""
    found = _FIRST_PARAMETER.search(line)
    return found[1].decode() if found else None


def _is_beacon(address: Address) -> bool:
    return bool(_BEACON.search(address.path)) or any(
        _SCRIPT_PARAMETER.fullmatch(name) or (value.endswith((".js", ".css")) and value != address.search())
        for name, value in address.parameters
    )


def _unread(text: str) -> Invalid:
    start = text[:_LONGEST_LEAD]
    name = next((name for name, sign in _OTHER_FORMATS.items() if sign.match(start)), None)
    if name is None and _TIME.search(start):
        return Invalid("access log line is damaged", "expected the common or combined format")
    return Invalid(
        "access log is in a format that is not read",
        (f"it looks like {name}; " if name else "") + "use the common, combined or W3C format",
    )


class AccessLog:
    def __init__(self, pages: Pages, visitors: VisitorHasher) -> None:
        self._pages = pages
        self._visitors = visitors

    def fields(self, line: bytes) -> dict[str, Any]:
        """Raises `Invalid` for all but pages, actions and `ROBOTS`, which marks a crawler."""
        text = line.decode(errors="replace")
        time = _TIME.search(text, 0, _LONGEST_LEAD)
        rest = time and _REST.match(text, time.start() + 1)
        if not (time and rest and rest[2].lower() in MONTHS):
            raise _unread(text)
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
        lead = text[: time.start()].rsplit(" ", 2)[0]
        return {
            "visitor_id": self._visitors(client_address(lead, forwarded or ""), agent),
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
        # A pattern that finds an item or a query there knows better; one for all pages does not.
        is_named = fields is not None and fields.get("item_id") != address.page()
        if not is_named and (status == 204 or _is_beacon(address)):
            raise Invalid("a beacon or a script's request")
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
