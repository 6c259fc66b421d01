"""WooCommerce's product CSV. A variation names its parent, which may stand anywhere in the file."""

import re
from collections.abc import Collection
from functools import lru_cache
from html import unescape

import msgspec

from nextclick.catalog.feeds.cells import FeedClock, availability, category_path, one_or_list, plain_text
from nextclick.catalog.feeds.dialect import SALE_PRICE, Dialect, Record, Records, apply_sale, option_name

_SOURCES = {
    "item_id": ("SKU",),
    "item_id:number": ("ID",),
    "title": ("Name",),
    "image": ("Images",),
    "price": ("Regular price",),
    SALE_PRICE: ("Sale price",),
    "price:from": ("Date sale price starts",),
    "price:to": ("Date sale price ends",),
    "available": ("In stock?",),
    "available:published": ("Published",),
    "available:visibility": ("Visibility in catalog",),
    "group:parent": ("Parent",),
    "group:sku": ("SKU",),
    "group:type": ("Type",),
    "category": ("Categories",),
    "tags": ("Tags",),
    "brand": ("Brands",),
    "featured": ("Is featured?",),
    "description:short": ("Short description",),
    "description": ("Description",),
}
_ATTRIBUTE = re.compile(r"Attribute[ _]?(\d+)[ _]?(name|value)", re.IGNORECASE)
_BETWEEN_VALUES = re.compile(r"(?<!\\),")
_FORMULA_GUARDS = ("'=", "'+", "'-", "'@")  # the exporter puts an apostrophe before these
_NOT_INHERITED = ("item_id", "group:parent")

_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Record).decode


def is_woocommerce(keys: Collection[str]) -> bool:
    own = {"regularprice", "instock", "published", "visibilityincatalog", "parent", "categories", "type"}
    return "name" in keys and len(own.intersection(keys)) >= 3


def _attribute(column: str) -> str | None:
    found = _ATTRIBUTE.match(column)
    return f"options:{found[2].lower()}{found[1]}" if found else None


@lru_cache(maxsize=4096)
def _listed(cell: str) -> list[str]:
    return [unescape(part.replace("\\,", ",")).strip() for part in _BETWEEN_VALUES.split(cell)]


def _assemble(records: Records, clock: FeedClock) -> Records:
    parents: dict[str, bytes] = {}  # by SKU and by `id:ID`; packed, as a large shop has many
    childless: dict[str, tuple[int, bytes]] = {}
    early: list[tuple[int, bytes]] = []

    def with_parent(record: Record) -> Record:
        name = record.pop("group:parent")
        parent = _unpack(parents[name]) if name in parents else {"item_id": name.removeprefix("id:")}
        childless.pop(parent["item_id"], None)
        return _variation(record, parent)

    for line, record in records:
        number, sku = record.pop("item_id:number", None), record.pop("group:sku", None)
        kinds = record.pop("group:type", "")
        _read(record, number, clock)
        if "variable" in kinds and "item_id" in record:
            parents[sku or record["item_id"]] = parents[f"id:{number}"] = packed = _pack(record)
            childless[record["item_id"]] = line, packed
        elif "group:parent" not in record:
            yield line, _finished(record)
        elif record["group:parent"] in parents:
            yield line, with_parent(record)
        else:
            early.append((line, _pack(record)))
    for line, packed in early:
        yield line, with_parent(_unpack(packed))
    for line, packed in childless.values():
        yield line, _finished(_unpack(packed))


def _read(record: Record, number: str | None, clock: FeedClock) -> None:
    for name, cell in record.items():
        if type(cell) is str and cell[:2] in _FORMULA_GUARDS:
            record[name] = cell[1:]
    if number:
        record.setdefault("item_id", number)
        record.setdefault("url", f"/?post_type=product&p={number}")
    apply_sale(
        record, clock.is_within("price:from", record.pop("price:from", ""), record.pop("price:to", ""))
    )
    if "available" in record:
        record["available"] = availability("available", record["available"])
    published = record.pop("available:published", "1")
    # Private is 0, a draft -1, and one that awaits review 2.
    is_published = availability("available:published", published) and published != "2"
    record["is:shown"] = record.pop("available:visibility", "").lower() != "hidden" and is_published
    if record.get("group:parent") == "0":
        del record["group:parent"]
    _read_text(record)


def _read_text(record: Record) -> None:
    if "title" in record:
        record["title"] = unescape(record["title"])
    if "image" in record:
        record["image"] = record["image"].partition(", ")[0]
    if "category" in record:
        record["category"] = one_or_list(list(map(category_path, _listed(record["category"]))))
    if "tags" in record:
        record["tags"] = _listed(record["tags"])
    if "brand" in record:
        record["brand"] = one_or_list(_listed(record["brand"]))
    if record.pop("featured", "0").lower() in ("1", "true", "yes"):
        record["featured"] = True
    prose = f"{record.pop('description:short', '')} {record.pop('description', '')}"
    if text := plain_text(prose.replace("\\n", " ")):
        record["description"] = text
    options = {name: record.pop(name) for name in list(record) if "options:" in name}
    for target, name in options.items():
        if "name" in target and (cell := options.get(target.replace("name", "value"))):
            record[option_name(name)] = one_or_list(_listed(cell))


def _variation(record: Record, parent: Record) -> Record:
    item = {name: value for name, value in parent.items() if name not in _NOT_INHERITED}
    if "price" in record:
        item.pop("regular_price", None)
    item |= record
    item.setdefault("group", parent["item_id"])
    item["url"] = parent.get("url") if record.get("url", "/?").startswith("/?") else record["url"]
    item["is:shown"] = record["is:shown"] and parent.get("is:shown", True)
    return _finished(item)


def _finished(record: Record) -> Record:
    record.pop("group:parent", None)
    record["available"] = record.pop("is:shown") and record.get("available", True)
    return record


WOOCOMMERCE = Dialect("a WooCommerce export", _SOURCES, _attribute, _assemble)
