"""One suite for PostgreSQL and SQLite."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta, timezone

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import event, func, select, text

from nextclick.errors import NextclickError
from nextclick.events.contract import Reject, user_visitor, visitor_hash
from nextclick.stores import retention, tables
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from nextclick.stores.rejects import KEPT, LoggedReject
from nextclick.stores.sql import SqlStore
from tests.analytics.visits import NOON, assert_holds_exactly, random_visits, step, summarise, visit

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def sizes(database):
    with database.reading() as connection:
        return {
            name: connection.scalar(select(func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
        }


def reject(offset, original="{}", at=NOON):
    return LoggedReject(Reject("no visitor_id", f"clicks:0:{offset}", original), at, 0, offset)


def test_the_migrations_make_the_tables_that_the_code_expects(database):
    database.migrate()
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "schema_version"})
        assert compare_metadata(context, tables.metadata) == []


def test_tables_of_a_later_release_are_left_alone(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE schema_version SET version_num = '999'"))
    with pytest.raises(NextclickError, match="Upgrade this one"):
        database.migrate()


def test_an_empty_store_answers(reader):
    assert reader.summary().total().sessions == 0
    assert (reader.period(), reader.session("x"), reader.experiments(), reader.rejects()) == (
        None,
        None,
        {},
        [],
    )


def test_overlapping_batches_from_several_writers_count_once(store, reader, database):
    sessions = random_visits(300)
    batches = [sessions[start : start + 70] * 2 for start in range(0, 300, 20)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(store.add_sessions, batches)) == 300
    assert_holds_exactly(reader, sessions)
    assert sizes(database)["lists"] == sum(len(session.lists) for session in sessions)


def test_a_failure_halfway_stores_nothing(store, reader, database):
    sessions = random_visits(20)
    with database.writing() as connection:
        connection.execute(text("ALTER TABLE traffic RENAME TO elsewhere"))
    with pytest.raises(NextclickError, match="traffic"):
        store.add_sessions(sessions)
    with database.writing() as connection:
        connection.execute(text("ALTER TABLE elsewhere RENAME TO traffic"))
    assert store.add_sessions(sessions) == 20
    assert_holds_exactly(reader, sessions)


def test_a_period_in_any_zone(store, reader):
    sessions = random_visits(200)
    store.add_sessions(sessions)
    since = (NOON + HOUR).astimezone(timezone(-5 * HOUR))
    found, expected = reader.summary(since, since + HOUR), summarise(sessions[60:120])
    assert (found.traffic, found.results) == (expected.traffic, expected.results)
    assert reader.period() == (NOON, NOON + 3 * HOUR)


@pytest.mark.parametrize(("first", "end"), [(1, 15), (2, 14), (0, 20), (6, 7)])
def test_a_period_of_whole_and_broken_days(store, reader, first, end):
    starts = [NOON + 6 * HOUR * number for number in range(21)]
    sessions = [visit(step("enter", shows="ab"), step("view", "a"), start=start) for start in starts]
    store.add_sessions(sessions)
    assert reader.summary(starts[first], starts[end]).results == summarise(sessions[first:end]).results


def test_a_list_is_stored_with_its_outcome(store, database):
    store.add_sessions(
        [visit(step("enter", shows="ab"), step("view", "b", names=0), step("purchase", "b", value=8))]
    )
    with database.reading() as connection:
        row = connection.execute(select(tables.lists)).one()
    assert (row.item_ids, row.seen, row.clicked, row.bought, row.revenue) == (
        ["a", "b"],
        True,
        ["b"],
        ["b"],
        8,
    )
    assert row.shown_at == NOON


def test_sessions_are_found_by_id_and_by_visitor(store, reader):
    early, late, other = (
        visit(step("view", "a"), visitor=visitor, start=NOON + hours * HOUR)
        for hours, visitor in enumerate(["007", "007", "7"])
    )
    store.add_sessions([early, late, other])
    assert reader.session(early.session_id) == early
    assert reader.sessions("007") == [late, early]
    assert reader.sessions(count=1, before=other.ended_at) == [late]


def test_erasure_removes_a_visitor_and_refuses_their_late_sessions(store, reader, database):
    def of(visitor, hours):
        return visit(step("view", "a", shows="b"), visitor=visitor, start=NOON + hours * HOUR, variant="a")

    theirs = '{"visitor_id": "ann \\u00e9", "type": 3}'
    store.add_sessions([of("ann é", 0), of("bob", 0)])
    store.add_rejects([reject(0, theirs), reject(1, "bob,x")])
    store.erase(visitor_hash("ann é"), NOON + 2 * HOUR)
    store.erase(visitor_hash("ann é"), NOON)
    store.add_rejects([reject(2, theirs)])

    assert store.add_sessions([of("ann é", 0), of("ann é", 1)]) == 0
    left = sizes(database)
    assert (left["sessions"], left["lists"], left["experiment_visitors"]) == (1, 1, 1)
    assert [each.reject.original for each in reader.rejects()] == ["bob,x"]
    assert reader.summary().total().sessions == 2

    store.add_sessions([of("ann é", 3)])
    store.erase(visitor_hash("ann é"), NOON + 2 * HOUR)
    assert reader.sessions("ann é") == [of("ann é", 3)]


def test_what_only_an_erased_visitor_typed_goes_with_them(database, reader):
    def searching(query, visitor, day):
        steps = step("search", query=query, facets={"note": (query,)}, result_count=0), step("view", "a")
        return visit(*steps, visitor=visitor, start=NOON + day * DAY, referrer=query)

    for day in (0, 2):  # the first of these sessions expires, while its keywords are still counted
        store = SqlStore(database, lambda day=day: NOON + day * DAY)
        store.add_sessions([searching("rash cream", "ann", day), searching("tent", "ann", day + 0.1)])
    store.add_sessions([searching("tent", "bob", 2), searching("odd cream", "cy", 2)])
    store.prune(retention_days=1)
    store.erase_many({visitor_hash("ann"): NOON + 3 * DAY, visitor_hash("cy"): NOON + 3 * DAY})

    with database.reading() as connection:
        stored = str([connection.execute(select(table)).all() for table in tables.metadata.tables.values()])
    assert "rash" not in stored and "odd" not in stored and stored.count(visitor_hash("ann")) == 1
    assert reader.summary().top("search") == [(("tent",), 1)]
    assert ("query", "tent", "a") in {row[:3] for row in reader.top_keywords()}


def test_a_user_is_erased_on_all_their_devices(store, reader, database):
    def on(device, hours, **fields):
        steps = step("view", "a", shows="b", **fields), step("impression", names=0)
        return visit(*steps, visitor=device, start=NOON + hours * HOUR, variant="a")

    linked = on("phone", 1)
    linked.user_id = "u7"
    store.add_sessions(
        [on("laptop", 0, user_id="u7"), linked, on("user:u7", 0), on("other", 0, user_id="u8")]
    )
    store.add_rejects([reject(0, '{"user_id": "u7", "type": 3}')])
    store.erase(visitor_hash(user_visitor("u7")), NOON + 3 * HOUR)
    assert store.add_sessions([on("tablet", 2, user_id="u7")]) == 0
    assert [session.visitor_id for session in reader.sessions()] == ["other"]
    left = sizes(database)
    assert (left["session_users"], left["experiment_visitors"], left["rejects"]) == (1, 1, 0)


def test_a_flood_of_rejects_is_counted_and_leaves_an_example_of_each_reason(store, reader):
    rare = LoggedReject(Reject("not JSON", "http", "{"), NOON, count=3)
    assert store.add_rejects([rare, *map(reject, range(5000))]) == 5003
    store.add_rejects([reject(offset) for offset in range(5000, 5300)])
    assert reader.summary().top("reject") == [(("no visitor_id",), 5300), (("not JSON",), 3)]
    assert reader.reject_examples()["not JSON"].reject == rare.reject
    assert len(reader.rejects(10**6)) == KEPT + 1


def test_sqlite_is_never_asked_to_return_rows_from_a_change(tmp_path):
    """RETURNING came in 3.35."""
    database, statements = Database(tmp_path / "old.db"), []
    database.migrate()
    event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    store = SqlStore(database)
    store.add_sessions(random_visits(20))
    store.add_rejects([reject(0)])
    store.erase(visitor_hash("v1"), NOON + DAY)
    store.prune(0)
    database.close()
    assert len(statements) > 30 and not [each for each in statements if "RETURNING" in each]


def test_nothing_is_left_on_a_connection_that_a_pooler_may_give_to_another(environment):
    database = Database(environment["NEXTCLICK_DATABASE"] + "?options=-c%20TimeZone%3DAsia/Kolkata")
    database.migrate()
    sessions = random_visits(40)
    for start in range(0, 40, 4):
        SqlStore(database).add_sessions(sessions[start : start + 4])
    assert_holds_exactly(SqlReader(database), sessions)
    with database.reading() as connection:
        for left in ("pg_prepared_statements", "pg_settings WHERE source = 'session'"):
            assert connection.execute(text(f"SELECT name FROM {left}")).all() == []
    database.close()


def test_rejects_count_once_and_only_the_latest_are_kept(store, reader):
    batch = [reject(offset) for offset in range(KEPT + 50)]
    assert [store.add_rejects(part) for part in (batch[:30], batch, batch[10:])] == [30, KEPT + 20, 0]
    assert [each.reject for each in reader.rejects(10**6)] == [each.reject for each in batch[:49:-1]]
    assert store.add_rejects([reject(0, at=NOON + HOUR)]) == 1, "the topic was made anew"
    assert reader.summary().top("reject") == [(("no visitor_id",), KEPT + 51)]


HOSTILE = st.one_of(
    st.sampled_from(["\0", "a\0b", "\\u0000", "'; DROP TABLE sessions; --", "%(x)s", "http://[", "a/b:c"]),
    st.randoms(use_true_random=True).map(
        lambda draw: "".join(chr(draw.randrange(0xD000)) for _ in range(3000))
    ),
    st.text(min_size=1),
)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(word=HOSTILE, value=st.floats(allow_nan=False, allow_infinity=False), start=st.integers(0, 10**9))
def test_any_text_and_any_value_can_be_stored(store, reader, word, value, start):
    session = visit(
        step(
            "search",
            query=word,
            facets={word: (word, word + "\1", word + "\2")},
            shows=[word],
            rules={word: word},
        ),
        *(step("view", word + tail, names=0) for tail in ("", "1", "2")),
        step("purchase", word, value=value),
        visitor=word,
        variant=word,
        referrer=word,
        start=NOON + timedelta(seconds=start),
    )
    session.lists[0].scenario = word
    if store.add_sessions([session]):
        assert session in reader.sessions(word, count=100)
    store.add_rejects([LoggedReject(Reject(word, word, word, word), NOON)])
    assert reader.rejects(1)[0].reject.original == word[:2000]
    assert reader.top_keywords(item_id=word)


def test_every_table_levels_off_under_ever_new_items_visitors_and_queries(database, reader, monkeypatch):
    monkeypatch.setattr(retention, "KEYWORDS", 30)
    monkeypatch.setattr(retention, "TALLIES_OF_A_PAST_DAY", 5)
    monkeypatch.setattr(retention, "TALLIES_OF_A_GROWING_DAY", 10)
    monkeypatch.setattr(retention, "ROWS_PER_TRANSACTION", 15)
    history = []
    for day in range(9):
        now = NOON + day * DAY
        store = SqlStore(database, lambda now=now: now)
        for names in (["common"] * 3, [f"{day}-{number}" for number in range(20)]):
            store.add_sessions(
                [
                    visit(
                        *(step("search", query=name, shows=[name]), step("view", name)),
                        visitor=f"{name}{number}",
                        start=now,
                        variant=str(day),
                    )
                    for number, name in enumerate(names)
                ]
            )
        store.add_rejects([reject(day, at=now)])
        store.erase(visitor_hash(f"gone{day}"), now)
        store.prune(retention_days=2)
        history.append(sizes(database))
    assert history[5] == history[8]
    assert (history[8]["sessions"], history[8]["lists"], history[8]["item_keywords"]) == (69, 69, 30)
    assert reader.summary().top("search", 1) == [(("common",), 9)]
    assert len(reader.summary().tallies["search"]) == 1 + 4 + 4 + 9


@pytest.mark.parametrize("url", ["localhost", "mysql://host/db", "postgresql://host:port/db"])
def test_a_wrong_url_is_named(url):
    with pytest.raises(NextclickError, match="not a PostgreSQL URL"):
        Database(url)


def test_a_refusal_does_not_show_the_password(servers):
    database = Database(servers.database.replace("@", "wrong@"))
    with pytest.raises(NextclickError, match="password authentication failed") as refusal:
        database.migrate()
    assert "wrong" not in str(refusal.value)
