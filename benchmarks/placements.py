"""The placements other than the next click, on the public logs, beside simple methods.

    python -m benchmarks.placements DATA_FOLDER [--log NAME]... [--task NAME]...

cart, home and results are the tasks of `nextclick evaluate`. NAME-results.parquet has the page of results,
`shown`, from which an `event_id` was clicked. Two more tasks need NAME-catalog.parquet:

cold   With the catalog and no clicks: on an item's page, an item that came next or shared its order.
       The simple method is the TF-IDF cosine over the row's text.
find   After the whole log: a search for two words of a title, which any item with both answers.
       The simple method is the TF-IDF cosine over titles.

Cells are HR@5, or MRR@20 for results and find. The ratio is to the best simple method.
"""

import argparse
import itertools
import math
import random
import re
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from nextclick.catalog.rows import read_catalog
from nextclick.evaluation.compare import Trial
from nextclick.evaluation.metrics import METRICS
from nextclick.evaluation.questions import PLACEMENTS
from nextclick.evaluation.results import main_metric
from nextclick.evaluation.runs import StrategyRun, of_simple_methods
from nextclick.events.contract import Event
from nextclick.events.log import read_log
from nextclick.events.rules import ListOptions
from nextclick.hosts.garbage import rare_collections

TASKS = {
    "gifts": ("cart", "home", "cold", "find"),
    "grocery": ("cart", "home", "cold", "find"),
    "news": ("home",),
    "travel": ("results",),
    "fashion": ("cold",),
    "wiki": ("cold", "find"),
}
SAMPLE, TOP = 5000, 20


def read(folder, name):
    """The log, with an impression before each click that was on a page of results, and the catalog."""
    with read_log([folder / f"{name}.parquet"]) as log:
        events = [event for batch in log.events() for event in batch]
    results, catalog = (folder / f"{name}-{part}.parquet" for part in ("results", "catalog"))
    pages = dict(pl.read_parquet(results).select("event_id", "shown").iter_rows()) if results.exists() else {}
    shown = []
    for event in events:
        if page := pages.get(event.event_id):
            shown.append(Event(event.visitor_id, "impression", event.timestamp, item_ids=tuple(page)))
        shown.append(event)
    return shown, list(read_catalog(catalog)) if catalog.exists() else []


def within_the_log(trial, tasks):
    """For each task: its cases, and the score of ours and of each simple method."""
    scorer = trial.scorer
    for task in tasks:
        scorer.wanted[task][: scorer.encoded.first_scored] = False  # there are no curves to draw
    run = StrategyRun(scorer, scorer.history("all"), lambda rows: None)
    lists = {"nextclick": trial.lists("learned", tasks, run), **of_simple_methods(scorer, tasks)}
    found = defaultdict(dict)
    for name, batches in lists.items():
        for task, metrics in scorer.scores(scorer.collect(batches))["all"].tasks.items():
            found[task][name] = metrics[main_metric(task)]
    for task, scores in found.items():
        yield task, scores["nextclick"].cases, {name: each.value for name, each in scores.items()}


class TfIdf:
    def __init__(self, texts):
        self._ids, counts = list(texts), [Counter(words_of(text)) for text in texts.values()]
        holding = Counter(word for own in counts for word in own)
        self._idf = {word: math.log((1 + len(counts)) / (1 + count)) + 1 for word, count in holding.items()}
        postings = defaultdict(list)
        for number, own in enumerate(counts):
            norm = math.hypot(*(count * self._idf[word] for word, count in own.items()))
            for word, count in own.items():
                postings[word].append((number, count * self._idf[word] / norm))
        self._postings = {
            word: tuple(map(np.array, zip(*pairs, strict=True))) for word, pairs in postings.items()
        }

    def nearest(self, text, but=None):
        scores = np.zeros(len(self._ids))
        for word, count in Counter(words_of(text)).items():
            numbers, weights = self._postings[word]
            scores[numbers] += weights * count * self._idf[word]
        matching = np.flatnonzero(scores > 0)
        best = matching[np.argsort(-scores[matching], kind="stable")[: TOP + 1]]
        return [self._ids[number] for number in best if self._ids[number] != but]


def words_of(text):
    return re.findall(r"\w+", text.lower())


