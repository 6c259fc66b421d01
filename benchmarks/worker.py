"""The worker, with transactions and Redis, beside three loops that recommend nothing.

    python -m benchmarks.worker LOG [--events N] [--only NAME]

Each reads the same backlog from the same broker. A rate is of the whole process, all threads, from its
first output to its last; what it spent before that is shown apart. Quix Streams pins another
confluent-kafka, so it is installed once into a virtual environment of its own.
"""

import argparse
import subprocess
import sys
import time
import venv

from confluent_kafka.cimpl import NewTopic
from platformdirs import user_cache_path

from benchmarks.rig import PEERS, first_events, fresh_rig, wait_for

QUIX = "quixstreams==3.28.1"
PEER_SECONDS = 12


def quix_python():
    folder = user_cache_path("nextclick") / "benchmarks" / QUIX.replace("==", "-")
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", QUIX], check=True)
        installed.touch()
    return python


def measure(rig, process, topic, total, seconds):
    """Events per CPU-second, and the CPU seconds before the first output."""
    places = wait_for(lambda: rig.cluster.places(topic))

    def sample():
        return sum(rig.cluster.ends(places).values()), process.cpu_seconds

    # The first transactions hold only the markers of start-up.
    first = wait_for(lambda: (now := sample())[0] > 100 and now, 0.02)
    deadline = time.monotonic() + seconds
    last = wait_for(lambda: ((now := sample())[0] >= total or time.monotonic() > deadline) and now, 0.1)
    process.close()
    return (last[0] - first[0]) / (last[1] - first[1]), first[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--only", action="append", choices=["bare", "quix", "faust"], help="the peers to run")
    arguments = parser.parse_args()
    peers = {
        "bare": ("bare confluent-kafka loop", lambda: sys.executable, "bare.py"),
        "quix": ("Quix Streams, state and transactions", quix_python, "quix_state.py"),
        "faust": ("Faust agent with a Table", lambda: sys.executable, "faust_table.py"),
    }
    events = first_events(arguments.log, arguments.events)
    answered = sum(event.type != "impression" for event in events)
    with fresh_rig() as rig:
        rig.send(events)
        worker = rig.start(sys.executable, "-m", "nextclick", "worker")
        ours, start_up = measure(rig, worker, rig.topics.recommendations, answered, float("inf"))
        print(f"{len(events):,} events on {rig.partitions} partitions")
        print(f"{'':38}{'events/CPU-s':>13}{'start-up CPU-s':>16}{'worker / this':>15}")
        print(f"{'nextclick worker':38}{ours:13,.0f}{start_up:16.1f}", flush=True)
        for name in arguments.only or peers:
            title, python, script = peers[name]
            rig.cluster.admin.create_topics([NewTopic(name, rig.partitions)])[name].result()
            extra = [rig.partitions] if name == "faust" else []
            peer = rig.start(python(), PEERS / script, rig.settings.kafka, rig.topics.clicks, name, *extra)
            rate, start_up = measure(rig, peer, name, len(events), PEER_SECONDS)
            print(f"{title:38}{rate:13,.0f}{start_up:16.1f}{ours / rate:15.2f}", flush=True)


if __name__ == "__main__":
    main()
