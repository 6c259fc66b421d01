"""The worker, with transactions and Redis, beside an earlier release and loops that recommend nothing.

    python -m benchmarks.worker [LOG] [--events N] [--runs N] [--release PYTHON] [--peer NAME]

The traffic is that of benchmarks/traffic.py or, with a log, its bare views. All take turns to read the same
backlog from one broker. A rate is of the whole process, all threads, from its first commit to its last.
`--release` is the interpreter of an environment that has that release. Quix Streams pins another
confluent-kafka, so it is installed once into a virtual environment of its own.
"""

import argparse
import subprocess
import sys
import time
import venv
from collections import defaultdict

from confluent_kafka.cimpl import NewTopic
from platformdirs import user_cache_path

from benchmarks.rig import PEERS, first_events, fresh_rig, spread, wait_for
from benchmarks.traffic import Site
from nextclick.kafka.publisher import Publisher

QUIX = "quixstreams==3.28.1"
PEER_SECONDS = 8
POLL_SECONDS = 0.1  # and a row's stock changes as often
OURS = "the worker"


def quix_python():
    folder = user_cache_path("nextclick") / "benchmarks" / QUIX.replace("==", "-")
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", QUIX], check=True)
        installed.touch()
    return python


LOOPS = {
    "quix": (quix_python, "quix_state.py"),
    "bare": (lambda: sys.executable, "bare.py"),
    "faust": (lambda: sys.executable, "faust_table.py"),
}


def rate(process, done, total, seconds=float("inf")):
    """Events per CPU-second. `done` counts them."""

    def sample():
        return done(), process.cpu_seconds

    # The first transactions hold only the markers of start-up.
    first = wait_for(lambda: (now := sample())[0] > 100 and now, 0.02)
    deadline = time.monotonic() + seconds
    last = wait_for(
        lambda: ((now := sample())[0] >= total or time.monotonic() > deadline) and now, POLL_SECONDS
    )
    process.close()
    return (last[0] - first[0]) / (last[1] - first[1])


def worker_rate(rig, python, events, site):
    with Publisher(rig.settings) as publisher:
        if site:
            publisher.catalog(site.catalog).result()
            publisher.rules(site.rules()).result()
        rig.send(events)

        def committed():
            if site:
                publisher.catalog([site.stock_change()])
            return rig.committed()

        return rate(rig.start(python, "-m", "nextclick", "worker"), committed, len(events))


def loop_rate(rig, name, total):
    (python, script), topic = LOOPS[name], f"{rig.settings.prefix}-{name}"
    rig.cluster.admin.create_topics([NewTopic(topic, rig.partitions)])[topic].result()
    extra = [rig.partitions] if name == "faust" else []
    peer = rig.start(python(), PEERS / script, rig.settings.kafka, rig.topics.clicks, topic, *extra)
    places = wait_for(lambda: rig.cluster.places(topic))
    return rate(peer, lambda: sum(rig.cluster.ends(places).values()), total, PEER_SECONDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", nargs="?")
    parser.add_argument("--events", type=int, default=300_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--release")
    parser.add_argument("--peer", action="append", choices=LOOPS, default=[])
    arguments = parser.parse_args()
    site = None if arguments.log else Site()
    events = site.events(arguments.events) if site else first_events(arguments.log, arguments.events)
    pythons = {OURS: sys.executable} | ({"the release": arguments.release} if arguments.release else {})
    rates = defaultdict(list)
    with fresh_rig() as servers:
        for run in range(arguments.runs):
            for number, (name, python) in enumerate(pythons.items()):
                rig = servers.under(f"run{run}-{number}")
                rates[name].append(worker_rate(rig, python, events, site))
            for name in arguments.peer:
                rates[name].append(loop_rate(rig, name, len(events)))
    print(f"{len(events):,} events on {rig.partitions} partitions: events per CPU-second; the worker / this")
    for name, found in rates.items():
        ratios = [ours / theirs for ours, theirs in zip(rates[OURS], found, strict=True)]
        print(f"{name:12}{spread(found, ',.0f'):>28}{spread(ratios, '.2f'):>22}")


if __name__ == "__main__":
    main()
