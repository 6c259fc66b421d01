"""Two workers' HR@5 beside that of one engine given the same log in order, as `replay` is.

    python -m benchmarks.two_workers LOG [--hours N] [--speed X]

At the default speed, the 100 ms in which a worker has not heard of the other's clicks is 59 s of log time.
"""

import argparse
from bisect import bisect
from datetime import timedelta

import msgspec

from benchmarks.rig import first_events, fresh_rig
from nextclick import Engine, Recommendation
from nextclick.evaluation.compare import score_lists


def hit_rates(events, recommendations):
    lists = ((each.event_id, [item.item_id for item in each.items]) for each in recommendations)
    return {task: metrics["hr@5"].value for task, metrics in score_lists(events, lists).scores.tasks.items()}


def busiest(events, span):
    times = [event.timestamp for event in events]
    start = max(range(0, len(times), 100), key=lambda at: bisect(times, times[at] + span) - at)
    return events[start : bisect(times, times[start] + span)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--hours", type=float, default=7, help="of the log's busiest traffic")
    parser.add_argument("--speed", type=float, default=590, help="0 sends flat out")
    arguments = parser.parse_args()
    events = busiest(first_events(arguments.log, 400_000), timedelta(hours=arguments.hours))
    for number, event in enumerate(events):
        event.event_id = str(number)
    replayed = hit_rates(events, Engine().process(events).recommendations)
    with fresh_rig() as rig:
        path = rig.folder / "slice.jsonl"
        path.write_bytes(msgspec.json.Encoder().encode_lines(events))
        rig.start_workers(2)
        rig.run("send", path, *(["--speed", arguments.speed] if arguments.speed else []))
        rig.settle()
        decode = msgspec.json.Decoder(Recommendation).decode
        live = hit_rates(events, map(decode, rig.values(rig.topics.recommendations)))
    print(f"{'HR@5':8}{'replay':>8}{'two workers':>13}{'ratio':>8}")
    for task, rate in replayed.items():
        print(f"{task:8}{rate:8.4f}{live[task]:13.4f}{live[task] / rate:8.3f}")


if __name__ == "__main__":
    main()
