"""Replay of the same simulated traffic in each format, beside our own JSON Lines; and ten times the log.

    python -m benchmarks.formats [--events N]

Rates leave out start-up, which would flatter the slower formats.
"""

import argparse
import itertools
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.replay import cost
from nextclick.engine.engine import Engine
from nextclick.events.contract import Event
from nextclick.events.log import read_log
from nextclick.events.settings import InputSettings
from nextclick.hosts.garbage import rare_collections
from nextclick.hosts.replay.host import Destinations, replay
from nextclick.simulator import TravelSite
from tests.events import written

SHARED_TYPES = {"enter", "search", "view", "add_to_cart", "checkout", "purchase"}


def traffic(count: int) -> list[Event]:
    """Only what every format can say."""
    events = (
        Event(
            event.visitor_id,
            event.type,
            event.timestamp,
            event.item_id,
            event.event_id,
            (event.query or "hotel") if event.type == "search" else None,
            referrer=event.referrer,
        )
        for event in TravelSite().events(count // 8)
        if event.type in SHARED_TYPES and (event.item_id or event.type in ("enter", "search"))
    )
    return list(itertools.islice(events, count))


def replay_seconds(path: Path, settings: InputSettings, expected: int) -> float:
    engine, started = Engine(), time.process_time()
    with rare_collections(), read_log([path], settings) as log:
        replay(log, engine, Destinations(path.with_name("lists.parquet")))
    if log.total < 0.99 * expected:
        raise SystemExit(log.summary())
    return time.process_time() - started


def compare_formats(events: list[Event], folder: Path) -> None:
    urls = msgspec.toml.decode(written.URLS)["input"]["urls"]
    for_access_log = InputSettings(urls=urls, visitor_key_file=str(folder / "key"))
    replay_seconds(written.write("parquet", events[:100], folder / "log"), InputSettings(), 100)  # warms up
    print(f"{'':18}{'events/CPU-s':>13}{'of JSON Lines':>15}")
    seconds = {}
    for form in written.FORMATS:
        path = written.write(form, events, folder / "log")
        settings = for_access_log if form == "access-log" else InputSettings()
        seconds[form] = min(replay_seconds(path, settings, len(events)) for _ in range(2))
        print(f"{form:18}{len(events) / seconds[form]:13,.0f}{seconds['contract'] / seconds[form]:15.2f}")


def compare_sizes(events: list[Event], folder: Path) -> None:
    costs = []
    for count in (len(events) // 10, len(events)):
        path = written.write("contract", random.Random(0).sample(events[:count], count), folder / "log")
        costs.append(cost("replay", path, "--out", folder / "lists.parquet"))
        print(f"{count:>9,} shuffled events: {costs[-1].wall:.1f} s, {costs[-1].megabytes:.0f} MB")
    small, large = costs
    time_ratio, memory_ratio = large.wall / small.wall, large.megabytes / small.megabytes
    print(f"Ten times the log: {time_ratio:.1f} times the time, {memory_ratio:.1f} times the memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=30_000)
    count = parser.parse_args().events
    events = traffic(10 * count)
    with TemporaryDirectory() as folder:
        compare_formats(events[:count], Path(folder))
        compare_sizes(events, Path(folder))


if __name__ == "__main__":
    main()
