"""How many agents keep up with one worker.

    python -m benchmarks.agents LOG [--events N]

On fresh local servers one worker answers the log's first N events. Then one agents process stores the
sessions that it closed. Each runs alone and flat out, and start-up is left out.
"""

import argparse
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from nextclick.events.log import read_log
from nextclick.kafka.clients import make_producer
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings, load_settings
from nextclick.stack.run import fresh_stack
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader


class Reading(NamedTuple):
    """Events done so far, and the seconds that they took: by the clock, of the process and of PostgreSQL."""

    events: float
    wall: float
    cpu: float
    postgres: float


def send(settings: Settings, log: Path, limit: int) -> int:
    producer, topic, sent = make_producer(settings), Topics(settings.prefix).clicks, 0
    with read_log([log]) as opened:
        for sent, event in enumerate(islice(chain.from_iterable(opened.events()), limit), 1):
            producer.produce(topic, msgspec.json.encode(event), event.visitor_id)
            if sent % 20_000 == 0:
                producer.flush()
    producer.flush()
    return sent


@contextmanager
def running(environment: dict[str, str], *command: str) -> Iterator[psutil.Popen]:
    process = psutil.Popen(
        [sys.executable, "-m", "nextclick", *command], env=environment, stderr=subprocess.PIPE
    )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        log = process.communicate()[1]
        if process.returncode:
            sys.exit(log.decode())


def metric(port: int, name: str) -> float:
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        return sum(map(float, re.findall(rf"^{name}\S* (\S+)$", answer.read().decode(), re.MULTILINE)))
    return 0.0


def measure(
    process: psutil.Popen, postgres: psutil.Process, events: Callable[[], float], done: Callable[[], bool]
) -> Reading:
    """From the first sign of progress until `done`."""

    def read_when(condition: Callable[[], object]) -> Reading:
        while not condition():
            if process.poll() is not None:
                raise RuntimeError("The process stopped early")
            time.sleep(0.1)
        database = sum(sum(each.cpu_times()[:4]) for each in [postgres, *postgres.children()])
        return Reading(events(), time.perf_counter(), sum(process.cpu_times()[:2]), database)

    first = read_when(events)
    taken = Reading(*(after - before for before, after in zip(first, read_when(done), strict=True)))
    if not taken.events:
        sys.exit("All was done in one batch. Give a longer log.")
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--events", type=int, default=300_000)
    options = parser.parse_args()
    with fresh_stack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        environment = {**os.environ, **stack.variables, "NEXTCLICK_WORKER_MONITOR_PORT": str(port)}
        postgres = psutil.Process(int((stack.folder / "postgres.pid").read_text()))
        sent = send(load_settings(environ=environment), options.log, options.events)

        def answered() -> float:
            return metric(port, "nextclick_events_total")

        with running(environment, "worker") as process:
            worker = measure(process, postgres, answered, lambda: answered() >= sent)
            closed = metric(port, "nextclick_sessions_closed_total")

        database = Database(stack.database)
        database.migrate()

        def stored() -> float:
            return SqlReader(database).summary(results=False, kinds=()).total().events

        def handled() -> float:
            return metric(port, "nextclick_agents_records_total")

        with running(environment, "agents", "--monitor-port", str(port)) as process:
            agents = measure(process, postgres, lambda: handled() and stored(), lambda: handled() >= closed)

    print(f"{sent:,} events, {closed:,.0f} closed sessions\n")
    print(f"{'Events a second':<16}{'by the clock':>14}{'of its CPU':>12}")
    for name, taken in (("one worker", worker), ("agents", agents)):
        print(f"{name:<16}{taken.events / taken.wall:>14,.0f}{taken.events / taken.cpu:>12,.0f}")
    scale = worker.events / agents.events
    print(f"\nAgents processes that keep up with one worker: {scale * agents.wall / worker.wall:.1f}")
    print(f"CPU for each second of the worker's: agents {scale * agents.cpu / worker.cpu:.1f} s, ", end="")
    print(f"PostgreSQL {scale * agents.postgres / worker.cpu:.1f} s")


if __name__ == "__main__":
    main()
