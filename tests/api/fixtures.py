"""`server` runs a test in both modes. The servers last the whole session."""

import secrets

import psycopg
import pytest

from tests.api.harness import Server, Shelf, eventually, new_id, start

# A loaded machine must neither run out of time nor into the rate limit.
PATIENT = {
    "NEXTCLICK_SERVE_DEADLINE_MS": "30000",
    "NEXTCLICK_SERVE_EVENTS_PER_SECOND": "1000000",
    "NEXTCLICK_SERVE_ALLOWED_ORIGINS": '["https://*.shop.example"]',
}


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("embedded"), PATIENT) as server:
        yield server


@pytest.fixture(scope="session")
def gateway(servers, tmp_path_factory):
    servers.start()
    folder, name = tmp_path_factory.mktemp("gateway"), f"web{secrets.token_hex(4)}"
    with psycopg.connect(servers.database, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    variables = {
        **servers.variables,
        **PATIENT,
        "NEXTCLICK_PREFIX": name,
        "NEXTCLICK_DATABASE": f"{servers.database.rpartition('/')[0]}/{name}",
        "NEXTCLICK_SNAPSHOTS": str(folder / "snapshots"),
        "NEXTCLICK_WORKER_PARTITIONS": "2",
        "NEXTCLICK_WORKER_MONITOR_PORT": "0",
    }
    worker = start(folder, "worker", variables)
    try:
        with Server(folder, variables) as server:
            eventually(lambda: not server.ask(new_id(), type="request").get("fallback"))
            yield server
    finally:
        worker.kill()
        worker.wait()


@pytest.fixture(params=["embedded", "gateway"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def shelf(server):
    return Shelf(server)


@pytest.fixture
def visitor():
    return new_id()
