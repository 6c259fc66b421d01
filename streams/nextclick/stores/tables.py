"""The SQL tables as they are today. Any change here needs a migration too."""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

from nextclick.analytics.experiment_sums import Activity, SizeSums, VariantSums
from nextclick.analytics.facts import Counts, ItemCounts, Traffic

# Five such texts fit in an entry of a PostgreSQL index, and so do three that are quoted in JSON.
LONGEST_KEY_BYTES = 400
_UNFIT = re.compile("[\x00-\x1f\ud800-\udfff]")


def key_text(text: str) -> str:
    """Outside text, made fit for a key: PostgreSQL takes no NUL, and indexes only so many bytes."""
    if len(text) <= LONGEST_KEY_BYTES // 4 and text.isprintable():
        return text
    return _UNFIT.sub("\ufffd", text).encode()[:LONGEST_KEY_BYTES].decode(errors="ignore")


class Instant(TypeDecorator[datetime]):
    """A time in UTC, also on SQLite, which keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _value(name: str, kind: Any, index: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, index=index)


def _sums(counts: type[Counts]) -> list[Column[Any]]:
    kinds = {int: BigInteger, float: Double}
    return [_value(field.name, kinds[field.type]) for field in msgspec.structs.fields(counts)]


def _rollup(name: str, *columns: Column[Any]) -> Table:
    return Table(name, metadata, *columns, _value("stored_at", Instant))


def _results(name: str, period: str) -> Table:
    placement = map(_key, ("scenario", "source", "rule_id", "experiment", "variant"))
    return _rollup(name, _key(period, Instant), *placement, _key("was_seen", Boolean), *_sums(ItemCounts))


metadata = MetaData()

sessions = Table(
    "sessions",
    metadata,
    _key("session_id"),
    _value("visitor_hash", Text, index=True),
    _value("started_at", Instant),
    _value("ended_at", Instant, index=True),
    _value("event_count", BigInteger),
    _value("bot", Boolean),
    _value("document", Text),  # JSON, as text because jsonb refuses \u0000
    _value("stored_at", Instant, index=True),
)
session_users = Table("session_users", metadata, _key("session_id"), _key("user_hash"))
Index("ix_session_users_user_hash", session_users.c.user_hash)
lists = Table(
    "lists",
    metadata,
    _key("session_id"),
    _key("place", Integer),
    _value("recommendation_id", Text),
    _value("shown_at", Instant),
    _value("scenario", Text),
    _value("experiment", Text),
    _value("variant", Text),
    _value("item_ids", JSON),
    _value("sources", JSON),
    _value("seen", Boolean),
    _value("clicked", JSON),
    _value("bought", JSON),
    _value("revenue", Double),
    _value("earlier", Boolean),  # credited by the method of release 0.1
)
traffic = _rollup("traffic", _key("hour", Instant), *_sums(Traffic))
results = _results("results", "hour")
daily_results = _results("daily_results", "day")  # the same sums, so that a long period reads few rows
tallies = _rollup("tallies", _key("kind"), _key("day", Instant), _key("key"), _value("count", BigInteger))
item_keywords = _rollup(
    "item_keywords",
    _key("parameter"),
    _key("value"),
    _key("item_id"),
    _value("count", BigInteger),
    _value("only_visitor", Text),  # the hash of the one visitor that it counts, or "" for several
)
experiment_visitors = _rollup(
    "experiment_visitors",
    *map(_key, ("visitor_hash", "experiment", "variant")),
    _value("user_hash", Text, index=True),
    Column("exposed_at", Instant),
    _value("sessions", BigInteger),
    *_sums(Activity),
)
experiments = _rollup("experiments", _key("experiment"), _key("variant"), *_sums(VariantSums))
# What each day changed of those sums, and of the same for each size of a visitor's revenue.
experiment_days = _rollup(
    "experiment_days", _key("experiment"), _key("variant"), _key("day", Instant), *_sums(VariantSums)
)
experiment_revenue = _rollup(
    "experiment_revenue",
    _key("experiment"),
    _key("variant"),
    _key("day", Instant),
    _key("size", Integer),
    *_sums(SizeSums),
)
rejects = Table(
    "rejects",
    metadata,
    _key("number", BigInteger),
    _value("rejected_at", Instant),
    _value("document", Text),
    _value("mentions", Text),
    _value("reason", Text),
)
reject_positions = Table(
    "reject_positions",
    metadata,
    _key("partition", Integer),
    _value("offset", BigInteger),
    _value("rejected_at", Instant),
)
erasures = Table("erasures", metadata, _key("visitor_hash"), _value("erased_at", Instant, index=True))
