"""One set of servers. All that is known of it lies in its folder, so any process can stop it."""

import os
import random
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil
from filelock import FileLock

from nextclick.errors import NextclickError
from nextclick.stack import account, programs
from nextclick.stack.servers import HOST, SERVERS, Command, Server

START_SECONDS = 180
STOP_SECONDS = 30
# Below the range of outgoing connections, one of which could take a stopped server's port.
PORTS = range(20_000, 32_000)


class StackPlan(msgspec.Struct):
    programs: str
    ports: dict[str, int]
    password: str

    def servers(self) -> dict[str, Server]:
        return {name: kind(Path(self.programs), self.ports, self.password) for name, kind in SERVERS.items()}


class Stack:
    """Servers are named `kafka`, `redis` and `postgres`. A method given no name acts on all three."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._servers = msgspec.json.decode((folder / "plan.json").read_bytes(), type=StackPlan).servers()
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self.kafka = self._servers["kafka"].address
        self.redis = self._servers["redis"].address
        self.database = self._servers["postgres"].address

    @classmethod
    def find(cls, name: str) -> "Stack | None":
        folder = _folder(name)
        return cls(folder) if (folder / "plan.json").exists() else None

    @classmethod
    def create(cls, name: str) -> "Stack":
        """Chooses ports and a password, and starts nothing."""
        folder, installed = _folder(name), programs.install()
        with FileLock(account.home() / "ports.lock"):
            if (folder / "plan.json").exists():
                return cls(folder)
            shutil.rmtree(folder, ignore_errors=True)  # of an attempt that was cut short
            (folder / "snapshots").mkdir(mode=0o700, parents=True)
            for parent in (folder.parent, folder):
                parent.chmod(0o711)
            ports = dict(zip([*SERVERS, "controller"], _free_ports(folder.parent), strict=False))
            plan = StackPlan(str(installed), ports, secrets.token_hex(16))
            for server_name, server in plan.servers().items():
                (folder / server_name).mkdir(mode=0o700)
                for file, text in server.files().items():
                    (folder / server_name / file).write_text(text)
                account.make_private(folder / server_name)
            draft = folder / "plan.draft"
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode(plan))
            draft.rename(folder / "plan.json")
        return cls(folder)

    @property
    def variables(self) -> dict[str, str]:
        return {
            "NEXTCLICK_KAFKA": self.kafka,
            "NEXTCLICK_REDIS": self.redis,
            "NEXTCLICK_DATABASE": self.database,
            "NEXTCLICK_SNAPSHOTS": str(self.folder / "snapshots"),
        }

    def start(self, *names: str) -> None:
        """Starts those that are not running, and waits until they answer."""
        with FileLock(self.folder / "start.lock"):
            self._start([name for name in names or SERVERS if not self._process(name)])

    def _start(self, stopped: list[str]) -> None:
        set_ups = {
            name: self._spawn(name, command)
            for name in stopped
            if (command := self._servers[name].set_up_command()) and not self._file(name, "set-up").exists()
        }
        for name in stopped:
            if name in set_ups:
                if set_ups[name].wait():
                    raise self._failure(name, "could not be set up")
                self._file(name, "set-up").touch()
            self._spawn(name, self._servers[name].command())
        deadline = time.monotonic() + START_SECONDS
        for name in stopped:
            while not self._servers[name].ready():
                if not self._process(name):
                    raise self._failure(name, "stopped as it started")
                if time.monotonic() > deadline:
                    raise self._failure(name, f"did not answer within {START_SECONDS} s")
                time.sleep(0.05)

    def stop(self, *names: str) -> None:
        """Shuts them down in good order. Kafka and PostgreSQL keep their data."""
        for name in names or SERVERS:
            self._signal(name, self._servers[name].stop_signal)
        self._await_exit(*(names or SERVERS))

    def restart(self, *names: str) -> None:
        self.stop(*names)
        self.start(*names)

    def remove(self) -> None:
        """Stops the servers and deletes their data."""
        for name, server in self._servers.items():
            self._signal(name, server.discard_signal)
        self._await_exit(*SERVERS)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _file(self, name: str, kind: str) -> Path:
        return self.folder / f"{name}.{kind}"

    def _spawn(self, name: str, command: Command) -> subprocess.Popen[bytes]:
        self._file(name, "log").touch(0o600)
        with self._file(name, "log").open("ab") as log:
            options = account.process_options(self.folder / name)
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        self._file(name, "pid").write_text(str(child.pid))
        self._children[name] = child
        return child

    def _process(self, name: str) -> psutil.Process | None:
        if name in self._children:
            self._children[name].poll()
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(self._file(name, "pid").read_text()))
            # After a reboot the number may be another program's.
            if Path(process.cwd()).is_relative_to(self.folder.resolve()):
                return process
        return None

    def _signal(self, name: str, number: int) -> None:
        if process := self._process(name):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _await_exit(self, *names: str) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for name in names:
            while process := self._process(name):
                if time.monotonic() > deadline:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                time.sleep(0.02)
            if child := self._children.pop(name, None):
                child.wait()

    def _failure(self, name: str, what: str) -> NextclickError:
        kept = account.home() / f"{name}-failure.log"
        shutil.copy(self._file(name, "log"), kept)
        return NextclickError(f"The local {name} server {what}. See its log, {kept}.")


@contextmanager
def temporary_stack() -> Iterator[Stack]:
    """A stack, not yet started, that is removed afterwards, even if this process is killed."""
    name = f"run-{secrets.token_hex(4)}"
    stack = Stack.create(name)
    remove = [sys.executable, "-m", "nextclick", "stack", "down", "--name", name]
    # The shell reads an end of file, instead of a line, only if we die first.
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line || exec "$@"', "sh", *remove],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield stack
        finally:
            stack.remove()
            guard.communicate(b"\n")


def _folder(name: str) -> Path:
    if not re.fullmatch(r"\w[\w-]{0,63}", name, re.ASCII):
        raise NextclickError(f"{name!r} cannot name a stack. Use up to 64 letters, digits, - and _.")
    return account.home() / "stacks" / name


def _free_ports(stacks: Path) -> Iterator[int]:
    reserved: set[int] = set()
    for plan in stacks.glob("*/plan.json"):
        with suppress(FileNotFoundError):
            reserved.update(msgspec.json.decode(plan.read_bytes(), type=StackPlan).ports.values())
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        if port not in reserved:
            with suppress(OSError):
                socket.create_server((HOST, port)).close()
                yield port
