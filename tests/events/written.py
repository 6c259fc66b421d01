"""Events written as each maker's tools would write them, for tests and benchmarks."""

import base64
import csv
import gzip
import json
import zlib
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import msgspec
import polars as pl

from nextclick.events.contract import Event

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
START = datetime(2024, 3, 14, 10, tzinfo=UTC)
URLS = """
[input.urls]
"/product/{item_id}" = "view"
"/cart/add?sku={item_id}" = "add_to_cart"
"/checkout?sku={item_id}" = "checkout"
"/thanks?sku={item_id}" = "purchase"
"""
SNOWPLOW = "iglu:com.snowplowanalytics.snowplow"


def visits():
    """Three visitors, so that the last one's lists have something to go by."""
    steps = {
        "ann": "enter search view:tent view:stove add_to_cart:stove checkout:stove purchase:stove",
        "bob": "enter view:007 view:tent view:a/b:ü",
        "cat": "enter search view:tent view:007",
    }
    events = []
    for visitor, path in steps.items():
        for step in path.split():
            kind, _, item = step.partition(":")
            events.append(
                Event(
                    visitor,
                    kind,
                    START + timedelta(seconds=20 * len(events)),
                    item or None,
                    f"e{len(events)}",
                    query="red tent" if kind == "search" else None,
                    referrer="https://search.example/?q=camping" if kind == "enter" else None,
                )
            )
    return events


def segment(event):
    names = {
        "search": "Products Searched",
        "view": "Product Viewed",
        "add_to_cart": "Product Added",
        "checkout": "Checkout Started",
        "purchase": "Order Completed",
    }
    call = {
        "anonymousId": event.visitor_id,
        "userId": None,
        "messageId": event.event_id,
        "timestamp": event.timestamp.isoformat(),
        "context": {"library": {"name": "analytics.js", "version": "4.1.0"}, "userAgent": BROWSER},
    }
    if event.type == "enter":
        return call | {"type": "page", "properties": {"path": "/", "referrer": event.referrer}}
    product = {"product_id": event.item_id, "name": "A product", "price": 19.5}
    properties = {"products": [product]} if event.type in ("checkout", "purchase") else product
    return call | {
        "type": "track",
        "event": names[event.type],
        "properties": {"query": event.query} if event.query else properties,
    }


def ga4(event):
    names = {
        "enter": "page_view",
        "search": "view_search_results",
        "view": "view_item",
        "checkout": "begin_checkout",
    }
    texts = {
        "page_location": "https://shop.example/",
        "page_referrer": event.referrer,
        "search_term": event.query,
    }
    empty = dict.fromkeys(["string_value", "int_value", "float_value", "double_value"])
    return {
        "event_date": f"{event.timestamp:%Y%m%d}",
        "event_timestamp": str(round(event.timestamp.timestamp() * 1e6)),
        "event_name": names.get(event.type, event.type),
        "event_params": [
            {"key": "ga_session_id", "value": empty | {"int_value": "1710410400"}},
            *({"key": key, "value": empty | {"string_value": text}} for key, text in texts.items() if text),
        ],
        "user_pseudo_id": event.visitor_id,
        "privacy_info": {"analytics_storage": "Yes", "ads_storage": "No"},
        "platform": "WEB",
        "items": [{"item_id": event.item_id, "item_name": "A product"}] if event.item_id else [],
    }


def _described(event):
    """A self-describing event and its entities, as JSON."""
    actions = {"view": "product_view", "checkout": "checkout_step", "purchase": "transaction"}
    if event.query:
        inner = {"schema": f"{SNOWPLOW}/site_search/jsonschema/1-0-0", "data": {"terms": event.query.split()}}
    else:
        schema = f"{SNOWPLOW}.ecommerce/snowplow_ecommerce_action/jsonschema/1-0-2"
        inner = {"schema": schema, "data": {"type": actions.get(event.type, event.type)}}
    entities = [{"schema": f"{SNOWPLOW}/web_page/jsonschema/1-0-0", "data": {"id": "a page"}}]
    if event.item_id:
        product = {"id": event.item_id, "category": "camping", "price": 19.5, "currency": "EUR"}
        entities.append({"schema": f"{SNOWPLOW}.ecommerce/product/jsonschema/1-0-0", "data": product})
    outer = {"schema": f"{SNOWPLOW}/unstruct_event/jsonschema/1-0-0", "data": inner}
    contexts = {"schema": f"{SNOWPLOW}/contexts/jsonschema/1-0-0", "data": entities}
    return "" if event.type == "enter" else json.dumps(outer), json.dumps(contexts)


