"""Indexing a large catalog with descriptions, and what a search, a cart and an item's page then cost.

    python -m benchmarks.content [--items N]

Words are drawn from 50,000 by Zipf's law: six for a title, and forty for a description. Rows are set 500 at a
time, as the hosts do between clicks. Costs are also given as ratios to those on a catalog of 10,000.
"""

import argparse
import gc
import statistics
import time
from datetime import timedelta

import numpy as np

from benchmarks.scale import NOON, item_id, resident
from nextclick import CatalogRow, Engine, Event

WORDS = np.array(
    ["".join("bdfgklmnprtaeiou"[n >> shift & 15] for shift in (0, 4, 8, 12, 2)) for n in range(50_000)],
    object,
)
AT_ONCE, SMALL, ORDERS, ASKED, ROUNDS = 500, 10_000, 5000, 200, 5


def zipf(random, among, *shape):
    return (among ** random.random(shape)).astype(int) - 1


def rows(random, first):
    texts = WORDS[zipf(random, len(WORDS), AT_ONCE, 46)].tolist()
    return [
        CatalogRow(
            item_id(number),
            " ".join(words[:6]),
            price=number % 400 + 9.99,
            attributes={
                "brand": f"Brand{number % 997}",
                "category": f"c{number % 450}",
                "description": " ".join(words[6:]),
            },
        )
        for number, words in enumerate(texts, first)
    ]


def load(items):
    engine, random, before, spent = Engine(), np.random.default_rng(0), resident(), []
    for first in range(0, items, AT_ONCE):
        some, began = rows(random, first), time.process_time()
        engine.update_catalog(some)
        spent.append(time.process_time() - began)
    stored = sum(map(len, engine._state.model.catalog.packed.values())) / items
    print(
        f"{items:,} rows: {sum(spent):.1f} CPU-s, at most {max(spent) * 1e3:.0f} ms at once;"
        f" {(resident() - before) / items:,.0f} bytes each, of which the row itself is {stored:.0f}"
    )
    engine.learn(
        Event(
            f"buyer{number}",
            "purchase",
            NOON + timedelta(seconds=number),
            item_ids=tuple(map(item_id, lines)),
        )
        for number, lines in enumerate((zipf(random, items, ORDERS, 8) * 7919 % items).tolist())
    )
    return engine


def questions(engine, random, kind):
    items = len(engine.catalog)
    for _ in range(ASKED):
        cart = tuple(map(item_id, (zipf(random, items, 20) * 7919 % items).tolist()))
        row = engine.catalog[item_id(int(random.integers(items)))]
        fields = {
            "search": {"query": " ".join(row.title.split()[:2])},
            "cart": {"item_ids": cart},
            "item": {"item_id": row.item_id},
        }
        yield Event(
            f"v{random.integers(1 << 40)}", "request", NOON + timedelta(1), scenario=kind, **fields[kind]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, default=1_000_000)
    items, random = parser.parse_args().items, np.random.default_rng(1)
    gc.disable()
    engines = load(SMALL), load(items)
    for kind in "search", "cart", "item":
        spent = [], []
        for _ in range(ROUNDS):
            for engine, times in zip(engines, spent, strict=True):
                events, began = list(questions(engine, random, kind)), time.process_time()
                engine.process(events)
                times.append((time.process_time() - began) / ASKED * 1e3)
        small, large = map(statistics.median, spent)
        print(f"{kind:8}{large:.3f} ms, {large / small:.1f} times the small catalog's")


if __name__ == "__main__":
    main()
