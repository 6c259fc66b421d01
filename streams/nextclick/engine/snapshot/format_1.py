"""Reads format 1, which named nothing: this says what that release stored, in its order, under today's names.

It describes old files, so it must not follow changes in the models.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw, Struct
from numpy import dtype
from numpy.lib.format import dtype_to_descr
from xxhash import xxh3_64_hexdigest

from nextclick.engine.sessions.open_session import TIMEOUT, OpenSession
from nextclick.engine.sessions.searches import Searches
from nextclick.engine.snapshot.format import MAGIC, Contents, StoredArray, StoredSection
from nextclick.errors import NextclickError
from nextclick.events.contract import Session
from nextclick_models.base.compiled import record

_WORKER_MAGIC = b"nextclick-snapshot 1\n"
_RECORDS = {
    "engine": "settings rules tally sweep_at",
    "sessions": "open clocks erased hidden slots fingerprinted",
    "vocabulary": "items titles free_items keywords keyword_labels free_keywords facet_names",
    "catalog": "packed removed attributes added_at",
    "people": "",
}
_LEARNING = (
    "baskets",
    "cohorts",
    "cosine",
    "day_cosine",
    "factors",
    "links",
    "next_search",
    "paths",
    "people",
)
_NOT_LEARNING = ("critique", "given", "recent")

_FEATURES = """
    after_slow after_fast before_slow before_fast earlier_after_slow earlier_after_fast earlier_before_slow
    earlier_before_fast second_order_slow second_order_fast query_clicks_slow query_clicks_fast
    term_clicks_slow term_clicks_fast stem_clicks_slow stem_clicks_fast past_searches_slow past_searches_fast
    postings_slow postings_fast clicks_5_minutes clicks_hour clicks_day clicks_week age return_rate item_bias
    prescore cooccurs_with_last cooccurs_with_earlier target_match in_session recency runs interest since_seen
    in_history sessions_with_item search_matches shared_codes price_gap like_last_0 like_last_1 like_last_2
    like_last_3 like_earlier_0 like_earlier_1 like_earlier_2 like_earlier_3
"""
_CONTEXT = """
    constant clicks first_item revisit_share gap last_row_slow last_row_fast is_search since_search is_revisit
    funnel_level weekend earlier_sessions last_in_history last_age last_clicks
"""


def _fields(text: str) -> dtype[Any]:
    """Each field is written as name:type, in numpy's notation."""
    return record(**dict(field.split(":") for field in text.split()))


_HEAD, _CELL = _fields("epoch:f8 size:i4 slow:f4 fast:f4"), _fields("item:u4 slow:f4 fast:f4")
_WEIGHTS = record(
    **dict.fromkeys([*_FEATURES.split(), *(f"context.{n}" for n in _CONTEXT.split()), "output"], "f4")
)
_EXAMPLE = _fields(
    "features:(49,48)f4 context:16f4 items:48u4 session_vector:(1,16)f4 recent_items:16u4 recent_weights:16f4"
    " used:49u1 used_count:u1 size:u1 recent_count:u1 owner:u4"
)
_STATS = _fields("log_count:4f8 first_seen:f8 last_seen:f8 moves:f4 returns:f4 bias:f4 bias_squares:f4")
_STATE = _fields(
    "now:f8 time:f8 slot:u4 item:u4 flags:u2 level:u1 size:u1 current:u1 term_count:u1 clicks:u2 searches:u2"
    " since_search:u2 sessions:u2 gap:f4 items:32u4 seen_at:32u4 hits:32u1 runs:32u1 levels:32u1"
    " item_sessions:32u1 keywords:16u4 codes:16u4 weights:16f4 kinds:16u1"
)

_Layout = Iterator[tuple[Any, ...]]  # section, name, type, then the shape


class _WorkerHeader(Struct):
    log_id: str
    generation: str
    numbers: dict[int, int]
    click_offsets: dict[int, int]
    positions: list[tuple[str, int, int]]
    backfill: str | None


class _Open(Struct, array_like=True):
    session: Session
    key: str
    partition: int
    started: float
    latest: float
    deadline: float
    slot: int
    moves: int
    last_item: str | None
    last_referrer: str | None
    searches: Searches | None


def _open_session(old: _Open) -> OpenSession:
    session = old.session
    times = old.started, old.latest, old.deadline - TIMEOUT
    return OpenSession(
        *(
            session.session_id,
            session.visitor_id,
            old.key,
            old.partition,
            *times,
            session.profile,
        ),
        event_count=session.event_count,
        slot=old.slot,
        moves=old.moves,
        last_item=old.last_item,
        page_item=old.last_item,
        last_referrer=old.last_referrer,
        searches=old.searches,
        bot=session.bot,
        base=session,
    )


def host_section(start: bytes, file: BinaryIO) -> dict[str, StoredSection]:
    """Reads what a host put before the engine's snapshot, and the magic after it. `start` is already read."""
    name, found = "", b""
    if _WORKER_MAGIC.startswith(start) and start + file.readline(100) == _WORKER_MAGIC:
        header = file.readline(10_000_000)
        if file.readline(100) == f"{xxh3_64_hexdigest(header)}\n".encode():
            name, found = "worker", msgspec.msgpack.encode(msgspec.json.decode(header, type=_WorkerHeader))
    elif start[8:].startswith(b"\x82\xa6latest") and 8 < (size := int.from_bytes(start[:8])) < 1 << 32:
        name, found = "embedded", start[8:] + file.read(size - 8)
    if not name or file.read(len(MAGIC)) != MAGIC:
        raise NextclickError("This is not a nextclick snapshot, or it is damaged. Check the path.")
    return {name: StoredSection(1, Raw(found))}


