"""`nextclick replay` as a whole process, beside the engine alone on the same events.

    python -m benchmarks.replay LOG.parquet

The first row replays the whole log; the other rows use its first 200,000 events.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

from nextclick.engine.engine import Engine
from nextclick.events.log import read_log
from nextclick.events.parse import Parser
from nextclick.hosts.garbage import rare_collections

PART = 200_000


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def cost(*arguments: object) -> Cost:
    """What one `nextclick` command takes."""
    started = time.perf_counter()
    # A small process in between, or the child would inherit this one's peak memory.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used[0] + used[1], used.ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", "nextclick", *map(str, arguments)]
    cpu, peak = map(float, subprocess.check_output(command).split())
    return Cost(cpu, time.perf_counter() - started, peak / (2**20 if sys.platform == "darwin" else 2**10))


def engine_alone(log: Path) -> float:
    engine, seconds = Engine(), 0.0
    with rare_collections(), read_log([log]) as events:
        Engine().process(next(events.events()))  # loads the compiled code
        for batch in events.events():
            started = time.process_time()
            engine.process(batch)
            seconds += time.process_time() - started
        return events.total / seconds


def parser_microseconds(frame: pl.DataFrame) -> float:
    messages, parser = frame.write_ndjson().encode().splitlines(), Parser()
    started = time.process_time()
    for start in range(0, len(messages), 1000):
        parser.parse_messages(messages[start : start + 1000], str)
    return (time.process_time() - started) / len(messages) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    log = parser.parse_args().log.resolve()
    frame = pl.read_parquet(log)
    part = frame.head(PART)
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        part.write_parquet("part.parquet")
        frame.head(10).write_parquet("tiny.parquet")
        peer = engine_alone(Path("part.parquet"))
        print(f"{'':44}{'events/CPU-s':>13}{'of engine':>10}{'wall s':>8}{'peak MB':>8}")
        print(f"{'the engine alone':44}{peer:13,.0f}{1:10.2f}")
        runs = [(log, len(frame), "--out l.parquet")] + [
            (Path("part.parquet"), len(part), options)
            for options in ("--out l.parquet", "--out l.jsonl", "--top 40 --out l.parquet")
        ]
        for path, count, options in runs:
            cpu, wall, megabytes = cost("replay", path, *options.split())
            rate = count / cpu
            print(
                f"{path.name + ' ' + options:44}{rate:13,.0f}{rate / peer:10.2f}{wall:8.1f}{megabytes:8.0f}"
            )
        print(f"Ten events: {cost('replay', 'tiny.parquet', '--out', 'l.parquet').wall:.2f} s")
        print(f"Parsing one message: {parser_microseconds(part):.2f} µs")
        os.chdir(log.parent)


if __name__ == "__main__":
    main()
