"""One pass of one strategy over a log. Each gives the scorer rows and their encoded lists."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from nextclick.engine.engine import Engine
from nextclick.evaluation.encoding import Ints, Mask
from nextclick.evaluation.scorer import ListScorer
from nextclick.evaluation.vstan import Vstan
from nextclick.events.contract import Event, ShownList

LIST_LENGTH = 40  # leaves 20 once the items that a session has seen are taken out
_BATCH = 2000


class StrategyRun:
    """Feeds the `given` rows to a model, and times it over the scored part, when it is warm and full."""

    def __init__(self, scorer: ListScorer, given: Mask, on_rows: Callable[[int], object]) -> None:
        self._scorer, self._given, self._on_rows = scorer, given, on_rows
        self._seconds = 0.0

    @property
    def microseconds(self) -> float:
        encoded = self._scorer.encoded
        return self._seconds * 1e6 / (len(encoded) - encoded.first_scored)

    def of_engine(self, engine: Engine, events: Iterator[Event]) -> Iterator[tuple[Ints, Ints]]:
        recent: dict[str | None, Sequence[str]] = {}
        for rows in self._batches():
            given = self._given[rows]
            batch = list(itertools.compress(itertools.islice(events, len(rows)), given.tolist()))
            # A logged scenario or option would override the strategy and length under test.
            batch = [replace(e, scenario=None, options=None) if e.scenario or e.options else e for e in batch]
            with self._timed(rows):
                lists = engine.process(batch).lists
            rows = rows[given]
            wanted = self._scorer.wanted[rows]
            answers = itertools.compress(_one_each(batch, lists, recent), wanted.tolist())
            yield rows[wanted], self._scorer.encode(list(answers))
            recent = {shown.event_id: shown.item_ids for shown in lists} or recent

    def of_vstan(self, nightly: bool) -> Iterator[tuple[Ints, Ints]]:
        model = Vstan(self._scorer.encoded, self._scorer.tasks, self._given, nightly)
        for rows in self._batches():
            wanted = rows[self._given[rows] & self._scorer.wanted[rows]]
            with self._timed(rows):
                lists = model.lists(wanted, LIST_LENGTH)
            yield wanted, lists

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
            self._seconds += time.process_time() - started


def _one_each(
    events: list[Event], lists: list[ShownList], earlier: dict[str | None, Sequence[str]]
) -> list[Sequence[str]]:
    """A list for each event. The engine answers no impression; a redelivery shares the first's list."""
    if len(lists) == len(events):
        return [shown.item_ids for shown in lists]
    answers: list[Sequence[str]] = []
    known, waiting = dict(earlier), lists[::-1]
    for event in events:
        if event.type != "impression" and waiting and event.event_id in (None, waiting[-1].event_id):
            known[event.event_id] = waiting.pop().item_ids
        answers.append(() if event.type == "impression" else known.get(event.event_id, ()))
    return answers
