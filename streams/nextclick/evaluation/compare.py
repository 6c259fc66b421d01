"""Runs strategies over a log, or scores lists that something else made."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from nextclick.engine.engine import Engine
from nextclick.engine.strategies import STRATEGIES, find_strategy
from nextclick.errors import NextclickError
from nextclick.evaluation.encoding import Ints, encode_log
from nextclick.evaluation.results import DAY_TYPES, Evaluation, Result
from nextclick.evaluation.runs import LIST_LENGTH, StrategyRun
from nextclick.evaluation.scorer import ListScorer, RunRanks
from nextclick.events.contract import FUNNEL, CatalogRow, Event
from nextclick.events.log import Log
from nextclick.settings import EngineSettings

BASELINES = ("vstan-live", "vstan-nightly")


def strategy_names() -> list[str]:
    return [*STRATEGIES, *BASELINES]


def check_choices(strategies: Iterable[str], goal: str) -> None:
    for name in strategies:
        if "(" in name:  # a hybrid
            find_strategy(name)
        elif name not in strategy_names():
            raise NextclickError(f"{name!r} is not a strategy. Choose from {', '.join(strategy_names())}.")
    if goal not in FUNNEL:
        raise NextclickError(f"The goal {goal!r} is not a funnel step. Choose from {', '.join(FUNNEL)}.")


def evaluate(
    log: Log | Sequence[Event],
    strategies: Sequence[str] = ("learned",),
    *,
    catalog: Sequence[CatalogRow] = (),
    settings: EngineSettings | None = None,
    goal: str = "purchase",
    day_types: bool = False,
    on_progress: Callable[[str, float], object] = lambda strategy, share: None,
) -> Evaluation:
    """Runs each strategy in turn over a log that is in time order, and scores its last fifth.

    `day_types` adds two runs a strategy, which learn from weekdays alone and weekends alone until then.
    """
    check_choices(strategies, goal)
    settings = settings or EngineSettings()
    encoded = encode_log(_events(log), (row.item_id for row in catalog), settings.time_zone)
    scorer = ListScorer(encoded, goal)
    names, histories = list(dict.fromkeys(strategies)), DAY_TYPES if day_types else ("all",)
    rows_done = 0

    def run(name: str, history: str) -> tuple[RunRanks, float]:
        def advance(rows: int) -> None:
            nonlocal rows_done
            rows_done += rows
            on_progress(name, rows_done / (len(encoded) * len(names) * len(histories)))

        one = StrategyRun(scorer, scorer.history(history), advance)
        if name in BASELINES:
            return scorer.collect(one.of_vstan(nightly=name == "vstan-nightly")), one.microseconds
        engine = Engine(replace(settings, strategy=name, top=LIST_LENGTH))
        engine.update_catalog(catalog)
        return scorer.collect(one.of_engine(engine, _events(log))), one.microseconds

    results, ranks = {}, {}
    for name in names:
        answers, microseconds = run(name, "all")
        results[name], ranks[name] = scorer.result(answers, microseconds), answers.ranks
        for history in histories[1:]:
            results[name].day_types[history] = scorer.scores(run(name, history)[0])

    evaluation = Evaluation(
        results,
        goal,
        events=len(encoded),
        scored_events=len(encoded) - encoded.first_scored,
        sessions=encoded.events["session"].n_unique(),
        items=len(encoded.item_codes),
        started_at=encoded.events["time"][0],
        ended_at=encoded.events["time"][-1],
        curve_ends=scorer.curve_ends,
    )
    for task in evaluation.tasks:
        best, *others = evaluation.ranking(task)
        for name in others:
            if gap := scorer.gap(task, ranks[best], ranks[name]):
                results[name].behind[task] = gap
    return evaluation


def score_lists(
    log: Log | Sequence[Event], lists: Iterable[tuple[str, Sequence[str]]], *, goal: str = "purchase"
) -> Result:
    """Scores pairs of an `event_id` and its list of item ids, best first and 40 long.

    They may come in any order. An event's first list counts, and an event with none is a miss.
    """
    check_choices((), goal)
    scorer = ListScorer(encode_log(_events(log)), goal)
    rows_of = defaultdict(list)
    for row, event in itertools.compress(enumerate(_events(log)), scorer.wanted.tolist()):
        rows_of[event.event_id].append(row)

    def batches() -> Iterator[tuple[Ints, Ints]]:
        answered = ((row, items) for event_id, items in lists for row in rows_of.pop(event_id, ()))
        while batch := list(itertools.islice(answered, 2000)):
            rows, items = zip(*batch, strict=True)
            yield np.array(rows, dtype=np.int32), scorer.encode(items)

    return scorer.result(scorer.collect(batches()))


def _events(log: Log | Sequence[Event]) -> Iterator[Event]:
    return itertools.chain.from_iterable(events for events, _ in log) if isinstance(log, Log) else iter(log)
