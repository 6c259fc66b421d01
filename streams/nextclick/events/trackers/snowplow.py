"""Snowplow: enriched events, as TSV or with named columns, and the tracker protocol."""

import base64
import re
from collections.abc import Mapping
from datetime import datetime
from itertools import compress
from operator import itemgetter
from typing import Any

from nextclick.events import values
from nextclick.events.contract import EventType
from nextclick.events.trackers.tracked import (
    Product,
    TrackerEvent,
    an_object,
    corrected_time,
    custom_fields,
    epoch,
    first_given,
    objects,
    traits,
)
from nextclick.events.values import Invalid

KEY_COLUMN = "collector_tstamp"
_UPPER_KEY = KEY_COLUMN.upper()  # as Snowflake names columns
_TSV_WIDTH = 131
# Each enriched field that we read: its place in the TSV, and its name in the tracker protocol.
_FIELDS = {
    "app_id": (0, "aid"),
    "platform": (1, "p"),
    "collector_tstamp": (3, None),
    "event": (5, "e"),
    "event_id": (6, "eid"),
    "user_id": (12, "uid"),
    "domain_userid": (15, "duid"),
    "network_userid": (17, "tnuid"),
    "geo_country": (18, None),
    "page_url": (29, "url"),
    "page_title": (30, "page"),
    "page_referrer": (31, "refr"),
    "contexts": (52, "co"),
    "se_category": (53, "se_ca"),
    "se_action": (54, "se_ac"),
    "se_label": (55, "se_la"),
    "se_property": (56, "se_pr"),
    "se_value": (57, "se_va"),
    "unstruct_event": (58, "ue_pr"),
    "ti_orderid": (67, "ti_id"),
    "ti_sku": (68, "ti_sk"),
    "ti_price": (71, "ti_pr"),
    "ti_quantity": (72, "ti_qu"),
    "useragent": (77, "ua"),
    "derived_tstamp": (124, "ttm"),
}
_pick = itemgetter(*(place for place, _ in _FIELDS.values()))
_PARAMETERS = {parameter: name for name, (_, parameter) in _FIELDS.items()} | {"nuid": "network_userid"}
_EVENTS = {"pv": "page_view", "pp": "page_ping", "se": "struct", "ue": "unstruct", "ti": "transaction_item"}
_TYPES: dict[str, EventType] = {
    "sitesearch": "search",
    "productview": "view",
    "checkoutstep": "checkout",
    "transaction": "purchase",
    "transactionitem": "purchase",
    "screenview": "enter",
}
# Warehouses and the analytics SDKs give each schema a column: its vendor, name and version, in snake case.
_SCHEMA_COLUMN = re.compile(r"(contexts|unstruct_event)_(\w{1,200}?)_\d+(?:_\d+_\d+)?")
_VENDOR = re.compile(r"com_snowplowanalytics_(?:snowplow_ecommerce_(?!action)|[a-z]+_)|(?:[^_]+_){2}")
_WORDS_IN_A_NAME = 8
Entities = dict[str, list[Any]]


def is_header(line: bytes) -> bool:
    return line[:7].lower() == b"app_id\t"


def is_tsv(line: bytes) -> bool:
    return line.count(b"\t") >= _TSV_WIDTH - 1 and not is_header(line)


def from_tsv(line: bytes) -> dict[str, Any]:
    cells = _pick(line.decode(errors="surrogateescape").split("\t"))
    return dict(compress(zip(_FIELDS, cells, strict=True), cells))


def recognises(record: Mapping[str, Any]) -> bool:
    return (
        (KEY_COLUMN in record and "event" in record)
        or ("e" in record and "tv" in record)
        or (_UPPER_KEY in record and ("EVENT" in record or "event" in record))
    )


def batch(record: Mapping[str, Any]) -> list[Any] | None:
    data = record.get("data")
    return data if isinstance(data, list) and _name(record.get("schema")) == "payload_data" else None


