import json
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest
import redis
from confluent_kafka.admin import AdminClient

from nextclick.errors import NextclickError
from nextclick.kafka.topics import Topics
from nextclick.stack.stack import Stack
from tests.agents.site import wait_until

STACK = [sys.executable, "-m", "nextclick", "stack"]
REPORT = """
import json, os, signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(json.dumps(dict(os.environ)), flush=True)
sys.stdin.read()
"""


def server_processes(folder):
    return [psutil.Process(int(file.read_text())) for file in folder.glob("*.pid")]


def gone(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


@pytest.fixture
def running():
    """A `stack run` whose command has started, with the command's variables."""
    with subprocess.Popen([*STACK, "run", "--", sys.executable, "-c", REPORT], stdin=-1, stdout=-1) as run:
        yield run, json.loads(run.stdout.readline())


def test_run_gives_fresh_servers_passes_on_sigterm_and_exits_with_the_commands_status(running, servers):
    run, variables = running
    snapshots = Path(variables["NEXTCLICK_SNAPSHOTS"])
    assert list(snapshots.iterdir()) == []
    assert variables["NEXTCLICK_KAFKA"] != servers.kafka
    admin = AdminClient({"bootstrap.servers": variables["NEXTCLICK_KAFKA"], "log_level": 0})
    assert set(admin.list_topics(timeout=30).topics) >= set(Topics("nextclick").all)
    assert redis.from_url(variables["NEXTCLICK_REDIS"]).dbsize() == 0
    psycopg.connect(variables["NEXTCLICK_DATABASE"]).close()

    processes = server_processes(snapshots.parent)
    run.terminate()
    assert run.wait(60) == 7
    assert len(processes) == 3
    assert gone(processes)
    assert not snapshots.parent.exists()


def test_the_servers_do_not_outlive_a_killed_run(running):
    run, variables = running
    folder = Path(variables["NEXTCLICK_SNAPSHOTS"]).parent
    processes = server_processes(folder)
    run.kill()
    wait_until(lambda: gone(processes) and not folder.exists())


@pytest.mark.soak
def test_up_can_be_interrupted_and_repeated_and_down_removes_it():
    name = f"test-{secrets.token_hex(4)}"
    up, down = ([*STACK, verb, "--name", name] for verb in ("up", "down"))
    try:
        interrupted = subprocess.Popen(up)
        folder = wait_until(lambda: Stack.find(name)).folder
        wait_until(lambda: (folder / "redis.pid").exists())
        interrupted.send_signal(signal.SIGTERM)
        assert interrupted.wait(60) == 128 + signal.SIGTERM
        assert not folder.exists()

        printed = subprocess.check_output(up, text=True)
        stack = Stack.find(name)
        shell = subprocess.check_output(["sh", "-c", f'{printed}\nprintenv "NEXTCLICK_REDIS"'], text=True)
        assert shell.strip() == stack.redis
        stack.stop("redis")
        assert subprocess.check_output(up, text=True) == printed
        assert redis.from_url(stack.redis).ping()
        processes = server_processes(folder)
    finally:
        subprocess.run(down, check=True)
    assert gone(processes)
    assert not folder.exists()


def test_the_servers_are_closed_to_other_machines_and_ask_for_passwords(servers):
    for process in server_processes(servers.folder):
        assert process.uids().real != 0
        listening = [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"]
        assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    password = servers.redis.split(":")[2].partition("@")[0]
    with pytest.raises(redis.AuthenticationError):
        redis.from_url(servers.redis.replace(password, "")).ping()
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(servers.database.replace(password, "wrong"))


def test_a_server_that_cannot_start_says_where_to_look(servers):
    servers.stop("redis")
    port = int(servers.redis.rpartition(":")[2].partition("/")[0])
    with socket.create_server(("127.0.0.1", port)), pytest.raises(NextclickError, match="redis") as failure:
        servers.start("redis")
    log = Path(str(failure.value).rpartition(", ")[2].rstrip("."))
    assert "Address already in use" in log.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["run", "--", "no-such-program"], "no such program"), (["down", "--name", ".."], "name")],
)
def test_mistakes_get_one_line(arguments, cause):
    result = subprocess.run([*STACK, *arguments], capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert cause in line
