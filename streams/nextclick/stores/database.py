"""A connection pool, and the few things that PostgreSQL and SQLite do differently."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from zlib import crc32

import msgspec
import sqlalchemy
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    Text,
    bindparam,
    case,
    cast,
    column,
    func,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError

from nextclick.errors import NextclickError

Row = dict[str, Any]
Lock = Literal["sessions", "rejects", "experiments"]

IDS_PER_QUERY = 900  # SQLite before 3.32 takes 999 parameters

# A frozen or vanished client must not hold its locks for ever, nor wait for ever on a vanished server.
_POSTGRES_TRANSACTION = "SET LOCAL idle_in_transaction_session_timeout = '60s'"
_POSTGRES_CONNECTION = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
_SQLITE_SESSION = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON"


class DatabaseUnavailable(NextclickError):
    """The database failed, through no fault of the data. The same call may succeed later."""


class Database:
    """Opens a `postgresql://` URL, or the path of an SQLite file. Safe to share between threads."""

    def __init__(self, location: str | Path) -> None:
        url = _url(location)
        self.is_postgres = url.get_backend_name() == "postgresql"
        self.name = url.set(drivername=url.get_backend_name(), query={}).render_as_string()
        if self.is_postgres:
            # Nothing outlasts a transaction, neither a setting nor a prepared statement, so PgBouncer works.
            self.engine = sqlalchemy.create_engine(
                url, pool_pre_ping=True, hide_parameters=True, connect_args={"prepare_threshold": None}
            )
        else:
            self.engine = sqlalchemy.create_engine(url, hide_parameters=True)
            sqlalchemy.event.listen(self.engine, "connect", _prepare_sqlite)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DataError:
            raise
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0].rstrip(".")
            raise DatabaseUnavailable(
                f"Cannot use the database {self.name}: {cause}. Check that it is up, and our rights."
            ) from None

    @contextmanager
    def writing(self, *locks: Lock, shared: bool = False) -> Iterator[Connection]:
        """One transaction. Holders of a shared lock exclude only those who want it for themselves."""
        with self.reading() as connection, connection.begin():
            if self.is_postgres:
                connection.exec_driver_sql(_POSTGRES_TRANSACTION)
                for name in locks:
                    lock(connection, name, shared)
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def migrate(self) -> None:
        """Makes the tables, or brings them up to date. Any number of processes may do so at once."""
        from alembic import command, config, util

        alembic = config.Config()
        alembic.set_main_option("script_location", "nextclick.stores:migrations")
        with self.writing("sessions", "rejects") as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise NextclickError(
                    f"A later nextclick made the tables of {self.name} ({error}). Upgrade this one."
                ) from None


def lock(connection: Connection, name: Lock, shared: bool = False) -> None:
    """Until the transaction ends. SQLite has one writer at a time, and needs none."""
    if connection.dialect.name == "postgresql":
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(take(crc32(f"nextclick.{name}".encode()))))


def chunks(ids: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(ids)
    return (ordered[start : start + IDS_PER_QUERY] for start in range(0, len(ordered), IDS_PER_QUERY))


def rows_with(
    connection: Connection, query: Select[*tuple[Any, ...]], key: ColumnElement[str], ids: Iterable[str]
) -> list[Any]:
    """The rows of `query` whose `key` is one of `ids`, however many those are."""
    among = query.where(key.in_(bindparam("ids", expanding=True)))
    return [row for some in chunks(ids) for row in connection.execute(among, {"ids": some})]


def insert_new(connection: Connection, table: Table, rows: Sequence[Row]) -> set[str]:
    """Inserts those whose key is not there yet, and returns their keys."""
    (key,) = table.primary_key
    if rows and connection.dialect.name == "postgresql":  # where another writer may insert the same rows
        statement, parameters = _insertion(connection, table, rows)
        return set(connection.scalars(statement.on_conflict_do_nothing().returning(key), parameters))
    new = {row[key.name] for row in rows}
    new -= {stored for (stored,) in rows_with(connection, select(key), key, new)}
    insert(connection, table, rows)
    return new


def insert(
    connection: Connection,
    table: Table,
    rows: Sequence[Row],
    existing: Literal["keep", "replace", "add", "subtract"] = "keep",
) -> None:
    """Inserts whole rows in one statement. `existing` says what becomes of a row that has the same key.

    "add" sums the numbers, and keeps a text only if both rows have it. So does "subtract", for rows of
    negative numbers, but it leaves `stored_at`.
    """
    if not rows:
        return
    statement, parameters = _insertion(connection, table, rows)
    if existing == "keep":
        connection.execute(statement.on_conflict_do_nothing(), parameters)
        return
    changes: Row = {}
    for old in table.c:
        new = statement.excluded[old.name]
        if old.primary_key or (old.name == "stored_at" and existing == "subtract"):
            continue
        if old.name == "stored_at" or existing == "replace":
            changes[old.name] = new
        else:
            changes[old.name] = case((old == new, old), else_="") if isinstance(old.type, Text) else old + new
    keys = list(table.primary_key)
    connection.execute(statement.on_conflict_do_update(index_elements=keys, set_=changes), parameters)


def _insertion(
    connection: Connection, table: Table, rows: Sequence[Row]
) -> tuple[postgresql.Insert | sqlite.Insert, Row | Sequence[Row]]:
    if connection.dialect.name != "postgresql":
        return sqlite.insert(table), rows
    # As one JSON parameter the rows cost a small fraction of what a parameter for each value does.
    source = (
        func.json_to_recordset(cast(bindparam("rows", type_=Text), sqlalchemy.JSON))
        .table_valued(*(column(each.name, each.type) for each in table.c))
        .render_derived(name="given", with_types=True)
    )
    # Rows are locked in the order of their keys, so two writers cannot deadlock.
    in_order = select(source).order_by(*(source.c[key.name] for key in table.primary_key))
    parameters = {"rows": msgspec.json.encode(rows).decode()}
    return postgresql.insert(table).from_select(list(table.c), in_order), parameters


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `writing` begins transactions itself
    connection.executescript(_SQLITE_SESSION)


def _url(location: str | Path) -> sqlalchemy.URL:
    if isinstance(location, Path):
        return sqlalchemy.URL.create("sqlite", database=str(location))
    try:
        url = sqlalchemy.make_url(location)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise NextclickError(
            "NEXTCLICK_DATABASE is not a PostgreSQL URL. Write it as postgresql://USER:PASSWORD@HOST:5432/NAME."
        )
    return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_CONNECTION, **url.query})
