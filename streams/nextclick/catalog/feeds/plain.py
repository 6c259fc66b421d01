"""Files with the contract's own names, or with the names that most exports use."""

from collections.abc import Sequence

from nextclick.catalog.feeds.cells import FeedClock
from nextclick.catalog.feeds.dialect import FIELDS, SALE_PRICE, Dialect, Records, apply_sale, column_key

ID_COLUMNS = ("item_id", "id", "guid", "sku", "product_id")
_SOURCES = {
    "item_id": ID_COLUMNS,
    "title": ("title", "name", "product_name"),
    "url": ("url", "link", "permalink", "product_url"),
    "image": ("image", "image_link", "image_url"),
    "price": ("price", "regular_price"),
    SALE_PRICE: ("sale_price",),
    "available": ("available", "availability", "in_stock", "stock_status"),
    "group": ("group", "item_group_id"),
    "published_at": ("published_at", "pub_date", "date_published"),
    "embedding": ("embedding",),
}
_FIELD_KEYS = frozenset(map(column_key, FIELDS))


def plain(columns: Sequence[str], *, is_header: bool) -> Dialect:
    keys = set(map(column_key, columns))
    is_ours = column_key("item_id") in keys
    # A header that was restyled, as in `Item ID, Main Colour`, was restyled throughout.
    restyled = is_header and any(column_key(name) in _FIELD_KEYS and name not in FIELDS for name in columns)
    ids = [name for name in ID_COLUMNS if column_key(name) in keys][:1]
    sources = {**_SOURCES, "item_id": ids or ID_COLUMNS}
    if "category" not in keys and "producttype" in keys:
        sources["category"] = ("product_type",)
    return Dialect(
        "",
        sources,
        (lambda column: column.replace(" ", "_")) if restyled else str,
        _assemble,
        is_plain=True,
        keeps_aliases=is_ours,
    )


def _assemble(records: Records, _: FeedClock) -> Records:
    for line, record in records:
        if SALE_PRICE in record:
            apply_sale(record)
        yield line, record
