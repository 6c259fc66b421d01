"""The latest rejects, the latest of each reason, and the counts of all by reason."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import msgspec
from sqlalchemy import Connection, Select, delete, func, select

from nextclick.analytics.facts import Key, Kind, day_of
from nextclick.events.contract import Reject, user_visitor, visitor_hash
from nextclick.stores.database import insert
from nextclick.stores.rollups import tally_rows
from nextclick.stores.tables import erasures, key_text, reject_positions, rejects, tallies

KEPT = 200
MOST_REASONS = 500
LONGEST_TEXT = 2000
_WORD = re.compile(r"[\w.@+-]+")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


class LoggedReject(msgspec.Struct):
    """A reject with its place in the log that it came by. With no `offset` it always counts as new.

    It may stand for a `count` of rejects with the same reason.
    """

    reject: Reject
    at: datetime
    partition: int = 0
    offset: int | None = None
    count: int = 1


def add_rejects(connection: Connection, batch: Sequence[LoggedReject], now: datetime) -> int:
    new = _advance(connection, batch)
    if not new:
        return 0
    counts: Counter[tuple[Kind, datetime, Key]] = Counter()
    for each in new:
        counts["reject", day_of(each.at), (key_text(each.reject.reason),)] += each.count
    insert(connection, tallies, tally_rows(counts, now), "add")

    examples = {each.reject.reason: place for place, each in enumerate(new)}
    places = {*sorted(examples.values())[-MOST_REASONS:], *range(len(new))[-KEPT:]}
    latest = [new[place] for place in sorted(places)]
    since = erasures.c.erased_at >= min(each.at for each in latest)
    erased = {row.visitor_hash: row.erased_at for row in connection.execute(select(erasures).where(since))}
    number = connection.scalar(select(func.max(rejects.c.number))) or 0
    rows = []
    for each in latest:
        reject = each.reject
        texts = (reject.reason, reject.origin, reject.original, reject.detail)
        short = Reject(*(text[:LONGEST_TEXT].encode(errors="replace").decode() for text in texts))
        mentions = _mentions(short.original)
        if not any(each.at <= erased[visitor] for visitor in mentions if visitor in erased):
            number += 1
            document = msgspec.json.encode(short).decode()
            rows.append(
                {
                    "number": number,
                    "rejected_at": each.at,
                    "document": document,
                    "mentions": " ".join(mentions),
                    "reason": key_text(reject.reason),
                }
            )
    insert(connection, rejects, rows)
    older = rejects.c.number <= number - KEPT
    connection.execute(delete(rejects).where(older, rejects.c.number.not_in(latest_of_each_reason())))
    return sum(each.count for each in new)


def latest_of_each_reason() -> Select[int]:
    """Their numbers."""
    latest = func.max(rejects.c.number)
    return (
        select(latest).group_by(rejects.c.reason).order_by(latest.desc()).limit(MOST_REASONS).correlate(None)
    )


def _advance(connection: Connection, batch: Sequence[LoggedReject]) -> list[LoggedReject]:
    """Those that are not yet counted. Rejects have no id, so we keep how far each partition was read."""
    read = {
        row.partition: (row.offset, row.rejected_at) for row in connection.execute(select(reject_positions))
    }
    new = []
    for each in batch:
        if each.offset is not None:
            offset, latest = read.get(each.partition, (-1, each.at))
            # A lower offset with a later time is from a topic that was made anew.
            if each.offset <= offset and each.at <= latest:
                continue
            read[each.partition] = (each.offset, max(each.at, latest))
        new.append(each)
    rows = [{"partition": key, "offset": offset, "rejected_at": at} for key, (offset, at) in read.items()]
    insert(connection, reject_positions, rows, "replace")
    return new


def _mentions(original: str) -> set[str]:
    """Hashes all that could be a visitor's or user's id in unparsed text, for erasures to match."""
    words = set(_WORD.findall(original))
    for quoted in _QUOTED.findall(original):
        with suppress(msgspec.DecodeError):
            words.add(msgspec.json.decode(quoted))
    return set(map(visitor_hash, words | set(map(user_visitor, words))))