def translate(record: Mapping[str, Any], received: datetime | None) -> TrackerEvent:
    if _UPPER_KEY in record:
        record = {**record, **{str(key).lower(): value for key, value in record.items()}}
    elif KEY_COLUMN not in record:
        record = _enriched(record, received)
    name, data, entities, other_names = _self_described(record)
    if name == "snowplow_ecommerce_action":
        name = data.get("type")
    elif name is None:
        name = record.get("se_action") if record.get("event") == "struct" else record.get("event")
        # The older calls send an order and then each of its items: the items alone are the purchase.
        name = "transaction_total" if name in ("transaction", "tr") else name
    session = (entities.get("client_session") or [{}])[0]
    order = (entities.get("refund" if name == "refund" else "transaction") or [{}])[0]
    fields = {
        "visitor_id": first_given(
            record.get("domain_userid"),
            session.get("userId"),
            session.get("user_id"),
            record.get("network_userid"),
        ),
        "type": name,
        "timestamp": epoch(record.get("derived_tstamp") or record.get(KEY_COLUMN)),
        "event_id": record.get("event_id"),
        "user_id": record.get("user_id"),
        "url": record.get("page_url"),
        "referrer": record.get("page_referrer"),
        "user_agent": record.get("useragent"),
        "traits": traits(country=record["geo_country"]) if "geo_country" in record else None,
        "order_id": first_given(order.get("transaction_id"), record.get("ti_orderid")),
        "value": first_given(order.get("revenue"), order.get("refund_amount")),
    }
    return TrackerEvent(
        fields | custom_fields(data),
        _TYPES,
        {**record, "data": data, "entities": other_names | entities},
        _products(record, data, entities),
        _search(data) if name == "site_search" else {},
    )


def _search(data: Mapping[str, Any]) -> dict[str, Any]:
    terms = data.get("terms")
    return {
        "query": " ".join(map(str, terms)) if isinstance(terms, list) else terms,
        "facets": data.get("filters"),
        "result_count": data.get("totalResults", data.get("total_results")),
    }


def _products(record: Mapping[str, Any], data: Mapping[str, Any], entities: Entities) -> list[Product]:
    if record.get("ti_sku") is not None:
        return [Product(record["ti_sku"], record.get("ti_quantity"), record.get("ti_price"))]
    return [
        Product(
            first_given(each.get("id"), each.get("sku")),
            each.get("quantity"),
            first_given(*map(each.get, ("price", "unitPrice", "unit_price"))),
        )
        for each in entities.get("product") or ([{**data, "id": None}] if "sku" in data else [])
    ]


def _enriched(payload: Mapping[str, Any], received: datetime | None) -> dict[str, Any]:
    record = {_PARAMETERS[key]: value for key, value in payload.items() if key in _PARAMETERS}
    record["event"] = _EVENTS.get(str(record["event"]), record["event"])
    record[KEY_COLUMN] = corrected_time(payload.get("dtm"), payload.get("stm"), received)
    for parameter, name in (("cx", "contexts"), ("ue_px", "unstruct_event")):
        if encoded := payload.get(parameter):
            try:  # trackers use the URL-safe alphabet or the standard one, with or without padding
                record[name] = base64.urlsafe_b64decode(f"{encoded}==")
            except ValueError:
                raise Invalid(f"{parameter} is not Base64") from None
    return record


def _self_described(record: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any], Entities, Entities]:
    """A self-describing event's name and data, and any event's entities by their names.

    A column does not show where its vendor ends, so its entities are also given by each name they may have.
    """
    event = an_object(_unwrapped(record.get("unstruct_event")))
    name, data = _name(event.get("schema")), an_object(event.get("data"))
    entities: Entities = {}
    other_names: Entities = {}
    for entity in objects(_unwrapped(record.get("contexts"))):
        entities.setdefault(_name(entity.get("schema")) or "", []).append(an_object(entity.get("data")))
    if event or entities:
        return name, data, entities, other_names
    for key, value in record.items():
        if value and (column := _SCHEMA_COLUMN.fullmatch(str(key))):
            likely = _VENDOR.sub("", column[2], count=1)
            if column[1] == "contexts":
                entities.setdefault(likely, []).extend(objects(value))
                words = column[2].split("_")[-_WORDS_IN_A_NAME:]
                other_names |= {"_".join(words[start:]): entities[likely] for start in range(len(words))}
            else:
                name, data = record.get("event_name") or likely, an_object(value)
    return name, data, entities, other_names


def _unwrapped(value: object) -> object:
    if value and isinstance(value, (str, bytes)):
        value = values.decode_json(value)
    return value.get("data") if isinstance(value, dict) else None


def _name(schema: object) -> str | None:
    """The name in `iglu:vendor/name/format/version`."""
    return schema.partition("/")[2].partition("/")[0] or None if isinstance(schema, str) else None
