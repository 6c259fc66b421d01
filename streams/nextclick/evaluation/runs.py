"""One pass of one strategy over a log. Each gives the judge rows and their encoded lists."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from nextclick.engine.engine import Engine
from nextclick.evaluation.judge import Judge
from nextclick.evaluation.trail import Ints, Mask
from nextclick.evaluation.vstan import Vstan
from nextclick.events.contract import Event, ShownList

LIST_LENGTH = 40  # leaves 20 once the items that a session has seen are taken out
_BATCH = 2000


class StrategyRun:
    """Feeds the `given` rows to a model, and times it over the scored part, when it is warm and full."""

    def __init__(self, judge: Judge, given: Mask, on_rows: Callable[[int], object]) -> None:
        self._judge, self._given, self._on_rows = judge, given, on_rows
        self._seconds = 0.0

    @property
    def microseconds(self) -> float:
        trail = self._judge.trail
        return self._seconds * 1e6 / (len(trail) - trail.first_scored)

    def of_engine(self, engine: Engine, events: Iterator[Event]) -> Iterator[tuple[Ints, Ints]]:
        recent: dict[str | None, Sequence[str]] = {}
        for rows in self._batches():
            given = self._given[rows]
            batch = list(itertools.compress(itertools.islice(events, len(rows)), given.tolist()))
            batch = [_plain(event) if event.scenario or event.options else event for event in batch]
            with self._timed(rows):
                lists = engine.process(batch).lists
            rows = rows[given]
            wanted = self._judge.wanted[rows]
            answers = itertools.compress(_one_each(batch, lists, recent), wanted.tolist())
            yield rows[wanted], self._judge.encode(list(answers))
            recent = {shown.event_id: shown.item_ids for shown in lists} or recent

    def of_vstan(self, nightly: bool) -> Iterator[tuple[Ints, Ints]]:
        model = Vstan(self._judge.trail, self._judge.tasks, self._given, nightly)
        for rows in self._batches():
            wanted = rows[self._given[rows] & self._judge.wanted[rows]]
            with self._timed(rows):
                lists = model.lists(wanted, LIST_LENGTH)
            yield wanted, lists

    def _batches(self) -> Iterator[Ints]:
        trail = self._judge.trail
        cuts = sorted({*range(0, len(trail), _BATCH), trail.first_scored, len(trail)})
        for start, end in itertools.pairwise(cuts):
            yield np.arange(start, end, dtype=np.int32)
            self._on_rows(end - start)

    @contextmanager
    def _timed(self, rows: Ints) -> Iterator[None]:
        started = time.process_time()
        yield
        if rows[0] >= self._judge.trail.first_scored:
            self._seconds += time.process_time() - started


def _plain(event: Event) -> Event:
    """A logged scenario or option would choose the strategy and length in our place."""
    return replace(event, scenario=None, options=None)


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
