"""One engine, driven over a log from start to end."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from nextclick.engine.engine import Engine
from nextclick.engine.output import Output
from nextclick.events.contract import Reject, Session
from nextclick.events.log import Log
from nextclick.events.rules import RuleChange
from nextclick.hosts.replay.writers import list_writer, record_writer
from nextclick.rules.files import Timeline


@dataclass(frozen=True)
class Destinations:
    lists: Path | None = None
    sessions: Path | None = None
    rejects: Path | None = None


@dataclass
class Totals:
    lists: int = 0
    sessions: int = 0
    redeliveries: int = 0


def replay(
    log: Log,
    engine: Engine,
    destinations: Destinations,
    rules: Iterable[RuleChange] = (),
    on_events: Callable[[int], object] = lambda _: None,
) -> Totals:
    """Rows that the engine refuses join the log's own count of what was set aside."""
    totals, timeline = Totals(), Timeline(rules)
    with record_writer(destinations.rejects, Reject) as write_rejects:
        for rejects in log.rejects():
            write_rejects(rejects)
        if not log.total:  # the rejects say why; an empty file of lists would only hide it
            return totals
        with (
            list_writer(destinations.lists) as write_lists,
            record_writer(destinations.sessions, Session) as write_sessions,
        ):

            def keep(output: Output) -> None:
                write_lists(output)
                write_sessions(output.sessions if destinations.sessions else ())
                write_rejects(output.rejects)
                log.take_back(output.rejects)
                totals.lists += len(output.positions)
                totals.sessions += len(output.closed)
                totals.redeliveries += output.redeliveries

            for events in log.events():
                for changes, run in timeline.split(events):
                    if changes:
                        engine.update_rules(changes)
                    keep(engine.process(run))
                on_events(len(events))
            keep(engine.close_sessions())
    return totals
