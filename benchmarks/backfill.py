"""`nextclick backfill` from a file and from the clicks topic, beside `replay`, as whole processes.

python -m benchmarks.backfill LOG [--events N]
"""

import argparse
import resource

import msgspec

from benchmarks.rig import first_events, fresh_rig


def cpu_seconds(rig, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    rig.run(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--events", type=int, default=500_000)
    arguments = parser.parse_args()
    events = first_events(arguments.log, arguments.events)
    with fresh_rig() as rig:
        path = rig.folder / "slice.jsonl"
        path.write_bytes(msgspec.json.Encoder().encode_lines(events))
        rig.send(events)
        costs = {
            "replay": cpu_seconds(rig, "replay", path, "--out", rig.folder / "lists.parquet"),
            "backfill from a file": cpu_seconds(rig, "backfill", path, "--no-switch"),
            "backfill from the topic": cpu_seconds(rig, "backfill", "--no-switch"),
        }
    print(f"{'':26}{'events/CPU-s':>13}{'/ replay':>10}")
    for title, seconds in costs.items():
        print(f"{title:26}{len(events) / seconds:13,.0f}{costs['replay'] / seconds:10.2f}")


if __name__ == "__main__":
    main()