def contents(encoded: bytes) -> Contents:
    old = msgspec.msgpack.decode(encoded, type=dict[str, Raw])
    item_ids = msgspec.msgpack.decode(old["items"], type=list[str | None])
    rows = msgspec.msgpack.decode(old["catalog"], type=dict[int, Raw])
    old["packed"] = Raw(msgspec.msgpack.encode({item_ids[number]: row for number, row in rows.items()}))
    # It did not tell bought from dismissed, and hid both for 30 days. They stay hidden for as long.
    since = msgspec.msgpack.decode(old["exclusions"], type=dict[str, dict[str, float]])
    until = {key: {item: time + 30 * 86400 for item, time in items.items()} for key, items in since.items()}
    old["hidden"] = Raw(msgspec.msgpack.encode(until))
    sessions = msgspec.msgpack.decode(old["open"], type=list[_Open])
    old["open"] = Raw(msgspec.msgpack.encode(list(map(_open_session, sessions))))
    records: dict[str, Any] = {
        name: {key: old[key] for key in keys.split()} for name, keys in _RECORDS.items()
    }
    items, keywords = len(item_ids), len(msgspec.msgpack.decode(old["keywords"], type=list[Raw]))
    slots = msgspec.msgpack.decode(old["slots"], type=tuple[int, Raw, Raw])[0]
    layout = [*_built_in(items, keywords, slots)]
    for name, saved in msgspec.msgpack.decode(old["sources"], type=dict[str, bytes]).items():
        if name in _LEARNING:
            records[f"source.{name}"] = saved
            layout += _of_source(name, saved, items, keywords, slots - 1)
        elif name not in _NOT_LEARNING:
            records[f"source.plain.{name}"] = saved
    for partition in msgspec.msgpack.decode(old["fingerprinted"]):
        layout.append(("fingerprints", str(partition), "u8", 2, (1 << 20) + 1))
    records = {section: None for section, *_ in layout} | records
    return Contents(
        {name: StoredSection(1, Raw(msgspec.msgpack.encode(each))) for name, each in records.items()},
        [
            StoredArray(owner, name, dtype_to_descr(dtype(kind)), tuple(shape))
            for owner, name, kind, *shape in layout
        ],
    )


def _rows(section: str, name: str, count: int, width: int) -> _Layout:
    yield section, f"{name}.heads", _HEAD, count
    yield section, f"{name}.cells", _CELL, count, width


def _built_in(items: int, keywords: int, slots: int) -> _Layout:
    yield from _rows("neighbours", "after", items, 32)
    yield from _rows("neighbours", "before", items, 24)
    yield from _rows("keywords", "counts", keywords, 32)
    yield from _rows("content", "posting_lists", 1 << 16, 16)
    yield from (("ranker", f"item.{name}", _WEIGHTS, 17, 1) for name in ("trained", "averaged", "squares"))
    yield "ranker", "item.totals", _fields("examples:i8"), 1
    yield from (("embeddings", name, "f4", items, 16) for name in ("cooccurrence", "context", "target"))
    yield "embeddings", "extras", _fields("mass:f4 context_squares:f4 target_squares:f4"), items
    yield "embeddings", "seed", "u8", 1
    yield "pending", "examples", _EXAMPLE, 8192
    yield "content", "earlier_facts", _fields("codes:16u4 log_price:f4 listed:u1 described:u1"), items
    yield "popularity", "stats", _STATS, items
    yield "popularity", "trending", "u4", 32
    yield "popularity", "lasting", "u4", 256
    yield "history", "clock", "f8", 1
    yield "keywords", "used_at", "f8", keywords
    yield "filters", "bits", "u8", items
    yield "filters", "groups", "u4", items
    yield "history", "states", _STATE, slots


def _of_source(name: str, saved: bytes, items: int, keywords: int, slots: int) -> _Layout:
    section = f"source.{name}"
    if name == "baskets" and any(saved):
        yield from _rows(section, "pairs", items, 24)
        yield from _rows(section, "singles", items, 1)
        yield section, "sessions", _fields("items:32u4 size:u4"), slots
    elif name == "cohorts":
        yield from _rows(section, "counts", (1 << 14) + 4, 48)
        yield section, "keys", "u4", (1 << 14) + 4, 4
        yield section, "sessions", _fields("codes:8i8"), slots
    elif name in ("cosine", "day_cosine"):
        count = items * (2 if name == "cosine" else 4)
        yield from _rows(section, "dots", count, 24)
        yield from _rows(section, "squares", count, 1)
    elif name == "factors":
        yield from _rows(section, "posting_lists", 4096, 32)
        yield section, "items", _fields("vector:32f4 squares:f4"), items
        yield section, "lately", "u4", 4096
        yield section, "draws", "u8", 1
    elif name == "next_search":
        yield from _rows(section, "then", keywords, 12)
        yield from _rows(section, "chosen", keywords, 8)
        yield section, "sessions", _fields("keywords:24u4 latest:4u4 size:u4"), slots
    elif name == "paths":
        yield from _rows(section, "nodes", nodes := (1 << 19) + 4, 16)
        yield section, "keys", "u4", nodes, 4
        yield section, "stays", "f4", nodes
        yield section, "mixture", "f4", 3
        yield section, "session_count", "i8", 1
        yield section, "sessions", _fields("arrived:f8 last:3u4 belief:3f4 depth:u1"), slots
    elif name == "people":
        numbers, free, _ = msgspec.msgpack.decode(saved)
        yield from _rows(section, "histories", people := len(numbers) + len(free) + 1, 32)
        yield section, "last_seen", "f8", people
        yield from _rows(section, "viewers", items, 16)
