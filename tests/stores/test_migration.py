"""Tables as release 0.1 left them."""

import json
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic import command, config

from nextclick.analytics.experiments import ExperimentResults
from nextclick.events.contract import user_visitor, visitor_hash
from nextclick.events.rules import Experiment, Variant
from nextclick.stores.reader import SqlReader
from nextclick.stores.sql import SqlStore
from tests.analytics.visits import NOON, step, visit

DAY = NOON.replace(hour=0)
ANN = visitor_hash("ann")
EVENT = {"visitor_id": "ann", "type": "view", "item_id": "a", "user_id": "u1", "event_id": "e"}
DOCUMENT = {
    "session_id": "s1",
    "visitor_id": "ann",
    "started_at": NOON.isoformat(),
    "ended_at": NOON.isoformat(),
}
DOCUMENT |= {"event_count": 1, "events": [EVENT], "profile": {"items": {"a": 1}}, "lists": [], "bot": False}
BUYERS = {
    "exposed": 200,
    "assigned": 220,
    "converted": 1,
    "converted_squared": 1,
    "revenue": 40,
    "revenue_squared": 1600,
}
ROWS = {
    "sessions": [{"session_id": "s1", "visitor_hash": ANN, "document": json.dumps(DOCUMENT)}],
    "lists": [{"session_id": "s1", "revenue": 40}],
    "traffic": [{"sessions": 7, "revenue": 40}],
    "results": [{"scenario": "home", "shown": 8, "revenue": 40}],
    "daily_results": [{"scenario": "home", "day": DAY, "shown": 8, "revenue": 40}],
    "tallies": [{"kind": "search", "day": DAY, "key": '["tent"]', "count": 3}],
    "item_keywords": [{"parameter": "word", "value": "tent", "item_id": "a", "count": 3}],
    "experiment_visitors": [
        {
            "visitor_hash": ANN,
            "experiment": "trial",
            "variant": "a",
            "impressions": 1,
            "purchases": 1,
            "revenue": 40,
        }
    ],
    "experiments": [{"experiment": "trial", "variant": name, **BUYERS} for name in "ab"],
    "rejects": [
        {"number": 1, "document": '{"reason":"no visitor_id","origin":"x","original":"{}","detail":""}'}
    ],
    "reject_positions": [{"offset": 5}],
    "erasures": [{"visitor_hash": "gone"}],
}
PRIVATE = {
    "tallies": [{"kind": "search", "day": DAY, "key": '["ann@example.org"]', "count": 1}],
    "item_keywords": [
        {"parameter": parameter, "value": value, "item_id": "a", "count": 1}
        for parameter, value in (("query", "ann@example.org"), ("word", "ann"), ("word", "example"))
    ],
}
BLANKS = {sa.DateTime: NOON, sa.Boolean: False, sa.JSON: [], sa.String: "", sa.types.TypeEngine: 0}


def contents(connection, tables):
    return {name: sorted(map(str, connection.execute(sa.select(tables[name])))) for name in ROWS}


@pytest.fixture
def earlier(empty_database):
    """The tables of revision 1, and what they hold but for private text."""
    alembic, metadata = config.Config(), sa.MetaData()
    alembic.set_main_option("script_location", "nextclick.stores:migrations")

    def fill(given):
        for name, rows in given.items():
            table = metadata.tables[name]
            blank = {
                c.name: next(v for kind, v in BLANKS.items() if isinstance(c.type, kind)) for c in table.c
            }
            connection.execute(table.insert(), [blank | row for row in rows])

    with empty_database.writing() as connection:
        alembic.attributes["connection"] = connection
        command.upgrade(alembic, "1")
        metadata.reflect(connection)
        fill(ROWS)
        held = contents(connection, metadata.tables)
        fill(PRIVATE)
    empty_database.migrate()
    return metadata.tables, held


def test_every_row_stays_and_is_marked_and_counting_goes_on(empty_database, earlier):
    tables, held = earlier
    store, reader = SqlStore(empty_database), SqlReader(empty_database)
    with empty_database.reading() as connection:
        assert contents(connection, tables) == held
    assert (
        list(reader.reject_examples()) == ["no visitor_id"] and reader.session("s1").events[0].item_id == "a"
    )

    later = visit(
        step("purchase", "a", value=2, shows="b"), start=NOON + timedelta(1), experiments={"trial": None}
    )
    store.add_sessions([later])
    total = reader.summary().total()
    assert (total.sessions, total.earlier, total.revenue) == (8, 7, 42)
    with empty_database.reading() as connection:
        assert list(connection.scalars(sa.text("SELECT session_id FROM lists WHERE earlier"))) == ["s1"]
    rule = Experiment(variants=(Variant("a", "popular"), Variant("b", "learned")))
    trial = ExperimentResults("trial", rule, reader.experiment_sums("trial"))
    assert reader.experiment_sums("trial").totals() == reader.experiments()["trial"]
    assert (trial.exposed, trial.earlier, trial.arms[0].sums.revenue, trial.arms[0].sums.converted) == (
        400,
        400,
        42,
        1,
    )
    assert trial.readings("conversion")[1].verdict == "earlier_method"

    store.erase(visitor_hash(user_visitor("u1")), NOON)
    assert reader.session("s1") is None
