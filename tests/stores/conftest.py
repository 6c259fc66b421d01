import pytest

from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from nextclick.stores.sql import SqlStore


@pytest.fixture(params=["sqlite", "postgres"])
def empty_database(request, tmp_path):
    if request.param == "sqlite":
        database = Database(tmp_path / "a ?file.db")
    else:
        database = Database(request.getfixturevalue("environment")["NEXTCLICK_DATABASE"])
    yield database
    database.close()


@pytest.fixture
def database(empty_database):
    empty_database.migrate()
    return empty_database


@pytest.fixture
def store(database):
    return SqlStore(database)


@pytest.fixture
def reader(database):
    return SqlReader(database)
