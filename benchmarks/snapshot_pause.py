"""How long a large snapshot holds up the stream, beside the time to write it and to restore it.

python -m benchmarks.snapshot_pause [--items N] [--sessions N]
"""

import argparse
import gc
import time
from datetime import UTC, datetime
from tempfile import TemporaryDirectory

import psutil

from nextclick import Engine, Event
from nextclick.hosts.replica.snapshots import LIVE, Progress, Snapshots
from nextclick.settings import Settings

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--sessions", type=int, default=200_000)
    arguments = parser.parse_args()
    gc.disable()
    engine = Engine()
    for start in range(0, arguments.items, 10_000):
        numbers = range(start, min(start + 10_000, arguments.items))
        engine.process([Event(f"v{n % arguments.sessions}", "view", NOON, f"item{n}") for n in numbers])
    stats, memory = engine.stats(), psutil.Process().memory_info().rss
    print(f"{stats.items:,} items and {stats.open_sessions:,} open sessions in {memory / 1e9:.2f} GB")
    with TemporaryDirectory() as folder:
        snapshots = Snapshots(Settings(snapshots=folder))
        began = time.perf_counter()
        snapshots.write_in_child(engine, Progress("benchmark"))
        pause = time.perf_counter() - began
        assert snapshots.wait(block=True)
        written = time.perf_counter() - began
        [saved] = snapshots.saved(LIVE)
        began = time.perf_counter()
        restored, _ = snapshots.load([saved])
        seconds = time.perf_counter() - began
        assert restored.stats() == stats
        print(f"pause {pause * 1000:.0f} ms, {pause / written:.3f} of the {written:.1f} s that writing took")
        print(f"{saved.path.stat().st_size / 1e9:.2f} GB restored in {seconds:.1f} s")


if __name__ == "__main__":
    main()
