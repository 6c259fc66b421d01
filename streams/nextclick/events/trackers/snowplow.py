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
    TrackerEvent,
    an_object,
    corrected_time,
    custom_fields,
    epoch,
    first_given,
    items,
    objects,
    traits,
)
from nextclick.events.values import Invalid

KEY_COLUMN = "collector_tstamp"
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
_ANONYMOUS = "00000000-0000-0000-0000-000000000000"
# Warehouses and the analytics SDKs give each schema a column of its own.
_SCHEMA_COLUMN = re.compile(
    r"(contexts|unstruct_event)_com_snowplowanalytics_snowplow_(?:ecommerce_)?(\D+)_\d"
)


def is_tsv(line: bytes) -> bool:
    return line.count(b"\t") >= _TSV_WIDTH - 1 and not line.startswith(b"app_id\t")


def from_tsv(line: bytes) -> dict[str, Any]:
    cells = _pick(line.decode(errors="surrogateescape").split("\t"))
    return dict(compress(zip(_FIELDS, cells, strict=True), cells))


def recognises(record: Mapping[str, Any]) -> bool:
    return (KEY_COLUMN in record and "event" in record) or ("e" in record and "tv" in record)


def batch(record: Mapping[str, Any]) -> list[Any] | None:
    data = record.get("data")
    return data if isinstance(data, list) and _name(record.get("schema")) == "payload_data" else None


def translate(record: Mapping[str, Any], received: datetime | None) -> TrackerEvent:
    if KEY_COLUMN not in record:
        record = _enriched(record, received)
    name, data, entities = _self_described(record)
    if name == "snowplow_ecommerce_action":
        name = data.get("type")
    elif name is None:
        name = record.get("se_action") if record.get("event") == "struct" else record.get("event")
        # The older calls send an order and then each of its items: the items alone are the purchase.
        name = "transaction_total" if name in ("transaction", "tr") else name
    network, session = record.get("network_userid"), (entities.get("client_session") or [{}])[0]
    fields = {
        "visitor_id": first_given(
            record.get("domain_userid"),
            session.get("userId"),
            None if network == _ANONYMOUS else network,
            record.get("user_id"),
        ),
        "type": name,
        "timestamp": epoch(record.get("derived_tstamp") or record.get(KEY_COLUMN)),
        "event_id": record.get("event_id"),
        "user_id": record.get("user_id"),
        "url": record.get("page_url"),
        "referrer": record.get("page_referrer"),
        "user_agent": record.get("useragent"),
        "traits": traits(country=record["geo_country"]) if "geo_country" in record else None,
    }
    fields |= _search(data) if name == "site_search" else _commerce(record, data, entities)
    return TrackerEvent(fields | custom_fields(data), _TYPES, {**record, "data": data, "entities": entities})


def _search(data: Mapping[str, Any]) -> dict[str, Any]:
    terms = data.get("terms")
    return {
        "query": " ".join(map(str, terms)) if isinstance(terms, list) else terms,
        "facets": data.get("filters"),
        "result_count": data.get("totalResults", data.get("total_results")),
    }


def _commerce(
    record: Mapping[str, Any], data: Mapping[str, Any], entities: Mapping[str, Any]
) -> dict[str, Any]:
    if record.get("ti_sku") is not None:
        price, quantity = (values.number(name, record.get(name)) for name in ("ti_price", "ti_quantity"))
        return {"item_id": record["ti_sku"], "value": price and price * (quantity or 1)}
    ids = [first_given(each.get("id"), each.get("sku")) for each in entities.get("product", [])]
    order = (entities.get("transaction") or [{}])[0]
    return {**items(ids or [data.get("sku")]), "value": order.get("revenue")}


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


def _self_described(record: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any], dict[str, list[Any]]]:
    """The name and data of a self-describing event, and the data of any event's entities by their names."""
    event = an_object(_unwrapped(record.get("unstruct_event")))
    name, data = _name(event.get("schema")), an_object(event.get("data"))
    entities: dict[str, list[Any]] = {}
    for entity in objects(_unwrapped(record.get("contexts"))):
        entities.setdefault(_name(entity.get("schema")) or "", []).append(an_object(entity.get("data")))
    if "contexts" not in record and "unstruct_event" not in record:
        for key, value in record.items():
            if value and (column := _SCHEMA_COLUMN.match(str(key))):
                if column[1] == "contexts":
                    entities[column[2]] = objects(value)
                else:
                    name, data = column[2], an_object(value)
    return name, data, entities


def _unwrapped(value: object) -> object:
    if value and isinstance(value, (str, bytes)):
        value = values.decode_json(value)
    return value.get("data") if isinstance(value, dict) else None


def _name(schema: object) -> str | None:
    """The name in `iglu:vendor/name/format/version`."""
    return schema.partition("/")[2].partition("/")[0] or None if isinstance(schema, str) else None
