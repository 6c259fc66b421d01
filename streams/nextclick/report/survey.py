"""Cuts a log into sessions, with the engine itself, and sums them up."""

from collections import Counter
from collections.abc import Callable, Iterable
from zoneinfo import ZoneInfo

from nextclick.engine.engine import Engine
from nextclick.engine.output import Output
from nextclick.engine.settings import EngineSettings
from nextclick.events.contract import Reject
from nextclick.events.log import Log
from nextclick.stores.facts import analyse
from nextclick.stores.summary import Summary

REDELIVERY = "event repeats an earlier one with the same event_id"


class Survey:
    """`rows` equals the `accepted` plus all that are `set_aside`. `types` counts the events of each type."""

    def __init__(
        self, log: Log, settings: EngineSettings, on_events: Callable[[int], object] = lambda _: None
    ) -> None:
        self.zone = ZoneInfo(settings.time_zone)
        self.summary = Summary()
        self.types: Counter[str] = Counter()
        self.rows, self.set_aside = log.rows, Counter(log.set_aside)
        self.examples: dict[str, Reject] = dict(log.examples)
        for output in self._outputs(log, Engine(settings), on_events):
            self._count(output)
        self.accepted = self.rows - self.set_aside.total()

    def _outputs(self, log: Log, engine: Engine, on_events: Callable[[int], object]) -> Iterable[Output]:
        for events, _ in log:
            self.types.update([event.type for event in events])
            yield engine.learn(events)
            on_events(len(events))
        yield engine.close_sessions()

    def _count(self, output: Output) -> None:
        for session in output.sessions:
            facts = analyse(session)
            # The hour on the site's clock, which in some zones begins at half past in UTC.
            local = session.started_at.astimezone(self.zone)
            facts.hour = session.started_at - (local - local.replace(minute=0, second=0, microsecond=0))
            facts.keywords = []
            self.summary.add(facts)
        self.summary.trim()
        for reject in output.rejects:
            self.set_aside[reject.reason] += 1
            self.examples.setdefault(reject.reason, reject)
        if output.redeliveries:
            self.set_aside[REDELIVERY] += output.redeliveries
