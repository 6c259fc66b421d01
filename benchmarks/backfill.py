"""`nextclick replay`, and `backfill` from a file and from the clicks topic, beside an earlier release.

    python -m benchmarks.backfill LOG.parquet [--events N] [--runs N] [--release PYTHON]

They are whole processes, start-up included, and take turns.
"""

import argparse
import resource
import subprocess
import sys
import time
from collections import defaultdict

import polars as pl

from benchmarks.rig import first_events, fresh_rig, spread


def seconds(rig, python, arguments):
    """By the clock, and of CPU."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [python, "-m", "nextclick", *map(str, arguments)]
    done = subprocess.run(command, env=rig.environment, cwd=rig.folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--events", type=int, default=300_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--release")
    arguments = parser.parse_args()
    events = first_events(arguments.log, arguments.events)
    pythons, rates = [sys.executable, *filter(None, [arguments.release])], defaultdict(list)
    with fresh_rig() as servers:
        pl.read_parquet(arguments.log).head(len(events)).write_parquet(path := servers.folder / "log.parquet")
        jobs = {
            "replay": ("replay", path, "--out", "lists.parquet"),
            "backfill from a file": ("backfill", path, "--no-switch"),
            "backfill from the topic": ("backfill", "--no-switch"),
        }
        for number, (title, job) in enumerate([*jobs.items()] * arguments.runs):
            rates[title].append([])
            for turn, python in enumerate(pythons):
                rig = servers.under(f"run{number}-{turn}")
                rig.send([] if path in job else events)
                rates[title][-1].append([len(events) / spent for spent in seconds(rig, python, job)])
    for kind, unit in enumerate(["second", "CPU-second"]):
        print(f"Events per {unit}, and as a multiple of the release's")
        for title, runs in rates.items():
            ratios = (
                spread([run[0][kind] / run[-1][kind] for run in runs], ".2f") if arguments.release else ""
            )
            print(f"{title:26}{spread([run[0][kind] for run in runs], ',.0f'):>28}{ratios:>22}")


if __name__ == "__main__":
    main()
