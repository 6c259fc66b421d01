"""Memory by the number of items, and what a million items and 200,000 open sessions slow down.

    python -m benchmarks.scale [--items N] [--sessions N] [--no-catalog]

Every item is clicked, so each has its rows of neighbours. Memory is the resident size of this process.
The rate is that of `Engine.process`, beside an engine of 10,000 items and 2,000 open sessions.
"""

import argparse
import gc
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from nextclick import Engine, Event
from nextclick.engine.model.model import IDLE_LIMIT
from nextclick.events.contract import CatalogRow, visitor_hash
from nextclick.events.rules import Block, Filter, RuleChange
from nextclick.hosts.replica.snapshots import LIVE, Progress, Snapshots
from nextclick.settings import Settings

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
BATCH = 2000
VISIT = 5  # clicks
SMALL_ITEMS, SMALL_SESSIONS = 10_000, 2000
COLOURS = ("black", "white", "red", "navy", "olive", "sand", "grey")
KINDS = ("jacket", "tent", "boots", "stove", "backpack", "lamp", "fleece", "mat", "gloves")


def item_id(number):
    return f"sku-{number:08}"


def row(number):
    """About 280 bytes as JSON."""
    brand, colour, kind = f"Brand{number % 997}", COLOURS[number % 7], KINDS[number % 9]
    return CatalogRow(
        item_id(number),
        f"{brand} trail {kind} X{number % 4999}, {colour}",
        f"https://shop.example/products/{kind}-{number}",
        f"https://images.shop.example/{number}/large.jpg",
        number % 400 + 9.99,
        attributes={"brand": brand, "category": f"{kind} {number % 50}", "colour": colour, "size": "M"},
    )


def resident():
    return psutil.Process().memory_info().rss


@contextmanager
def timed(what):
    began, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{what:46}{time.process_time() - cpu:8.3f} CPU-s{time.perf_counter() - began:9.3f} s", flush=True)


def fill(engine, numbers, listed):
    """Returns the CPU time of loading the rows. One visitor's short sessions leave nothing but items."""
    began = time.process_time()
    if listed:
        engine.update_catalog(map(row, numbers))
    seconds = time.process_time() - began
    for start in range(0, len(numbers), BATCH):
        engine.learn(
            [Event(f"v{n // VISIT % 400}", "view", NOON, item_id(n)) for n in numbers[start : start + BATCH]]
        )
        engine.close_sessions()
    return seconds


def clicks(random, items, sessions):
    """Without end. Each visitor keeps near one item, and a few items draw most visitors."""
    homes, first = (items ** random.random(sessions)).astype(int) * 7919, 0
    while True:
        visitors = random.permutation(np.arange(first, first + BATCH) % sessions)
        first += BATCH
        chosen = (homes[visitors] + random.integers(0, 50, BATCH)) % items
        yield [
            Event(f"visitor-{who:024}", "view", NOON, item_id(what))
            for who, what in zip(visitors.tolist(), chosen.tolist(), strict=True)
        ]


def busy(engine, items, sessions):
    """Opens the sessions, with three answered clicks each."""
    batches = clicks(np.random.default_rng(0), items, sessions)
    for _ in range(3 * sessions // BATCH):
        engine.process(next(batches))
    return batches


def compare_rates(large, large_batches, listed):
    small = Engine()
    fill(small, range(SMALL_ITEMS), listed)
    busy(small, SMALL_ITEMS, SMALL_SESSIONS * 10)
    seconds, rounds = [0.0, 0.0], 20
    small.close_sessions()
    small_batches = clicks(np.random.default_rng(1), SMALL_ITEMS, SMALL_SESSIONS)
    for turn in range(rounds):
        if turn % 4 == 0:  # keeps the sessions about as long as the large engine's
            small.close_sessions()
            for _ in range(2):
                small.process(next(small_batches))
        for index, (engine, batches) in enumerate([(small, small_batches), (large, large_batches)]):
            batch, began = next(batches), time.process_time()
            engine.process(batch)
            seconds[index] += time.process_time() - began
    of_small, of_large = (rounds * BATCH / each for each in seconds)
    print(
        f"Events a CPU-second: {of_large:,.0f}, {of_large / of_small:.2f} of a small engine's {of_small:,.0f}"
    )


def snapshot_and_restore(engine):
    with TemporaryDirectory() as folder:
        snapshots = Snapshots(Settings(snapshots=folder))
        with timed("A snapshot's pause"):
            snapshots.write_in_child(engine, Progress("benchmark"))
        assert snapshots.wait(block=True)
        [saved] = snapshots.saved(LIVE)
        with timed(f"Restoring its {saved.path.stat().st_size / 1e9:.2f} GB"):
            restored, _ = snapshots.load([saved])
        assert restored.stats() == engine.stats()


def upkeep(engine, listed):
    def click(days):
        engine.process([Event("one", "view", NOON + timedelta(days), item_id(0))])

    with timed("An erasure"):
        engine.erase(visitor_hash("nobody"), NOON)
    if listed:
        with timed("The first use of a filter rule"):
            engine.update_rules([RuleChange("red", Block(filters=(Filter("colour", any_of=("red",)),)))])
            click(0)
        with timed("Changing one row, and the next click"):
            engine.update_catalog([CatalogRow(item_id(1), "Renamed")])
            click(0)
        engine.remove_from_catalog(map(item_id, range(2, len(engine.catalog) // 100)))
    engine.close_sessions()
    with timed("A weekly sweep that drops nothing"):
        click(8)
    idle_days, before = IDLE_LIMIT / 86_400 + 1, engine.stats().items
    click(idle_days)
    with timed("A weekly sweep that drops items"):
        click(idle_days + 8)
    print(f"It dropped {before - engine.stats().items:,}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--sessions", type=int, default=200_000)
    parser.add_argument("--no-catalog", dest="listed", action="store_false")
    arguments = parser.parse_args()
    items, listed = arguments.items, arguments.listed
    gc.disable()
    engine, loading = Engine(), 0.0
    fill(engine, range(BATCH), listed)
    empty = resident()
    print(f"{'items':>10}{'resident MB':>13}{'bytes an item':>15}\n{BATCH:10,}{empty / 1e6:13.0f}")
    for start, end in zip((BATCH, items // 10, items // 2), (items // 10, items // 2, items), strict=True):
        loading += fill(engine, range(start, end), listed)
        print(f"{end:10,}{resident() / 1e6:13.0f}{(resident() - empty) / (end - BATCH):15.0f}", flush=True)
    if listed:
        print(f"Making and loading the catalog's rows: {loading:.1f} CPU-s")
    before = resident()
    batches = busy(engine, items, arguments.sessions)
    count, after = engine.stats().open_sessions, resident()
    each = (after - before) / count
    print(f"With {count:,} open sessions of three clicks: {after / 1e9:.2f} GB, or {each:,.0f} bytes each")
    compare_rates(engine, batches, listed)
    snapshot_and_restore(engine)
    upkeep(engine, listed)


if __name__ == "__main__":
    main()