def snowplow_tsv(event):
    described, contexts = _described(event)
    time = f"{event.timestamp:%Y-%m-%d %H:%M:%S.%f}"[:-3]
    cells = {0: "shop", 1: "web", 3: time, 5: "unstruct" if described else "page_view", 6: event.event_id}
    cells |= {15: event.visitor_id, 29: "https://shop.example/", 31: event.referrer, 52: contexts}
    cells |= {58: described, 77: BROWSER, 124: time}
    return "\t".join(cells.get(place) or "" for place in range(131))


def snowplow_payload(event):
    described, contexts = (
        base64.urlsafe_b64encode(text.encode()).decode().rstrip("=") for text in _described(event)
    )
    payload = {"e": "ue" if described else "pv", "tv": "js-4.0.0", "p": "web", "eid": event.event_id}
    payload |= {"duid": event.visitor_id, "dtm": str(round(event.timestamp.timestamp() * 1000))}
    payload |= {"url": "https://shop.example/", "refr": event.referrer, "ue_px": described, "cx": contexts}
    return {name: value for name, value in payload.items() if value}


def snowplow_request(events):
    return {"schema": f"{SNOWPLOW}/payload_data/jsonschema/1-0-4", "data": [*map(snowplow_payload, events)]}


def access_line(event):
    item = quote(event.item_id or "", safe="")
    url = {
        "enter": "/",
        "search": f"/search?q={quote(event.query or '')}",
        "view": f"/product/{item}",
        "add_to_cart": f"/cart/add?sku={item}",
        "checkout": f"/checkout?sku={item}",
        "purchase": f"/thanks?sku={item}",
    }[event.type]
    host = zlib.crc32(event.visitor_id.encode())
    return (
        f"2001:db8::{host >> 16:x}:{host & 0xFFFF:x} - - [{event.timestamp:%d/%b/%Y:%H:%M:%S} +0000] "
        f'"GET {url} HTTP/1.1" 200 512 "{event.referrer or "-"}" "{BROWSER}"'
    )


def _json(record):
    return msgspec.json.encode(record).decode()


# Formats with one message a line, on a topic as in a file.
MESSAGES = {
    "contract": _json,
    "segment": lambda event: _json(segment(event)),
    "rudderstack": lambda event: _json({"batch": [segment(event)], "sentAt": START}),
    "snowplow-tsv": snowplow_tsv,
    "snowplow-tracker": lambda event: _json(snowplow_request([event])),
    "ga4": lambda event: _json(ga4(event)),
    "access-log": access_line,
}
FORMATS = [*MESSAGES, "gzip", "json-array", "csv", "parquet", "ga4-parquet"]
_COLUMNS = ["event_id", "visitor_id", "timestamp", "type", "item_id", "query", "referrer"]


def write(form, events, path):
    rows = ([getattr(event, name) for name in _COLUMNS] for event in events)
    if form == "parquet":
        pl.DataFrame(list(rows), _COLUMNS, orient="row", infer_schema_length=None).write_parquet(path)
    elif form == "ga4-parquet":
        frame = pl.read_ndjson("\n".join(map(MESSAGES["ga4"], events)).encode(), infer_schema_length=None)
        frame.with_columns(pl.col("event_timestamp").cast(pl.Int64)).write_parquet(path)
    elif form == "json-array":
        path.write_bytes(msgspec.json.format(msgspec.json.encode(events)))
    elif form == "gzip":
        path.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(events), 1))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            if form == "csv":
                csv.writer(file).writerows([_COLUMNS, *rows])
            else:
                file.writelines(MESSAGES[form](event) + "\n" for event in events)
    return path
