"""Crawlers in access logs that claim to be browsers, told by what they do."""

from collections import OrderedDict
from datetime import datetime, timedelta

from msgspec import Struct

from nextclick.events.contract import Event
from nextclick.events.trackers.access_log import ROBOTS
from nextclick.events.values import Invalid

PAGES_A_MINUTE = 60
VISITORS_KEPT = 100_000
_MINUTE = timedelta(minutes=1)
_SUSPECTED_FOR = timedelta(days=1)


class _Conduct(Struct, gc=False):
    since: datetime
    pages: int = 0
    crawled_at: datetime | None = None


class Crawlers:
    """Expects requests roughly in order of time."""

    def __init__(self) -> None:
        self._visitors: OrderedDict[str, _Conduct] = OrderedDict()

    def verdict(self, event: Event) -> Invalid | None:
        now = event.timestamp
        assert now is not None
        conduct = self._visitors.pop(event.visitor_id, None) or _Conduct(now)
        self._visitors[event.visitor_id] = conduct
        if len(self._visitors) > VISITORS_KEPT:
            self._visitors.popitem(last=False)
        if abs(now - conduct.since) >= _MINUTE:
            conduct.since, conduct.pages = now, 0
        conduct.pages += 1
        if event.url == ROBOTS or conduct.pages > PAGES_A_MINUTE:
            conduct.crawled_at = now
        if conduct.crawled_at and abs(now - conduct.crawled_at) < _SUSPECTED_FOR:
            return Invalid(
                "a bot by its behaviour", f"it read {ROBOTS}, or over {PAGES_A_MINUTE} pages a minute"
            )
        return None
