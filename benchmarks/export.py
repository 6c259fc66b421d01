"""`nextclick export lists` for many users, beside `nextclick replay` making as many lists.

python -m benchmarks.export [--users N] [--items N] [--runs N] [--kafka] [--unsaved]
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import polars as pl

from benchmarks.rig import Process, wait_for
from nextclick.stack.stack import temporary_stack

NEXTCLICK = [sys.executable, "-m", "nextclick"]
CLICKS_A_USER = 4


def fill(url, users, items):
    """Each user views a few neighbouring items. Returns once the last of them is answered."""
    chance, headers = random.Random(1), {"Authorization": "Bearer " + "t" * 32}
    with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
        rows = [{"item_id": f"i{n}", "title": f"Item {n}", "price": n % 90 + 9} for n in range(items)]
        client.put("/v1/catalog", json=rows).raise_for_status()
        for start in range(0, users, 1000 // CLICKS_A_USER):
            events = []
            for user in range(start, min(users, start + 1000 // CLICKS_A_USER)):
                first, who = (
                    int(items * chance.random() ** 2),
                    {"visitor_id": f"v{user}", "user_id": f"u{user}"},
                )
                near = chance.sample(range(first, first + 20), CLICKS_A_USER)
                events += [{**who, "item_id": f"i{item % items}"} for item in near]
            client.post("/v1/events", json=events).raise_for_status()
        for user in range(users - 50, users):  # some are in each partition
            asked = {"visitor_id": f"v{user}", "type": "request"}
            wait_for(
                lambda asked=asked: (
                    "fallback" not in client.post("/v1/events?recommend=true", json=asked).json()
                )
            )
    return rows


@contextmanager
def started(command, folder, environment):
    log = folder / f"{command[0]}.log"
    running = Process([*NEXTCLICK, *command], environment, log)
    try:
        wait_for(lambda: running.check() or command[0] == "worker" or "serves" in log.read_text())
        yield running.process
    finally:
        if running.process.poll() is None:
            running.process.kill()
            running.process.wait()


def timed(command, folder, environment):
    began, before = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(
        [*NEXTCLICK, *command.split()], cwd=folder, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - began, sum(os.times()[2:4]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--kafka", action="store_true", help="through a worker, on fresh servers")
    parser.add_argument("--unsaved", action="store_true", help="no snapshot is taken after the history")
    parser.add_argument("--port", type=int, default=8765)
    arguments = parser.parse_args()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NEXTCLICK_")}
    environment["NEXTCLICK_ADMIN_TOKEN"] = "t" * 32
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        commands = [["serve", "--port", str(arguments.port)]]
        if arguments.kafka:
            (servers := stack.enter_context(temporary_stack())).start()
            environment |= {**servers.variables, "NEXTCLICK_WORKER_MONITOR_PORT": "0"}
            commands.insert(0, ["worker"])
        processes = [stack.enter_context(started(command, folder, environment)) for command in commands]
        rows = fill(f"http://127.0.0.1:{arguments.port}", arguments.users, arguments.items)
        if not arguments.unsaved:  # a clean stop takes one
            processes[0].terminate()
            processes[0].wait()
            stack.enter_context(started(commands[0], folder, environment))
        pl.DataFrame(rows).write_parquet(folder / "catalog.parquet")
        users = pl.DataFrame({"user_id": [f"u{n}" for n in range(arguments.users)]})
        users.write_csv(folder / "users.csv")
        clicks = users.with_columns(item_id=pl.format("i{}", pl.int_range(pl.len()) % arguments.items))
        clicks.with_columns(timestamp=1_700_000_000).write_csv(folder / "clicks.csv")
        contenders = {
            "replay": "replay clicks.csv --catalog catalog.parquet --top 8 --out replay.parquet",
            "export to Parquet": "export lists users.csv --scenario home --out lists.parquet",
            "export to CSV": "export lists users.csv --scenario home --out lists.csv",
        }
        runs = [
            {name: timed(command, folder, environment) for name, command in contenders.items()}
            for _ in range(arguments.runs)
        ]
        assert len(pl.read_parquet(folder / "lists.parquet")) == 8 * arguments.users
    for name in contenders:
        wall, cpu = (statistics.median(run[name][place] for run in runs) for place in (0, 1))
        ratio = statistics.median(run[name][0] / run["replay"][0] for run in runs)
        print(f"{name:<18} {wall:5.1f} s, {cpu:5.1f} s of CPU, {ratio:.2f} of replay's time")


if __name__ == "__main__":
    main()
