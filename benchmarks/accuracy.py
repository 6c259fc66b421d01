"""The default strategy on the public logs, beside VSTAN.

    python -m benchmarks.accuracy DATA_FOLDER [--log NAME]... [--tune]

Each log goes through `nextclick replay --top 40`, and its last fifth is scored. Cells are HR@5 / MRR@20.
The peer's figures are recorded, not measured here: VSTAN learning at each click, tuned for each log and task,
and for `search`, live keyword counts. `--tune` measures VSTAN instead: it tunes one setting at a time,
for HR@5 on the scored part itself, which can only flatter the peer.
"""

import argparse
import subprocess
import sys
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from nextclick.catalog.rows import read_catalog
from nextclick.evaluation import score_lists
from nextclick.evaluation.compare import Trial
from nextclick.evaluation.logged import EVENT
from nextclick.evaluation.runs import StrategyRun
from nextclick.evaluation.vstan import UNTUNED
from nextclick.events.log import read_log

PEER = {
    "shop": {"next": (0.452, 0.328), "new": (0.346, 0.235)},
    "retail": {"next": (0.245, 0.159), "new": (0.219, 0.144)},
    "news": {"next": (0.376, 0.239), "new": (0.395, 0.261)},
    "fashion": {"next": (0.329, 0.203), "new": (0.405, 0.269)},
    "wiki": {"next": (0.286, 0.182), "new": (0.299, 0.198)},
    "travel": {"next": (0.047, 0.035), "new": (0.022, 0.013), "search": (0.079, 0.059)},
    "games": {"search": (0.875, 0.757)},
}
IN_THE_MEAN = ("shop", "retail", "news", "fashion")
VSTAN_CHOICES = {
    "recency": (0.25, 0.5, 1.0, 2.0, 4.0),
    "match": (0.25, 0.5, 1.0, 2.0, 4.0),
    "nearness": (0.25, 0.5, 1.0, 2.0, 4.0),
    "idf": (0.0, 0.25, 1.0, 5.0),
    "neighbours": (50, 100, 200, 500, 1500),
    "sample": (100, 500, 2500),
    "freshness_seconds": tuple(days * 86_400.0 for days in (0.05, 1, 20, 100, 1000)),
}


def catalog_of(log_path):
    path = log_path.with_stem(f"{log_path.stem}-catalog")
    return path if path.exists() else None


def catalog_rows(log_path):
    return read_catalog(path) if (path := catalog_of(log_path)) else ()


def scored(log_path, lists):
    """HR@5 and MRR@20 by task, of pairs of an event's id and its list."""
    with read_log([log_path]) as log:
        tasks = score_lists(log, lists, catalog=catalog_rows(log_path)).scores.tasks
    return {task: (each["hr@5"].value, each["mrr@20"].value) for task, each in tasks.items()}


def replayed(log_path):
    catalog = catalog_of(log_path)
    with TemporaryDirectory() as folder:
        out = Path(folder, "lists.parquet")
        options = ["--top", "40", "--out", out, *(["--catalog", catalog] if catalog else [])]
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


def tuned(log_path):
    """For each task: VSTAN's best HR@5 and MRR@20 after two rounds over its settings, and those settings."""
    with read_log([log_path]) as log:
        scorer = Trial(log, catalog_rows(log_path)).scorer
    scorer.wanted[EVENT] = np.arange(len(scorer.encoded)) >= scorer.encoded.first_scored

    @cache
    def scores(settings):
        run = StrategyRun(scorer, scorer.history("all"), lambda rows: None)
        tasks = scorer.scores(scorer.collect(run.of_vstan(nightly=False, settings=settings)))["all"].tasks
        return {task: (each["hr@5"].value, each["mrr@20"].value) for task, each in tasks.items()}

    for task in ("next", "new"):
        best = UNTUNED
        for name, choices in [*VSTAN_CHOICES.items()] * 2:
            trials = [best._replace(**{name: choice}) for choice in choices]
            best = max(trials, key=lambda settings, task=task: scores(settings)[task])
        yield task, scores(best)[task], best


def cell(pair, digits=4):
    return " / ".join(f"{each:.{digits}f}" for each in pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--log", action="append", choices=PEER)
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    if arguments.tune:
        for name in arguments.log or PEER:
            for task, figures, settings in tuned(arguments.folder / f"{name}.parquet"):
                print(f"{name:9}{task:8}{cell(figures):>17}  {settings}", flush=True)
        return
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
