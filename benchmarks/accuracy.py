"""The default strategy on the public logs, beside VSTAN.

    python -m benchmarks.accuracy DATA_FOLDER [--log NAME]...

Each log goes through `nextclick replay --top 40`, and its last fifth is scored. Cells are HR@5 / MRR@20.
The peer's figures are recorded, not measured here: VSTAN learning at each click, tuned for each log and task,
and for `search`, live keyword counts.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import polars as pl

from nextclick.evaluation import score_lists
from nextclick.events.log import read_log

PEER = {
    "shop": {"next": (0.452, 0.328), "new": (0.346, 0.235)},
    "retail": {"next": (0.245, 0.159), "new": (0.219, 0.144)},
    "news": {"next": (0.376, 0.239), "new": (0.395, 0.261)},
    "fashion": {"next": (0.329, 0.203), "new": (0.405, 0.269)},
    "travel": {"next": (0.047, 0.035), "new": (0.022, 0.013), "search": (0.079, 0.059)},
    "games": {"search": (0.875, 0.757)},
}
IN_THE_MEAN = ("shop", "retail", "news", "fashion")


def scored(log_path, lists):
    """HR@5 and MRR@20 by task, of pairs of an event's id and its list."""
    with read_log([log_path]) as log:
        tasks = score_lists(log, lists).scores.tasks
    return {task: (each["hr@5"].value, each["mrr@20"].value) for task, each in tasks.items()}


def replayed(log_path):
    catalog = log_path.with_stem(f"{log_path.stem}-catalog")
    with TemporaryDirectory() as folder:
        out = Path(folder, "lists.parquet")
        options = ["--top", "40", "--out", out, *(["--catalog", catalog] if catalog.exists() else [])]
        subprocess.run(
            [sys.executable, "-m", "nextclick", "replay", log_path, *options],
            check=True,
            capture_output=True,
        )
        rows = pl.scan_parquet(out)
        count = rows.select(pl.len()).collect().item()
        item_ids = pl.col("items").list.eval(pl.element().struct.field("item_id"))
        last = rows.tail(count // 4).select("event_id", item_ids).collect()  # holds the scored fifth
    return scored(log_path, last.iter_rows())


def cell(pair, digits=4):
    return " / ".join(f"{each:.{digits}f}" for each in pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--log", action="append", choices=PEER)
    arguments = parser.parse_args()
    ratios = {}
    print(f"{'log':9}{'task':8}{'nextclick':>17}{'peer':>16}{'ratio':>16}")
    for name in arguments.log or PEER:
        ours = replayed(arguments.folder / f"{name}.parquet")
        for task, peer in PEER[name].items():
            ratios[name, task] = ratio = [a / b for a, b in zip(ours[task], peer, strict=True)]
            print(
                f"{name:9}{task:8}{cell(ours[task]):>17}{cell(peer, 3):>16}{cell(ratio, 3):>16}", flush=True
            )
    for task in ("next", "new"):
        if all((name, task) in ratios for name in IN_THE_MEAN):
            means = map(geometric_mean, zip(*(ratios[name, task] for name in IN_THE_MEAN), strict=True))
            print(f"Geometric mean over {', '.join(IN_THE_MEAN)}, {task}: {cell(means, 3)}")


if __name__ == "__main__":
    main()
