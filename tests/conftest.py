"""Real servers for the tests that ask for them.

Each pytest process has servers of its own, so a test may stop or restart them under pytest-xdist too.
"""

import os
import secrets

import hypothesis
import psycopg
import pytest

from nextclick.settings import load_settings
from nextclick.stack.stack import temporary_stack

pytest_plugins = ["tests.api.fixtures", "tests.cli.fixtures", "tests.hosts.fixtures"]

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")

# The developer's own variables may point at servers that matter.
for variable in [name for name in os.environ if name.startswith("NEXTCLICK_")]:
    del os.environ[variable]


@pytest.fixture(scope="session")
def servers():
    """Has the addresses `kafka`, `redis` and `database`, and `stop`, `start` and `restart`."""
    with temporary_stack() as stack:
        stack.start()
        yield stack


@pytest.fixture(autouse=True)
def _servers_are_up(request):
    """Keeps a test that failed with a server stopped from failing the next."""
    if "servers" in request.fixturenames:
        request.getfixturevalue("servers").start()


@pytest.fixture
def environment(servers, tmp_path):
    """`NEXTCLICK_*` variables with a fresh prefix, database and snapshots folder. No topic is made."""
    name = f"test{secrets.token_hex(4)}"
    with psycopg.connect(servers.database, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return {
        **servers.variables,
        "NEXTCLICK_PREFIX": name,
        "NEXTCLICK_DATABASE": f"{servers.database.rpartition('/')[0]}/{name}",
        "NEXTCLICK_SNAPSHOTS": str(tmp_path / "snapshots"),
    }


@pytest.fixture
def settings(environment):
    return load_settings(environ=environment)
