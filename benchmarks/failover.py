"""How long a worker's visitors go unanswered when it is killed, and when it is stopped.

python -m benchmarks.failover
"""

import signal
import sys
import time
from itertools import count

from benchmarks.rig import fresh_rig, wait_for
from nextclick import Event
from nextclick.kafka.publisher import Publisher

CLICKS_A_STEP, STEP_SECONDS = 20, 0.02


def longest_silence(rig, victim, number):
    """On any partition, as a reader of committed recommendations sees it."""
    reader, visitors = rig.reader(rig.topics.recommendations), count()
    list(reader.read_to(rig.cluster.ends(reader.positions)))
    heard, longest, signalled, recovered = {}, 0.0, None, set()
    began = time.time()
    with Publisher(rig.settings) as publisher:
        while len(recovered) < rig.partitions and time.time() < began + 120:
            publisher.events(
                Event(f"v{next(visitors)}", "view", item_id=f"i{n}") for n in range(CLICKS_A_STEP)
            )
            time.sleep(STEP_SECONDS)
            now = time.time()
            for message in reader.read():
                partition = message.partition()
                longest, heard[partition] = max(longest, now - heard.get(partition, now)), now
                if signalled and message.timestamp()[1] / 1000 > signalled + 2:
                    recovered.add(partition)
            if signalled is None and now > began + 3:
                victim.process.send_signal(number)
                signalled = now
    return longest if len(recovered) == rig.partitions else float("inf")


def main():
    with fresh_rig() as rig:
        survivor, victim = rig.start_workers(2)
        print(f"kill -9   {longest_silence(rig, victim, signal.SIGKILL):5.1f} s without an answer")
        victim = rig.start(sys.executable, "-m", "nextclick", "worker")
        wait_for(lambda: len(victim.partitions) == len(survivor.partitions))
        print(f"SIGTERM   {longest_silence(rig, victim, signal.SIGTERM):5.1f} s without an answer")


if __name__ == "__main__":
    main()
