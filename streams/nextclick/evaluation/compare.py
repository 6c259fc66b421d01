"""Runs strategies over a log, or scores lists that something else made."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from nextclick.catalog.rows import parse_row
from nextclick.engine.engine import Engine
from nextclick.engine.strategies import STRATEGIES, find_strategy
from nextclick.errors import NextclickError
from nextclick.evaluation.counting import CountedLog
from nextclick.evaluation.eligibility import ListingRules
from nextclick.evaluation.encoding import encode_log
from nextclick.evaluation.logged import EVENT, ListMatcher, MatchedLists, read_lists
from nextclick.evaluation.products import Products
from nextclick.evaluation.questions import PLACEMENTS, RERANK, RESULTS, find_questions
from nextclick.evaluation.results import DAY_TYPES, LOGGED, Evaluation, Result
from nextclick.evaluation.runs import LIST_LENGTH, StrategyRun, of_logged, of_simple_methods
from nextclick.evaluation.sales import sold_lines
from nextclick.evaluation.scorer import ListBatch, ListScorer, RunRanks
from nextclick.evaluation.tasks import CLICK_TASKS
from nextclick.events.contract import FUNNEL, CatalogRow
from nextclick.events.frames import records
from nextclick.events.log import Log
from nextclick.settings import EngineSettings

BASELINES = ("vstan-live", "vstan-nightly")

Catalog = Iterable[CatalogRow | Mapping[str, Any]]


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
    log: Log | Iterable[Any],
    strategies: Sequence[str] = ("learned",),
    *,
    catalog: Catalog = (),
    settings: EngineSettings | None = None,
    goal: str = "purchase",
    day_types: bool = False,
    lists: Any = None,
    on_progress: Callable[[str, float], object] = lambda strategy, share: None,
) -> Evaluation:
    """Runs each strategy in turn over a log, and scores its last fifth. The log is an open `read_log`, a data
    frame, or events as `Event`s or mappings.

    `day_types` adds runs that learn from weekdays alone and weekends alone until then. `lists` are another
    recommender's, as `score_lists` takes them. They are scored as `logged`, and all on the same events.
    """
    names = [strategies] if isinstance(strategies, str) else list(dict.fromkeys(strategies))
    check_choices(names, goal)
    trial = Trial(log, catalog, settings, goal)
    scorer, encoded = trial.scorer, trial.scorer.encoded
    matched = None if lists is None else trial.match(lists)
    if matched:
        scorer.limit_to(matched.by_row)

    histories = DAY_TYPES if day_types else ("all",)
    passes = {name: found for name in names if (found := trial.passes(name))}
    if not passes:
        raise NextclickError(
            f"This log has cases only for {', '.join(scorer.scored_tasks())}, which "
            f"{' and '.join(names) or 'no strategy'} cannot answer. Add the strategy learned."
        )
    rows_done, rows = 0, len(encoded) * len(histories) * sum(map(len, passes.values()))

    def run(name: str, history: str) -> tuple[RunRanks, float | None]:
        def advance(count: int) -> None:
            nonlocal rows_done
            rows_done += count
            on_progress(name, rows_done / rows)

        one = StrategyRun(scorer, scorer.history(history), advance)
        batches = itertools.chain.from_iterable(trial.lists(name, kinds, one) for kinds in passes[name])
        return scorer.collect(batches), one.microseconds

    results, ranks = {}, {}
    for name in passes:
        ranks[name], microseconds = run(name, "all")
        results[name] = scorer.result(ranks[name], microseconds)
        for history in histories[1:]:
            results[name].day_types[history] = scorer.scores(run(name, history)[0])
    asked = {task for each in ranks.values() for task in each.ranks if task in PLACEMENTS}
    if matched:
        ranks[LOGGED] = scorer.collect(of_logged(scorer, matched))
        results[LOGGED] = scorer.result(ranks[LOGGED])
    simple = {
        f"simple {name}" if name in results else name: scorer.collect(batches)  # a user's source may share it
        for name, batches in of_simple_methods(scorer, asked).items()
    }

    evaluation = Evaluation(
        results,
        {name: scorer.result(each) for name, each in simple.items()},
        goal,
        events=len(encoded),
        scored_events=len(encoded) - encoded.first_scored,
        left_out=dict(trial.log.left_out.most_common()),
        unmatched_lists=matched.unmatched if matched else None,
        sessions=trial.log.visits,
        items=len(encoded.products),
        started_at=encoded.events["time"][0],
        ended_at=encoded.events["time"][-1],
        curve_ends=scorer.curve_ends,
    )
    _measure_gaps(evaluation, scorer, ranks, simple)
    return evaluation


def score_lists(
    log: Log | Iterable[Any],
    lists: Any,
    *,
    catalog: Catalog = (),
    settings: EngineSettings | None = None,
    goal: str = "purchase",
) -> Result:
    """Scores pairs of an `event_id` and its item ids, best first; or a file or data frame of logged lists.

    They may come in any order. An event's first list counts, and an event with none is a miss.
    """
    check_choices((), goal)
    trial = Trial(log, catalog, settings, goal)
    return trial.scorer.result(trial.scorer.collect(of_logged(trial.scorer, trial.match(lists))))


class Trial:
    """A log and its catalog, with the cases found and ready to be scored."""

    def __init__(
        self,
        log: Log | Iterable[Any],
        catalog: Catalog = (),
        settings: EngineSettings | None = None,
        goal: str = "purchase",
    ) -> None:
        self._settings = settings = settings or EngineSettings()
        rows: Iterable[Any] = records(catalog)
        self._catalog = [row if isinstance(row, CatalogRow) else parse_row(row) for row in rows]
        prices = {row.item_id: row.price for row in self._catalog if row.price is not None}
        self.log = counted = CountedLog(log, settings, self._catalog)
        encoded = encode_log(counted, Products(self._catalog, settings.partial_catalog), settings.time_zone)
        eligibility, sold = ListingRules(encoded), sold_lines(counted.actions(), encoded, prices)
        self.scorer = ListScorer(
            encoded, eligibility, find_questions(counted, encoded, eligibility), sold, goal
        )

    def match(self, lists: Any) -> MatchedLists:
        scorer = self.scorer
        return ListMatcher(self.log, scorer.encoded, scorer.questions).match(read_lists(lists), scorer.wanted)

    def passes(self, name: str) -> list[set[str]]:
        """The kinds of list that the strategy makes, in each of its passes over the log."""
        tasks = set(self.scorer.scored_tasks())
        events = {EVENT} if tasks.intersection(CLICK_TASKS) else set()
        if name in BASELINES:
            placements = set()
        elif name == RERANK:
            placements = {RESULTS}
        else:
            placements = set(PLACEMENTS) - (set() if self._is_the_sites(name) else {RESULTS})
        return [kinds for kinds in (events, placements & tasks) if kinds]

    def lists(self, name: str, kinds: set[str], run: StrategyRun) -> Iterator[ListBatch]:
        if name in BASELINES:
            return run.of_vstan(nightly=name == "vstan-nightly")
        if EVENT in kinds:
            return run.of_engine(self.engine(strategy=name, top=LIST_LENGTH), self.log.actions())
        own = self._is_the_sites(name)
        return run.of_placements(self.engine(strategy=name), self.log.actions(), kinds, None if own else name)

    def engine(self, **settings: Any) -> Engine:
        engine = Engine(replace(self._settings, **settings))
        engine.update_catalog(self._catalog)
        return engine

    def _is_the_sites(self, name: str) -> bool:
        """Such a strategy stands for all that a site gets, whichever strategy a placement has of its own."""
        return name in (self._settings.strategy, EngineSettings().strategy)


def _measure_gaps(
    evaluation: Evaluation, scorer: ListScorer, ranks: dict[str, RunRanks], simple: dict[str, RunRanks]
) -> None:
    for task in evaluation.tasks:
        entries, (best, *others) = evaluation.entries(task), evaluation.ranking(task)
        runs = simple | ranks
        for name in others:
            if gap := scorer.gap(task, runs[best], runs[name]):
                entries[name].behind[task] = gap
    for name, result in evaluation.results.items():
        if result.sales and name != LOGGED and LOGGED in ranks:
            result.sales.ahead = scorer.sales_gap(ranks[name], ranks[LOGGED])
