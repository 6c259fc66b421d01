"""How long visitors wait on a large site, quiet and while its catalog changes and visitors are erased.

    python -m benchmarks.stalls [--items N] [--sessions N] [--campaigns N] [--changes N] [--seconds N]

Clicks go through a real gateway, Kafka, a worker and Redis. Quiet and busy rounds alternate, and a last round
loads the whole catalog again with new prices. A click's time runs from when it was due to be sent.
"""

import argparse
import multiprocessing
import random
import re
import sys
import time
from datetime import UTC, datetime
from secrets import token_hex

import msgspec
import numpy as np
import uvloop

from benchmarks.http import Load
from benchmarks.rig import fresh_rig, wait_for
from nextclick import CatalogRow, Event
from nextclick.changes import Erasure
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import Campaign, Filter, RuleChange
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.send import batched, publish_all

CATEGORIES = 200
TOKEN = token_hex(16)


def row(number, chance):
    attributes = {
        "category": f"category {number % CATEGORIES}",
        "brand": f"brand {number % 1009}",
        "price": float(chance.randrange(5, 500)),
    }
    title = f"word{number % 5003} word{number % 211} model{number}"
    return CatalogRow(f"item{number}", title=title, available=chance.random() > 0.05, attributes=attributes)


def popular_item(items, chance):
    return f"item{int(items ** chance.random()) - 1}"


def load_catalog(publisher, items, chance):
    publish_all(publisher.catalog, batched(row(number, chance) for number in range(items)))


def fill(rig, sizes):
    chance, now = random.Random(0), datetime.now(UTC)
    with Publisher(rig.settings, linger_ms=10, timeout_seconds=300) as publisher:
        load_catalog(publisher, sizes.items, chance)
        filters = [
            (Filter("category", any_of=(f"category {n % CATEGORIES}",)), Filter("price", max=100 + n))
            for n in range(sizes.campaigns)
        ]
        publisher.rules(
            RuleChange(f"campaign{n}", Campaign(filters=each, keywords=(f"word{n}",) if n else ()))
            for n, each in enumerate(filters)
        ).result()
    rig.send(
        Event(f"visitor-{n % sizes.sessions}", "view", now, popular_item(sizes.items, chance))
        for n in range(sizes.sessions * 3)
    )


def disturb(settings, sizes, kind, seed):
    """Runs in a process of its own, so that it delays the clicks only through the servers."""
    chance, began = random.Random(seed), time.monotonic()
    with Publisher(settings, timeout_seconds=300) as publisher:
        if kind == "loading the catalog":
            load_catalog(publisher, sizes.items, chance)
        for step in range(sizes.seconds * sizes.changes if kind == "changes and erasures" else 0):
            time.sleep(max(began + step / sizes.changes - time.monotonic(), 0))
            publisher.catalog([row(chance.randrange(sizes.items), chance)])
            visitor = f"visitor-{chance.randrange(sizes.sessions // 2)}"
            publisher.erasures([Erasure(visitor_hash(visitor), datetime.now(UTC))])


def clicks(sizes, seed):
    """Without end."""
    chance = random.Random(seed)
    head = f"POST /v1/events?recommend=true HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
    while True:
        event = {"visitor_id": f"visitor-{chance.randrange(sizes.sessions // 2, sizes.sessions)}"}
        if chance.random() < 0.2:
            event["query"] = f"word{chance.randrange(211)}"
        else:
            event["item_id"] = popular_item(sizes.items, chance)
        body = msgspec.json.encode(event)
        yield b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    defaults = {"items": 500_000, "sessions": 200_000, "campaigns": 100, "changes": 50, "rate": 100}
    for name, default in {**defaults, "seconds": 20, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = parser.parse_args()
    kinds = ["warming up", *["quiet", "changes and erasures"] * sizes.rounds, "loading the catalog"]
    results, cpu_seconds = {kind: [] for kind in kinds}, dict.fromkeys(kinds, 0.0)
    with fresh_rig(admin_token=TOKEN, database="") as rig:
        fill(rig, sizes)
        [worker] = rig.start_workers(1)
        rig.settle()
        gateway = rig.start(sys.executable, "-m", "nextclick", "serve", "--port", 0)
        port = int(wait_for(lambda: re.search(r"serves \S+:(\d+) ", gateway.output))[1])
        for seed, kind in enumerate(kinds):
            other = multiprocessing.get_context("spawn").Process(
                target=disturb, args=(rig.settings, sizes, kind, seed)
            )
            other.start()
            time.sleep(1)
            before = worker.cpu_seconds
            results[kind].append(load := Load(clicks(sizes, seed), sizes.rate))
            uvloop.run(load.run(port, sizes.seconds))
            cpu_seconds[kind] += worker.cpu_seconds - before
            other.join()
    took = {
        kind: np.concatenate([load.latencies for load in loads]) * 1000 for kind, loads in results.items()
    }
    quiet = np.percentile(took["quiet"], 99)
    print(f"{'ms':24}{'p50':>8}{'p99':>8}{'max':>8}{'p99 / quiet':>13}{'fallbacks':>11}{'worker CPU':>12}")
    for kind in list(results)[1:]:
        fallbacks = sum(load.fallbacks + load.failures for load in results[kind])
        p50, p99, most = np.percentile(took[kind], [50, 99, 100])
        busy = cpu_seconds[kind] / (len(took[kind]) / sizes.rate)
        print(f"{kind:24}{p50:8.1f}{p99:8.1f}{most:8.1f}{p99 / quiet:13.2f}{fallbacks:11,}{busy:12.0%}")


if __name__ == "__main__":
    main()
