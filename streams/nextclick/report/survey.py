"""Cuts a log into sessions, with the engine itself, and sums them up."""

from collections import Counter
from collections.abc import Callable, Iterator
from zoneinfo import ZoneInfo

from nextclick.engine.engine import Engine
from nextclick.events.contract import Reject, Session
from nextclick.events.log import Log
from nextclick.report.analyst import summarise
from nextclick.settings import EngineSettings

REDELIVERY = "event repeats an earlier one with the same event_id"


class Survey:
    """`rows` equals the `accepted` plus all that are `set_aside`. `types` counts the events of each type."""

    def __init__(
        self, log: Log, settings: EngineSettings, on_events: Callable[[int], object] = lambda _: None
    ) -> None:
        self.zone = ZoneInfo(settings.time_zone)
        self.types: Counter[str] = Counter()
        self.rows, self.set_aside = log.rows, Counter(log.set_aside)
        self.examples: dict[str, Reject] = dict(log.examples)
        self.summary = summarise(self._sessions(log, Engine(settings), on_events), self.zone)
        self.accepted = self.rows - self.set_aside.total()

    def _sessions(
        self, log: Log, engine: Engine, on_events: Callable[[int], object]
    ) -> Iterator[list[Session]]:
        for events, _ in log:
            self.types.update([event.type for event in events])
            output = engine.learn(events)
            for reject in output.rejects:
                self.set_aside[reject.reason] += 1
                self.examples.setdefault(reject.reason, reject)
            if output.redeliveries:
                self.set_aside[REDELIVERY] += output.redeliveries
            yield output.sessions
            on_events(len(events))
        yield engine.close_sessions().sessions
