"""A whole log sent through real Kafka, and one recommendation event read back for each click.

python -m benchmarks.end_to_end LOG
"""

import argparse
import sys
import time
from collections import Counter

import msgspec

from benchmarks.rig import fresh_rig
from nextclick import Event, Recommendation


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    log = parser.parse_args().log
    with fresh_rig() as rig:
        [worker] = rig.start_workers(1)
        began = time.monotonic()
        rig.run("send", log)
        rig.settle()
        seconds, cpu_seconds = time.monotonic() - began, worker.cpu_seconds
        memory = worker.process.memory_info().rss

        clicks = map(msgspec.json.Decoder(Event).decode, rig.values(rig.topics.clicks))
        unanswered = Counter(
            hash((each.visitor_id, each.timestamp)) for each in clicks if each.type != "impression"
        )
        total, ids = unanswered.total(), set()
        for each in map(msgspec.json.Decoder(Recommendation).decode, rig.values(rig.topics.recommendations)):
            unanswered[hash((each.visitor_id, each.timestamp))] -= 1
            ids.add(each.recommendation_id)
    missing, extra = (+unanswered).total(), (-unanswered).total()
    print(f"{total:,} clicks, {len(ids):,} recommendations read back: {missing} missing, {extra} extra")
    print(f"{seconds:.0f} s from the start of `send` to the last commit")
    print(f"worker: {total / cpu_seconds:,.0f} events per CPU-second with start-up, {memory / 1e6:,.0f} MB")
    sys.exit(bool(missing or extra or len(ids) != total))


if __name__ == "__main__":
    main()
