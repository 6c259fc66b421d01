"""Follows people through experiments, and marks every figure so far as from the earlier method.

Those cannot be recomputed: the stored sessions lack trimmed events, catalog prices and the experiments' ends.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC
from typing import Any

import sqlalchemy as sa
from alembic import op

from nextclick.catalog.text import words
from nextclick.events.contract import user_visitor, visitor_hash
from nextclick.events.private_text import is_private
from nextclick.stores.tables import key_text

revision = "2"
down_revision = "1"

TIME = sa.DateTime(timezone=True)
_MEASURES = [
    f"{name}{power}"
    for name in ("clicks", "views", "price_checks", "converted", "revenue")
    for power in ("", "_squared")
]
_ROWS_AT_ONCE = 2000


def upgrade() -> None:
    _add(
        "traffic",
        refunded=sa.Double,
        implausible=sa.BigInteger,
        held_back=sa.BigInteger,
        earlier=sa.BigInteger,
        surplus=sa.BigInteger,
    )
    op.execute("UPDATE traffic SET earlier = sessions")
    op.add_column("lists", sa.Column("earlier", sa.Boolean, nullable=False, server_default=sa.true()))
    _add("item_keywords", only_visitor=sa.Text)
    _add("rejects", reason=sa.Text)
    for number, document in _run("SELECT number, document FROM rejects").all():
        reason = key_text(json.loads(document)["reason"])
        _run(
            "UPDATE rejects SET reason = :reason WHERE number = :number", {"reason": reason, "number": number}
        )
    _upgrade_experiments()
    _find_users()
    _delete_private_text()


def _upgrade_experiments() -> None:
    _add("experiment_visitors", user_hash=sa.Text, crossed=sa.BigInteger)
    op.add_column("experiment_visitors", sa.Column("exposed_at", TIME))
    # The true time was not kept, but no session that is still to come began before this.
    op.execute(
        "UPDATE experiment_visitors SET exposed_at = COALESCE((SELECT MIN(started_at) FROM sessions"
        " WHERE sessions.visitor_hash = experiment_visitors.visitor_hash), stored_at) WHERE impressions > 0"
    )
    op.create_index("ix_experiment_visitors_user_hash", "experiment_visitors", ["user_hash"])
    _add("experiments", crossed=sa.BigInteger, earlier=sa.BigInteger)
    op.execute("UPDATE experiments SET earlier = exposed")

    key = {"experiment": sa.Text, "variant": sa.Text, "day": TIME}
    sums = dict.fromkeys(("assigned", "exposed", "crossed", "earlier"), sa.BigInteger)
    days = _table("experiment_days", key, **sums, **dict.fromkeys(_MEASURES, sa.Double), stored_at=TIME)
    amounts = {"visitors": sa.BigInteger, "revenue": sa.Double, "revenue_squared": sa.Double}
    sizes = _table("experiment_revenue", key | {"size": sa.Integer}, **amounts, stored_at=TIME)
    # All that came so far goes to the day when it was last added to.
    for variant in op.get_bind().execute(sa.text("SELECT * FROM experiments").columns(stored_at=TIME)).all():
        stored_at = variant.stored_at.astimezone(UTC) if variant.stored_at.tzinfo else variant.stored_at
        row = variant._asdict() | {"day": stored_at.replace(hour=0, minute=0, second=0, microsecond=0)}
        op.bulk_insert(days, [row])
        by_size = defaultdict(list)
        buyers = (
            "SELECT revenue FROM experiment_visitors WHERE experiment = :experiment AND variant = :variant"
        )
        for (revenue,) in _run(
            f"{buyers} AND revenue >= 0.0001", {name: row[name] for name in ("experiment", "variant")}
        ):
            by_size[math.ceil(4 * math.log2(round(revenue, 4)))].append(revenue)
        common = {name: row[name] for name in (*key, "stored_at")}
        op.bulk_insert(
            sizes,
            [
                common
                | {
                    "size": size,
                    "visitors": len(each),
                    "revenue": sum(each),
                    "revenue_squared": sum(x * x for x in each),
                }
                for size, each in by_size.items()
            ],
        )


def _find_users() -> None:
    users = _table("session_users", {"session_id": sa.Text, "user_hash": sa.Text})
    for rows in _signed_in_sessions():
        found = {
            (session_id, visitor_hash(user_visitor(event["user_id"])))
            for session_id, document in rows
            for event in json.loads(document)["events"]
            if event.get("user_id")
        }
        op.bulk_insert(users, [{"session_id": session_id, "user_hash": user} for session_id, user in found])
    op.create_index("ix_session_users_user_hash", "session_users", ["user_hash"])


def _signed_in_sessions() -> Iterator[list[Any]]:
    query = (
        "SELECT session_id, document FROM sessions WHERE session_id > :last AND document LIKE :word"
        f" ORDER BY session_id LIMIT {_ROWS_AT_ONCE}"
    )
    last = ""
    while rows := list(_run(query, {"last": last, "word": '%"user_id"%'})):
        yield rows
        last = rows[-1][0]


def _delete_private_text() -> None:
    """E-mail addresses and phone numbers that were searched for, and the words that they were cut into."""
    typed = "kind IN ('search', 'facet', 'no_results', 'dead_end')"
    for (key,) in _run(f"SELECT DISTINCT key FROM tallies WHERE {typed}").all():
        if any(map(is_private, json.loads(key))):
            _run(f"DELETE FROM tallies WHERE {typed} AND key = :key", {"key": key})
    which = "parameter = :parameter AND value = :value AND item_id = :item"
    for parameter, value, item, count in _run(
        "SELECT parameter, value, item_id, count FROM item_keywords"
    ).all():
        if is_private(value) or is_private(parameter):
            _run(
                f"DELETE FROM item_keywords WHERE {which}",
                {"parameter": parameter, "value": value, "item": item},
            )
            for word in set(words(value)) if parameter == "query" else ():
                given = {"parameter": "word", "value": word, "item": item, "count": count}
                _run(f"UPDATE item_keywords SET count = count - :count WHERE {which}", given)
    op.execute("DELETE FROM item_keywords WHERE count <= 0")


def _run(statement: str, parameters: dict[str, Any] | None = None) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(statement), parameters)


def _add(table: str, **columns: Any) -> None:
    for name, kind in columns.items():
        op.add_column(
            table, sa.Column(name, kind, nullable=False, server_default="" if kind is sa.Text else "0")
        )


def _table(name: str, key: dict[str, Any], **values: Any) -> sa.Table:
    return op.create_table(
        name,
        *(sa.Column(column, kind, primary_key=True, autoincrement=False) for column, kind in key.items()),
        *(sa.Column(column, kind, nullable=False) for column, kind in values.items()),
        sqlite_with_rowid=False,
    )
