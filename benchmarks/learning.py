"""What learning another worker's event costs, beside handling one.

    python -m benchmarks.learning LOG [--events N]

Two workers share one partition, so one answers every click while the other only learns.
"""

import argparse
import sys
import time

from benchmarks.rig import first_events, fresh_rig, wait_for


def rest(workers):
    """Waits until both are idle, and returns their CPU seconds."""

    def idle():
        before = [worker.cpu_seconds for worker in workers]
        time.sleep(0.5)
        after = [worker.cpu_seconds for worker in workers]
        return sum(after) - sum(before) < 0.06 and after

    return wait_for(idle)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--events", type=int, default=500_000)
    arguments = parser.parse_args()
    events = first_events(arguments.log, arguments.events)
    with fresh_rig(worker_partitions=1) as rig:
        workers = [rig.start(sys.executable, "-m", "nextclick", "worker") for _ in range(2)]
        wait_for(lambda: all(each.logged("Answering") for each in workers))
        before = rest(workers)
        rig.send(events)
        rig.settle()
        spent = [
            (after - then) / len(events) * 1e6 for then, after in zip(before, rest(workers), strict=True)
        ]
        handling, learning = spent if workers[0].partitions else spent[::-1]
    print(f"handling an event   {handling:6.1f} µs of CPU")
    print(f"learning another's  {learning:6.1f} µs of CPU, {learning / handling:.2f} of handling")


if __name__ == "__main__":
    main()
