"""One pass of one recommender over a log. Each gives the scorer its encoded lists, batch by batch."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from nextclick.engine.engine import Engine
from nextclick.evaluation.encoding import Ints, Mask
from nextclick.evaluation.logged import EVENT, MatchedLists
from nextclick.evaluation.products import NO_ITEM
from nextclick.evaluation.questions import Question
from nextclick.evaluation.scorer import ListBatch, ListScorer
from nextclick.evaluation.simple import METHODS, SimpleMethods
from nextclick.evaluation.vstan import UNTUNED, Vstan, VstanSettings
from nextclick.events.contract import Event

LIST_LENGTH = 40  # leaves 20 once the items that a session has seen are taken out
_BATCH = 2000


class StrategyRun:
    """Feeds the `given` rows to a model, and times it over the scored part, when it is warm and full."""

    def __init__(self, scorer: ListScorer, given: Mask, on_rows: Callable[[int], object]) -> None:
        self._scorer, self._given, self._on_rows = scorer, given, on_rows
        self._seconds: float | None = None

    @property
    def microseconds(self) -> float | None:
        encoded = self._scorer.encoded
        return self._seconds and self._seconds * 1e6 / (len(encoded) - encoded.first_scored)

    def of_engine(self, engine: Engine, events: Iterator[Event]) -> Iterator[ListBatch]:
        for rows in self._batches():
            given = self._given[rows]
            batch = list(itertools.compress(itertools.islice(events, len(rows)), given.tolist()))
            with self._timed(rows):
                output = engine.process(batch)
            answered = rows[given][output.positions]
            wanted = self._scorer.wanted[EVENT][answered]
            lists = [shown.item_ids for shown in itertools.compress(output.lists, wanted.tolist())]
            yield ListBatch(EVENT, answered[wanted], self._scorer.encoded.products.encode(lists))

    def of_placements(
        self, engine: Engine, events: Iterator[Event], tasks: set[str], strategy: str | None
    ) -> Iterator[ListBatch]:
        """Asks all through the log, as a site would. These requests must not disturb the next click's run."""
        scorer, questions_at = self._scorer, defaultdict(list)
        for question in self._scorer.questions:
            if question.task in tasks:
                questions_at[question.asked_at].append(question)
        for rows in self._batches():
            batch: list[Event] = []
            asked: dict[int, Question] = {}
            numbered = zip(rows.tolist(), events, strict=False)
            for row, event in itertools.compress(numbered, self._given[rows].tolist()):
                batch.append(event)
                place = len(batch) - 1
                for question in questions_at.get(row, ()):
                    at, wanted = (
                        len(batch) if question.after else place,
                        scorer.wanted[question.task][question.row],
                    )
                    batch.insert(at, question.request(event, strategy, LIST_LENGTH if wanted else None))
                    place += not question.after
                    if wanted:
                        asked[at] = question
            output = engine.process(batch)
            answers = [
                (asked[at], shown)
                for at, shown in zip(output.positions, output.lists, strict=True)
                if at in asked
            ]
            for task in tasks:
                yield _encoded(
                    scorer, task, {q.row: shown.item_ids for q, shown in answers if q.task == task}
                )

    def of_vstan(self, nightly: bool, settings: VstanSettings = UNTUNED) -> Iterator[ListBatch]:
        model = Vstan(self._scorer.encoded, self._scorer.tasks, self._given, nightly, settings)
        for rows in self._batches():
            wanted = rows[self._given[rows] & self._scorer.wanted[EVENT][rows]]
            with self._timed(rows):
                lists = model.lists(wanted, LIST_LENGTH)
            yield ListBatch(EVENT, wanted, lists)

    def _batches(self) -> Iterator[Ints]:
        encoded = self._scorer.encoded
        cuts = sorted({*range(0, len(encoded), _BATCH), encoded.first_scored, len(encoded)})
        for start, end in itertools.pairwise(cuts):
            yield np.arange(start, end, dtype=np.int32)
            self._on_rows(end - start)

    @contextmanager
    def _timed(self, rows: Ints) -> Iterator[None]:
        started = time.process_time()
        yield
        if rows[0] >= self._scorer.encoded.first_scored:
            self._seconds = (self._seconds or 0) + time.process_time() - started


def of_logged(scorer: ListScorer, lists: MatchedLists) -> Iterator[ListBatch]:
    for kind, by_row in lists.by_row.items():
        pairs = iter(by_row.items())
        while batch := dict(itertools.islice(pairs, _BATCH)):
            yield _encoded(scorer, kind, batch)


def of_simple_methods(scorer: ListScorer, tasks: set[str]) -> dict[str, list[ListBatch]]:
    """All in one pass, since they share their counts."""
    model, found = SimpleMethods(scorer.encoded, scorer.eligibility, LIST_LENGTH), defaultdict(list)
    wanted = (each for each in scorer.questions if each.task in tasks and scorer.wanted[each.task][each.row])
    while questions := list(itertools.islice(wanted, _BATCH)):
        lists: dict[tuple[str, str], dict[int, Ints]] = defaultdict(dict)
        for question in questions:
            for name, items in model.lists(question):
                lists[name, question.task][question.row] = items
        for (name, task), by_row in lists.items():
            matrix = np.full((len(by_row), LIST_LENGTH), NO_ITEM, dtype=np.int32)
            for out, items in zip(matrix, by_row.values(), strict=True):
                out[: len(items)] = items
            found[name].append(ListBatch(task, np.fromiter(by_row, np.int32), matrix))
    return {name: found[name] for name in METHODS if name in found}


def _encoded(scorer: ListScorer, kind: str, by_row: Mapping[int, Sequence[str]]) -> ListBatch:
    return ListBatch(
        kind, np.fromiter(by_row, np.int32), scorer.encoded.products.encode(list(by_row.values()))
    )
