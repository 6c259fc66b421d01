"""How each server is configured, started and asked whether it is ready."""

import signal
import socket
import uuid
from abc import ABC, abstractmethod
from base64 import urlsafe_b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

HOST = "127.0.0.1"
Command = list[str | Path]


@dataclass
class Server(ABC):
    """A server's commands run in its own folder, which holds its `files`."""

    programs: Path
    ports: dict[str, int]
    password: str

    stop_signal: ClassVar[signal.Signals] = signal.SIGTERM
    # Saves nothing, for a server whose data is about to be deleted.
    discard_signal: ClassVar[signal.Signals] = signal.SIGKILL

    @property
    @abstractmethod
    def address(self) -> str: ...

    @abstractmethod
    def files(self) -> dict[str, str]: ...

    def set_up_command(self) -> Command | None:
        return None

    @abstractmethod
    def command(self) -> Command: ...

    @abstractmethod
    def ready(self) -> bool: ...


class Kafka(Server):
    """One KRaft node, tuned to start quickly and stay small."""

    @property
    def address(self) -> str:
        return f"{HOST}:{self.ports['kafka']}"

    def files(self) -> dict[str, str]:
        controller = f"{HOST}:{self.ports['controller']}"
        options = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": controller,
            "log.dirs": "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "num.network.threads": 2,
            "num.io.threads": 4,
        }
        logging = {
            "appender.out.type": "Console",
            "appender.out.name": "out",
            "appender.out.layout.type": "PatternLayout",
            "appender.out.layout.pattern": "%d %p %m%n",
            "rootLogger": "WARN, out",
        }
        return {"kafka.properties": _lines(options, "="), "log4j2.properties": _lines(logging, "=")}

    def set_up_command(self) -> Command:
        cluster = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = ["--standalone", f"--cluster-id={cluster}", "--config=kafka.properties"]
        return self._java("kafka.tools.StorageTool", "format", *options)

    def command(self) -> Command:
        return self._java("kafka.Kafka", "kafka.properties")

    def ready(self) -> bool:
        # The broker accepts connections early, but answers none until it has loaded its metadata.
        api_versions_request = bytes.fromhex("0000000a 0012 0000 00000001 0000")
        try:
            with socket.create_connection((HOST, self.ports["kafka"]), timeout=1) as connection:
                connection.sendall(api_versions_request)
                return bool(connection.recv(4))
        except OSError:
            return False

    def _java(self, *arguments: str) -> Command:
        return [
            self.programs / "bin/java",
            *("-Xms128m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
            *("-Djava.io.tmpdir=.", "-Dlog4j2.configurationFile=log4j2.properties"),
            *("-cp", self.programs / "kafka/*"),
            *arguments,
        ]


class Redis(Server):
    @property
    def address(self) -> str:
        return f"redis://:{self.password}@{HOST}:{self.ports['redis']}/0"

    def files(self) -> dict[str, str]:
        options = {"bind": HOST, "port": self.ports["redis"], "requirepass": self.password, "save": '""'}
        return {"redis.conf": _lines(options, " ")}

    def command(self) -> Command:
        return [self.programs / "bin/redis-server", "./redis.conf"]

    def ready(self) -> bool:
        import redis

        try:
            with redis.Redis.from_url(self.address, socket_timeout=1, retry=None) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False


class Postgres(Server):
    stop_signal = signal.SIGINT  # on SIGTERM it would wait for its clients to leave
    discard_signal = signal.SIGQUIT  # lets it free its shared memory

    @property
    def address(self) -> str:
        return f"postgresql://nextclick:{self.password}@{HOST}:{self.ports['postgres']}/postgres"

    def files(self) -> dict[str, str]:
        return {"password": self.password}

    def set_up_command(self) -> Command:
        return [
            self.programs / "bin/initdb",
            *("--pgdata=data", "--encoding=UTF8", "--no-locale", "--no-sync"),
            *("--username=nextclick", "--pwfile=password", "--auth=scram-sha-256"),
        ]

    def command(self) -> Command:
        listen = ["-h", HOST, "-p", str(self.ports["postgres"]), "--unix-socket-directories="]
        return [self.programs / "bin/postgres", "-D", "data", *listen]

    def ready(self) -> bool:
        import psycopg

        try:
            psycopg.connect(self.address, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True


SERVERS: dict[str, type[Server]] = {"kafka": Kafka, "redis": Redis, "postgres": Postgres}


def _lines(options: dict[str, object] | dict[str, str], separator: str) -> str:
    return "".join(f"{name}{separator}{value}\n" for name, value in options.items())
