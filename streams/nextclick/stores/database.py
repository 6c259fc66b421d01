"""A connection pool, and the few things that PostgreSQL and SQLite do differently."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from zlib import crc32

import msgspec
import sqlalchemy
from sqlalchemy import Connection, Table, Text, bindparam, cast, column, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError

from nextclick.errors import NextclickError

Row = dict[str, Any]
Lock = Literal["sessions", "rejects"]

# A frozen or vanished client must not hold its locks for ever, nor wait for ever on a vanished server.
_POSTGRES_SESSION = "SET TIME ZONE 'UTC'; SET idle_in_transaction_session_timeout = '60s'"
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
        self.engine = sqlalchemy.create_engine(url, pool_pre_ping=self.is_postgres, hide_parameters=True)
        sqlalchemy.event.listen(self.engine, "connect", self._prepare)

    def _prepare(self, connection: Any, _record: object) -> None:
        if self.is_postgres:
            connection.execute(_POSTGRES_SESSION)
            connection.commit()
        else:
            connection.isolation_level = None  # `writing` begins transactions itself
            connection.executescript(_SQLITE_SESSION)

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
                take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
                for lock in locks:
                    connection.execute(select(take(crc32(f"nextclick.{lock}".encode()))))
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


def insert(
    connection: Connection,
    table: Table,
    rows: Sequence[Row],
    existing: Literal["keep", "replace", "add"] = "keep",
    returning: Sequence[sqlalchemy.Column[Any]] = (),
) -> Sequence[Any]:
    """Inserts whole rows in one statement. `existing` says what becomes of a row that has the same key.

    "add" sums the numbers. Rows are locked in the order of their keys, so two writers cannot deadlock.
    """
    if not rows:
        return []
    statement: postgresql.Insert | sqlite.Insert
    if connection.dialect.name == "postgresql":
        # As one JSON parameter the rows cost a small fraction of what a parameter for each value does.
        source = (
            func.json_to_recordset(cast(bindparam("rows", type_=Text), sqlalchemy.JSON))
            .table_valued(*(column(each.name, each.type) for each in table.c))
            .render_derived(name="given", with_types=True)
        )
        in_order = select(source).order_by(*(source.c[key.name] for key in table.primary_key))
        statement = postgresql.insert(table).from_select(list(table.c), in_order)
        parameters: Row | Sequence[Row] = {"rows": msgspec.json.encode(rows).decode()}
    else:
        statement, parameters = sqlite.insert(table), rows
    if existing == "keep":
        statement = statement.on_conflict_do_nothing()
    else:
        changes: Row = {each.name: statement.excluded[each.name] for each in table.c if not each.primary_key}
        if existing == "add":
            changes |= {name: table.c[name] + new for name, new in changes.items() if name != "stored_at"}
        statement = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)
    if returning:
        return connection.execute(statement.returning(*returning), parameters).all()
    connection.execute(statement, parameters)
    return []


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
