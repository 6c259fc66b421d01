"""Google Merchant Center's product data, as a table, RSS or Atom."""

import re
from collections.abc import Collection
from functools import lru_cache

from nextclick.catalog.feeds.cells import FeedClock, category_path, one_or_list, plain_text
from nextclick.catalog.feeds.dialect import SALE_PRICE, Dialect, Records, apply_sale

_SOURCES = {
    "item_id": ("id", "guid"),
    "title": ("title", "structured_title"),
    "url": ("link", "url"),
    "image": ("image_link", "image"),
    "price": ("price",),
    SALE_PRICE: ("sale_price",),
    "price:dates": ("sale_price_effective_date",),
    "available": ("availability", "available"),
    "available:until": ("expiration_date",),
    "group": ("item_group_id", "group"),
    "published_at": ("published_at", "pubDate", "published"),
    "embedding": ("embedding",),
    "category": ("product_type", "category", "google_product_category"),
    "description": ("description", "structured_description", "summary", "content"),
}
# These are about advertising, delivery or cost, and would make unrelated items look alike.
_LEFT_OUT = re.compile(
    r".*_link.*|.*shipping.*|ships_from.*|tax(_category|\(.*)?|.*_destination|.*_handling_time|ads_.*|adwords_.*|.*excluded.*"
    r"|unit_pricing.*|cost_of_goods_sold|auto_pricing.*|identifier_exists|installment.*|subscription_cost.*"
    r"|loyalty.*|promotion_id|pause|pickup_.*|updated|guid|id"
)


def is_merchant(keys: Collection[str]) -> bool:
    return "id" in keys and any(key in keys for key in ("link", "imagelink", "itemgroupid", "producttype"))


def _attribute(column: str) -> str | None:
    name = column.removeprefix("g:").removeprefix("c:").lower().replace(" ", "_")
    return None if _LEFT_OUT.fullmatch(name) else name


@lru_cache(maxsize=4096)
def _categories(text: str) -> str | list[str]:
    """A table separates several paths by commas, but a category's name may hold one too."""
    parts = text.split(",")
    several = all(">" in part for part in parts) and not any(part.startswith(" ") for part in parts)
    roots = {category_path(part).partition(" > ")[0] for part in parts}
    return one_or_list(list(map(category_path, parts if several or len(roots) == 1 else [text])))


def _assemble(records: Records, clock: FeedClock) -> Records:
    for line, record in records:
        dates = record.pop("price:dates", None)
        start, _, end = str(dates or "").partition("/")
        apply_sale(record, not dates or clock.is_within("price:dates", start.strip(), end.strip()))
        until = record.pop("available:until", None)
        if until and clock.has_passed("available:until", until, whole_day=True):
            record["available"] = False
        if found := record.get("category"):
            record["category"] = _categories(found) if type(found) is str else list(map(category_path, found))
        if found := record.get("description"):
            record["description"] = plain_text(found)
        for name in ("color", "material"):
            if "/" in record.get(name, ""):
                record[name] = record[name].split("/")
        yield line, record


MERCHANT = Dialect("a Google Merchant feed", _SOURCES, _attribute, _assemble)
