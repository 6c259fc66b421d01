"""Kafka clusters of a test's own."""

import subprocess
from contextlib import contextmanager

from nextclick.stack.programs import install
from nextclick.stack.servers import HOST, Kafka
from tests.hosts.harness import eventually
from tests.ports import free_port


class Broker:
    def __init__(self, folder, server):
        self.folder, self.server, self.process = folder, server, None

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.server.command(), cwd=self.folder, stdout=log, stderr=log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@contextmanager
def brokers(folder, count, options=None, protocol="PLAINTEXT"):
    """Each is a controller too. A topic has one replica, unless its maker asks for more."""
    servers = [Kafka(install(), {"kafka": free_port(), "controller": free_port()}, "") for _ in range(count)]
    voters = ",".join(f"{n}@{HOST}:{each.ports['controller']}" for n, each in enumerate(servers))
    nodes = [Broker(folder / f"broker-{n}", server) for n, server in enumerate(servers)]
    try:
        for number, node in enumerate(nodes):
            node.folder.mkdir()
            files = node.server.files()
            added = {
                "node.id": number,
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": count,
                "transaction.state.log.replication.factor": count,
                "transaction.state.log.min.isr": min(count, 2),
                **(options or {}),
            }
            lines = [line for line in files["kafka.properties"].splitlines() if "quorum" not in line]
            lines += [f"{name}={value}" for name, value in added.items()]
            files["kafka.properties"] = "\n".join(lines).replace("PLAINTEXT://", f"{protocol}://")
            for name, text in files.items():
                (node.folder / name).write_text(text)
            command = [each for each in node.server.set_up_command() if not str(each).startswith("--")]
            command += ["--cluster-id=bmV4dGNsaWNrLXRlc3RzIQ", "--config=kafka.properties"]
            subprocess.run(command, cwd=node.folder, check=True, stdout=subprocess.DEVNULL)
            node.start()
        for node in nodes:
            eventually(node.server.ready, f"the broker in {node.folder}")
        yield nodes
    finally:
        for node in nodes:
            node.kill()


def addresses(nodes):
    return ",".join(node.server.address for node in nodes)
