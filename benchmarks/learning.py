"""What one, two and four workers spend on the same traffic, and so what learning another's event costs.

    python -m benchmarks.learning [LOG] [--events N]

The traffic is that of benchmarks/traffic.py or, with a log, its bare views. First two workers share one
partition, so one answers every click while the other only learns. They do that again on the same clicks
as a very busy site would have them, where a commit seldom holds two of one visitor. Then all share four.
"""

import argparse
import sys
import time
from collections import Counter
from datetime import timedelta

from msgspec.structs import replace

from benchmarks.rig import first_events, fresh_rig, wait_for
from benchmarks.traffic import Site
from nextclick.kafka.publisher import Publisher

AT_ONCE = 20_000  # visitors; a commit holds fewer clicks


def interleaved(events):
    """Visitors come in crowds, hours apart, and each clicks once in every ten seconds."""
    numbers, turns, dated = {}, Counter(), []
    for event in events:
        crowd = numbers.setdefault(event.visitor_id, len(numbers)) // AT_ONCE
        turns[event.visitor_id] += 1
        since = timedelta(hours=6 * crowd, seconds=10 * turns[event.visitor_id])
        dated.append(replace(event, timestamp=events[0].timestamp + since))
    return sorted(dated, key=lambda event: event.timestamp)


def rest(workers):
    """Waits until both are idle, and returns their CPU seconds."""

    def idle():
        before = [worker.cpu_seconds for worker in workers]
        time.sleep(0.5)
        after = [worker.cpu_seconds for worker in workers]
        return sum(after) - sum(before) < 0.03 * len(workers) and after

    return wait_for(idle)


def microseconds(rig, count, events, site):
    """Of CPU for each event, by worker. Those that answer come first."""
    with Publisher(rig.settings) as publisher:
        publisher.catalog(site.catalog if site else []).result()
        publisher.rules(site.rules() if site else []).result()
    workers = [rig.start(sys.executable, "-m", "nextclick", "worker") for _ in range(count)]
    shares = {rig.partitions // count, -(-rig.partitions // count)}
    wait_for(lambda: all(each.logged("Answering") and len(each.partitions) in shares for each in workers))
    workers.sort(key=lambda worker: not worker.partitions)
    before = rest(workers)
    rig.send(events)
    rig.settle()
    after = rest(workers)
    for worker in workers:
        worker.close()
    return [(now - then) / len(events) * 1e6 for then, now in zip(before, after, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", nargs="?")
    parser.add_argument("--events", type=int, default=150_000)
    arguments = parser.parse_args()
    site = None if arguments.log else Site()
    events = site.events(arguments.events) if site else first_events(arguments.log, arguments.events)
    with fresh_rig() as servers:
        for name, clicks in ("logged", events), ("interleaved", interleaved(events)):
            handling, learning = microseconds(servers.under(name, worker_partitions=1), 2, clicks, site)
            share = learning / handling
            print(f"{name:12} handling {handling:5.1f} µs of CPU, learning {learning:5.1f}, or {share:.2f}")
        for count in (1, 2, 4):
            spent = microseconds(servers.under(f"group{count}", worker_partitions=4), count, events, site)
            print(f"{count} of them: {sum(spent):6.1f} µs together, and {max(spent):6.1f} the busiest")


if __name__ == "__main__":
    main()
