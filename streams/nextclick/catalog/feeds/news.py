"""Articles in RSS or Atom."""

from nextclick.catalog.feeds.cells import FeedClock, plain_text
from nextclick.catalog.feeds.dialect import Dialect, Records

_SOURCES = {
    "item_id": ("guid", "id", "link"),
    "title": ("title",),
    "url": ("link",),
    "url:permalink": ("guid",),
    "image": ("media:thumbnail", "media:content", "enclosure", "itunes:image"),
    "published_at": ("pubDate", "published", "dc:date", "updated"),
    "category": ("category", "dc:subject"),
    "author": ("dc:creator", "author"),
    "description": ("description", "summary", "content:encoded", "content", "media:description"),
}


def _assemble(records: Records, _: FeedClock) -> Records:
    for line, record in records:
        if (guid := record.pop("url:permalink", "")).startswith(("http://", "https://")):
            record.setdefault("url", guid)
        if found := record.get("description"):
            record["description"] = plain_text(found)
        yield line, record


RSS = Dialect("an RSS feed", _SOURCES, lambda _: None, _assemble)
ATOM = Dialect("an Atom feed", _SOURCES, lambda _: None, _assemble)