def text_of(row):
    values = (
        each for value in row.attributes.values() for each in (value if isinstance(value, tuple) else [value])
    )
    return " ".join([row.title or "", *(each for each in values if isinstance(each, str))])


def cold(trial, catalog, chance):
    visits = defaultdict(list)
    for visit, event in trial.log:
        if event.type != "impression":
            visits[visit] += event.item_ids or filter(None, [event.item_id])
    moves = ([pair for pair in itertools.pairwise(items) if pair[0] != pair[1]] for items in visits.values())
    pairs = [chance.choice(each) for each in moves if each]
    pairs = chance.sample(pairs, min(SAMPLE, len(pairs)))
    texts = {row.item_id: text_of(row) for row in catalog}
    index = TfIdf(texts)
    ours = answers_of(trial.engine(), trial, [{"item_id": item, "scenario": "item"} for item, _ in pairs])
    simple = [index.nearest(texts.get(item, ""), but=item) for item, _ in pairs]
    return compared("hr@5", [{then} for _, then in pairs], ours, simple)


def find(trial, catalog, chance):
    titles = {row.item_id: row.title for row in catalog if row.title}
    words = {item: sorted({*re.findall(r"\b[a-z]{3,}\b", title.lower())}) for item, title in titles.items()}
    holding = defaultdict(set)
    for item, own in words.items():
        for word in own:
            holding[word].add(item)
    longer = [own for own in words.values() if len(own) > 1]
    queries = [chance.sample(own, 2) for own in chance.choices(longer, k=SAMPLE)]
    engine, index, events = trial.engine(), TfIdf(titles), trial.log.actions()
    while batch := list(itertools.islice(events, 2000)):
        engine.process(batch)
    ours = answers_of(engine, trial, [{"query": " ".join(each), "scenario": "search"} for each in queries])
    simple = [index.nearest(" ".join(each)) for each in queries]
    return compared("mrr@20", [holding[first] & holding[second] for first, second in queries], ours, simple)


def answers_of(engine, trial, questions):
    """Each is asked by a new visitor, just after the log's end."""
    now, options = trial.scorer.encoded.events["time"][-1] + timedelta(seconds=1), ListOptions(top=TOP)
    requests = [
        Event(f"asker{n}", "request", now, options=options, **each) for n, each in enumerate(questions)
    ]
    return [shown.item_ids for shown in engine.process(requests).lists]


def compared(metric, answers, ours, simple):
    def score(lists):
        pairs = zip(answers, lists, strict=True)
        ranks = [next((at for at, item in enumerate(ids, 1) if item in right), 0) for right, ids in pairs]
        return METRICS[metric](ranks).mean()

    return len(answers), {"nextclick": score(ours), "tf-idf": score(simple)}


def measure(folder, name, tasks):
    events, catalog = read(folder, name)
    trial = Trial(events, catalog)
    if asked := set(tasks).intersection(PLACEMENTS):
        yield from within_the_log(trial, asked)
    for task, ask in (("cold", cold), ("find", find)):
        if task in tasks:
            yield task, *ask(trial, catalog, random.Random(0))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--log", action="append", metavar="NAME")
    parser.add_argument("--task", action="append", choices=[*PLACEMENTS, "cold", "find"])
    arguments = parser.parse_args()
    print("| Task | Log | Cases | nextclick | Best simple method | Ratio | Simple methods |")
    print("|---|---|---:|---:|---:|---:|---|")
    for name in arguments.log or [name for name in TASKS if (arguments.folder / f"{name}.parquet").exists()]:
        usual = TASKS.get(name, arguments.task or PLACEMENTS)
        tasks = [task for task in usual if task in (arguments.task or usual)]
        for task, cases, scores in measure(arguments.folder, name, tasks) if tasks else ():
            ours, best = scores.pop("nextclick"), max(scores.values())
            each = ", ".join(
                f"{method} {scores[method]:.3f}" for method in sorted(scores, key=scores.get)[::-1]
            )
            ratio = f"{ours / best:.2f}" if best else "–"
            print(
                f"| `{task}` | {name} | {cases:,} | {ours:.3f} | {best:.3f} | {ratio} | {each} |", flush=True
            )


if __name__ == "__main__":
    with rare_collections():
        main()
