"""Real Kafka, Redis and PostgreSQL, with a worker and the agents, for as long as the demo runs."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nextclick.errors import NextclickError
from nextclick.kafka.topics import ensure_topics
from nextclick.settings import PREFIX, Settings, load_settings
from nextclick.stack.stack import temporary_stack

# Runs a command, and ends its process group when the demo's end of the pipe closes, even by `kill -9`.
_WATCHDOG = '"$@" </dev/null & child=$!; exec 3<&0; { cat <&3; kill -9 0; } & wait $child'


@contextmanager
def on_stack(folder: Path) -> Iterator[tuple[Settings, Callable[[], None]]]:
    """Gives the settings, and a check that raises if the worker or the agents have ended."""
    with temporary_stack() as servers, ExitStack() as running:
        servers.start()
        # In one partition events keep their order, so the history's visitors get the lists that they clicked.
        variables = {**servers.variables, "NEXTCLICK_WORKER_PARTITIONS": "1"}
        settings = load_settings(environ=variables)
        ensure_topics(settings)
        variables |= {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        children = {}
        for command in ("worker", "agents"):
            children[command] = running.enter_context(
                subprocess.Popen(
                    ["sh", "-c", _WATCHDOG, "sh", sys.executable, "-m", "nextclick", command],
                    stdin=subprocess.PIPE,
                    stdout=running.enter_context((folder / command).open("w")),
                    stderr=subprocess.STDOUT,
                    env=variables,
                    cwd=folder,
                    start_new_session=True,
                )
            )

        def check() -> None:
            for command, child in children.items():
                if child.poll() is not None:
                    last_line = (folder / command).read_text().strip().rpartition("\n")[2]
                    raise NextclickError(f"The demo's {command} ended: {last_line}")

        yield settings, check
