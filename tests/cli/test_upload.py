"""`nextclick upload`. The guide's test sends to a gateway too."""

import socket
from pathlib import Path

import pytest

from tests.api.harness import Server


@pytest.fixture
def clicks(run):
    """More than one batch, and a row that cannot be read."""
    rows = [f"v{n // 2},i{n % 7},{1_700_000_000 + n}" for n in range(2100)]
    Path("clicks.csv").write_text("\n".join(["visitor_id,item_id,timestamp", *rows, "undefined,i1,1"]))


def test_a_file_counts_once_however_often_it_is_sent(run, clicks, tmp_path):
    with Server(tmp_path) as server:
        command = f"upload clicks.csv --server {server.url}/ --key "
        for _ in range(2):
            status, printed, messages = run(command + server.token)
            assert status == 0 and "Sent 2,100 events" in printed and "1 set aside" in messages
            assert server.latest("v1049")["recommendation_id"].endswith("-2")
        assert "A key is needed" in run(command.removesuffix("--key "))[2]
        status, _, messages = run(command + "wrong")
        assert status == 1 and "answered 401" in messages


def test_a_server_that_is_down_is_named(run, clicks):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        status, _, messages = run(f"upload clicks.csv --server {address} --key any")
    assert status == 1 and f"Cannot send to {address}" in messages
