"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

TIME = sa.DateTime(timezone=True)


def _table(name: str, key: dict[str, Any], **values: Any) -> None:
    op.create_table(
        name,
        *(sa.Column(column, kind, primary_key=True, autoincrement=False) for column, kind in key.items()),
        *(sa.Column(column, kind, nullable=False) for column, kind in values.items()),
        sqlite_with_rowid="document" in values,  # short rows read faster without
    )


def upgrade() -> None:
    _table(
        "sessions",
        {"session_id": sa.Text},
        visitor_hash=sa.Text,
        started_at=TIME,
        ended_at=TIME,
        event_count=sa.BigInteger,
        bot=sa.Boolean,
        document=sa.Text,
        stored_at=TIME,
    )
    op.create_index("ix_sessions_ended_at", "sessions", ["ended_at"])
    op.create_index("ix_sessions_stored_at", "sessions", ["stored_at"])
    op.create_index("ix_sessions_visitor_hash", "sessions", ["visitor_hash"])
    _table(
        "lists",
        {"session_id": sa.Text, "place": sa.Integer},
        recommendation_id=sa.Text,
        shown_at=TIME,
        scenario=sa.Text,
        experiment=sa.Text,
        variant=sa.Text,
        item_ids=sa.JSON,
        sources=sa.JSON,
        seen=sa.Boolean,
        clicked=sa.JSON,
        bought=sa.JSON,
        revenue=sa.Double,
    )
    _table(
        "traffic",
        {"hour": TIME},
        sessions=sa.BigInteger,
        bots=sa.BigInteger,
        events=sa.BigInteger,
        seconds=sa.Double,
        searches=sa.BigInteger,
        view=sa.BigInteger,
        price_check=sa.BigInteger,
        add_to_cart=sa.BigInteger,
        booking=sa.BigInteger,
        checkout=sa.BigInteger,
        purchase=sa.BigInteger,
        revenue=sa.Double,
        lists=sa.BigInteger,
        lists_seen=sa.BigInteger,
        lists_clicked=sa.BigInteger,
        lists_judged=sa.BigInteger,
        hits=sa.BigInteger,
        stored_at=TIME,
    )
    for name, period in (("results", "hour"), ("daily_results", "day")):
        _table(
            name,
            {
                period: TIME,
                "scenario": sa.Text,
                "source": sa.Text,
                "rule_id": sa.Text,
                "experiment": sa.Text,
                "variant": sa.Text,
                "was_seen": sa.Boolean,
            },
            shown=sa.BigInteger,
            seen=sa.BigInteger,
            clicked=sa.BigInteger,
            price_checked=sa.BigInteger,
            bought=sa.BigInteger,
            revenue=sa.Double,
            stored_at=TIME,
        )
    _table("tallies", {"kind": sa.Text, "day": TIME, "key": sa.Text}, count=sa.BigInteger, stored_at=TIME)
    _table(
        "item_keywords",
        {"parameter": sa.Text, "value": sa.Text, "item_id": sa.Text},
        count=sa.BigInteger,
        stored_at=TIME,
    )
    _table(
        "experiment_visitors",
        {"visitor_hash": sa.Text, "experiment": sa.Text, "variant": sa.Text},
        sessions=sa.BigInteger,
        impressions=sa.BigInteger,
        clicks=sa.BigInteger,
        views=sa.BigInteger,
        price_checks=sa.BigInteger,
        purchases=sa.BigInteger,
        revenue=sa.Double,
        stored_at=TIME,
    )
    _table(
        "experiments",
        {"experiment": sa.Text, "variant": sa.Text},
        assigned=sa.BigInteger,
        exposed=sa.BigInteger,
        clicks=sa.Double,
        clicks_squared=sa.Double,
        views=sa.Double,
        views_squared=sa.Double,
        price_checks=sa.Double,
        price_checks_squared=sa.Double,
        converted=sa.Double,
        converted_squared=sa.Double,
        revenue=sa.Double,
        revenue_squared=sa.Double,
        stored_at=TIME,
    )
    _table("rejects", {"number": sa.BigInteger}, rejected_at=TIME, document=sa.Text, mentions=sa.Text)
    _table("reject_positions", {"partition": sa.Integer}, offset=sa.BigInteger, rejected_at=TIME)
    _table("erasures", {"visitor_hash": sa.Text}, erased_at=TIME)
    op.create_index("ix_erasures_erased_at", "erasures", ["erased_at"])
