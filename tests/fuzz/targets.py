"""What is fuzzed. A target takes any bytes, and raises only if a parser broke its promise."""

import io
import json
from contextlib import suppress
from functools import cache

import msgspec
from xxhash import xxh3_128

from nextclick import Engine
from nextclick.catalog.rows import read_catalog
from nextclick.engine.snapshot.format import HEAD, MAGIC, VERSION
from nextclick.errors import NextclickError
from nextclick.events.log import read_log
from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from tests.events import written

MAPPED = {
    "types": {"buy": "purchase", "scroll": "ignore"},
    "fields": {"item_id": ("rows.sku", "rows.0.id"), "price": "rows.price", "consent": "data.ok"},
    "urls": {"/p/*-{item_id}.html": "view", "/s/{facet.city}?q={query}": "search", "/**/{value}": "purchase"},
}
ORDER = {
    "visitor_id": "v",
    "type": "purchase",
    "timestamp": "14 Mar 2024 10:00",
    "order_id": "o",
    "lines": [{"item_id": "a", "quantity": 2, "price": "1.234,5"}],
    "rows": [{"sku": "b", "price": 1}],
    "facets": {"f": ["x", 1]},
    "options": {"top": 3, "filters": [{"attribute": "a", "any_of": ["b"]}]},
}


@cache
def _parsers(folder):
    key = str(folder / "visitor.key")
    return [Parser(InputSettings(visitor_key_file=key, **given)) for given in ({}, MAPPED)]


def _check(events, rejects, folder):
    """Whatever is accepted reads back unchanged, and whatever is not can be sent."""
    assert _parsers(folder)[0].parse_messages([*map(msgspec.json.encode, events)], str)[0] == events
    msgspec.json.encode(rejects)


def message(data, folder):
    for parser in _parsers(folder):
        events, _, rejects = parser.parse_messages([data], str)
        assert events or rejects
        _check(events, rejects, folder)
        _check(*parser.parse_request(data, "", written.START), folder)


def log_file(data, folder):
    (folder / "input").write_bytes(data)
    with suppress(NextclickError), read_log(folder / "input", _parsers(folder)[0].settings) as log:
        assert log.summary()
        for events, rejects in log:
            _check(events, rejects, folder)


def catalog_file(data, folder):
    (folder / "input").write_bytes(data)
    with suppress(NextclickError):
        msgspec.json.encode(list(read_catalog(folder / "input")))


@cache
def _snapshot():
    """Its contents, and its arrays."""
    engine, file = Engine(), io.BytesIO()
    engine.update_catalog([{"item_id": "tent", "title": "Tent", "colour": "red"}])
    engine.process(written.visits())
    engine.snapshot(file)
    start = len(MAGIC) + HEAD.size
    end = start + HEAD.unpack_from(file.getvalue(), len(MAGIC))[1]
    return file.getvalue()[start:end], file.getvalue()[end + 16 : -16]


def snapshot(data, _):
    """As a file, and as the contents of one whose checksums are right, which chance would never give."""
    head, arrays = MAGIC + HEAD.pack(VERSION, len(data)) + data, _snapshot()[1]
    for file in (data, head + xxh3_128(head).digest() + arrays + xxh3_128(head + arrays).digest()):
        with suppress(NextclickError):
            Engine.restore(io.BytesIO(file))


def _messages(*forms):
    return [written.MESSAGES[form](event) for form in forms for event in written.visits()[:7]]


TRACKERS = ("segment", "rudderstack", "snowplow-tsv", "snowplow-tracker", "ga4")
SNOWPLOW_ROW = {
    "collector_tstamp": "2024-03-14 10:00:00",
    "event": "unstruct",
    "unstruct_event_com_acme_snowplow_ecommerce_action_1": {"type": "refund"},
    "contexts_com_acme_product_1": [{"id": "a", "quantity": 2, "price": 1}],
    "contexts_com_acme_refund_1": '[{"transaction_id": 1, "refund_amount": 2}]',
    "contexts_com_acme_client_session_1": [{"userId": "v"}],
}
TABLES = [
    "Clicks\n\nUser ID;Timestamp;Order ID;Item ID;Qty;Price;Value\nu;14.03.2024;o;a;2;1,5;9\n"
    "u;14.03.2024;o;b;1;6;9",
    'visitor_id,timestamp,event,item_ids,facet.a,consent\nv,3/14/24 6:30 PM,view,"[""a""]",x,yes\nTotal,1',
    "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent)\n"
    "2024-03-14 10:00:00 ::1 GET /a 200 x",
    json.dumps({"events": [ORDER, ORDER]}, indent=1),
]
FEEDS = [
    "item_id,title,price,available,tags,embedding,published_at\n1,Tent,9 EUR,yes,\"['a']\",1 2,2024-03-14",
    "Handle,Title,Published,Option1 Value,Variant SKU,Variant Price\nmug,Mug,true,S,,9\nmug,,,L,m2,12",
    "ID,Type,SKU,Name,Published,In stock?,Regular price,Parent,Categories\n"
    "1,variable,t,Tent,1,1,,,A > B\n2,variation,,,1,1,9,t,",
    '<rss xmlns:g="http://base.google.com/ns/1.0"><channel><item><g:id>1</g:id><title>Tent</title>'
    "<g:price>9 EUR</g:price><pubDate>Thu, 14 Mar 2024 10:00:00 GMT</pubDate></item></channel></rss>",
    '<feed xmlns="http://www.w3.org/2005/Atom">'
    '<entry><id>1</id><link href="/a"/><category term="b"/></entry></feed>',
]
# Each target, and what gives its first inputs.
TARGETS = {
    "events": (message, lambda: [*_messages("contract"), json.dumps(ORDER)]),
    "trackers": (message, lambda: [*_messages(*TRACKERS), json.dumps(SNOWPLOW_ROW)]),
    "logs": (message, lambda: [f'web | "10.0.0.1, {line} "[::1]:80"' for line in _messages("access-log")]),
    "tables": (log_file, lambda: TABLES),
    "feeds": (catalog_file, lambda: FEEDS),
    "snapshots": (snapshot, lambda: [_snapshot()[0]]),
}


def seeds(name):
    return [each.encode() if isinstance(each, str) else each for each in TARGETS[name][1]()]
