"""What a worker and the agents say when they cannot start."""

import errno
import json
import os
import socket
import subprocess
import sys

import pytest

from nextclick.cli import app
from tests.hosts.harness import Process


@pytest.mark.parametrize("command", ["worker", "agents"])
def test_they_wait_for_a_kafka_that_is_down_and_can_be_stopped_meanwhile(command, environment, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        process = Process(
            {**os.environ, **environment, "NEXTCLICK_KAFKA": address}, tmp_path / "log", [command]
        )
        try:
            assert f"{address}: Connection refused" in process.await_log("Waiting for Kafka")["cause"]
            process.stop()
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("option", "value"), [("session.timeout.ms", 1000), ("transaction.timeout.ms", 10**7)]
)
def test_what_the_broker_refuses_is_named_at_once(make_site, option, value):
    site = make_site(librdkafka=json.dumps({option: value}))
    assert f"Set {option} under [librdkafka]" in site.start("worker").await_exit()
    assert f"Set {option} under [librdkafka]" in site.run("status", status=1)


def test_agents_name_a_refusal_too(make_site):
    site = make_site(librdkafka=json.dumps({"session.timeout.ms": 4000}))
    assert "Set session.timeout.ms" in site.start("agents").await_exit()


def test_a_full_disk_gets_one_line(monkeypatch):
    def fill(**_):
        with open("/dev/full", "w") as file:
            file.write("snapshot")

    monkeypatch.setattr(app, "build", lambda: fill)
    with pytest.raises(SystemExit, match=os.strerror(errno.ENOSPC)):
        app.main()


def test_a_worker_that_can_write_no_file_ends_with_one_line(make_site, tmp_path):
    site = make_site()
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", sys.executable, "-m", "nextclick", "worker"]
    environment = site.environment | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(limited, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "File too large" in done.stderr.splitlines()[-1]
