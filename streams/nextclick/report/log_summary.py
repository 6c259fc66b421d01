"""Cuts a log into sessions, with the engine itself, and sums them up."""

import gc
import multiprocessing
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from zoneinfo import ZoneInfo

import msgspec

from nextclick.analytics.facts import analyse
from nextclick.analytics.summary import Summary
from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Reject, Session
from nextclick.events.log import Log
from nextclick.settings import EngineSettings

REDELIVERY = "event repeats an earlier one with the same event_id"
_END = b""


class LogSummary:
    """`rows` equals the `accepted` plus all that are `set_aside`."""

    def __init__(
        self,
        log: Log,
        settings: EngineSettings,
        on_events: Callable[[int], object] = lambda _: None,
        catalog: Iterable[CatalogRow] = (),
    ) -> None:
        engine = Engine(settings)
        engine.update_catalog(catalog)  # its prices bear on which orders are believed
        self.zone = ZoneInfo(settings.time_zone)
        self.rows, self.set_aside = log.rows, Counter(log.set_aside)
        self.examples: dict[str, Reject] = dict(log.examples)
        self.summary = _summarise(self._sessions(log, engine, on_events), self.zone)
        self.accepted = self.rows - self.set_aside.total()

    def _sessions(
        self, log: Log, engine: Engine, on_events: Callable[[int], object]
    ) -> Iterator[list[Session]]:
        for events, _ in log:
            output = engine.learn(events, practise=True)
            for reject in output.rejects:
                self.set_aside[reject.reason] += 1
                self.examples.setdefault(reject.reason, reject)
            if output.redeliveries:
                self.set_aside[REDELIVERY] += output.redeliveries
            yield output.sessions
            on_events(len(events))
        yield engine.close_sessions().sessions


def _summarise(batches: Iterable[list[Session]], zone: ZoneInfo) -> Summary:
    """In a second process, since analysing sessions takes as long as cutting the log into them."""
    context = multiprocessing.get_context("spawn")  # the file readers have threads, which a fork would break
    ours, theirs = context.Pipe()
    child = context.Process(target=_work, args=(theirs, zone), daemon=True)
    child.start()
    theirs.close()
    try:
        for sessions in batches:
            ours.send_bytes(msgspec.msgpack.encode(sessions))
        ours.send_bytes(_END)
        summary: Summary = ours.recv()
    except (EOFError, ConnectionError):
        raise NextclickError("The process that analyses sessions has ended. Check the memory.") from None
    finally:
        ours.close()
        child.join()
    return summary


def _work(parent: Connection, zone: ZoneInfo) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the pipe closes
    gc.disable()  # nothing here makes a cycle
    summary, decode = Summary(), msgspec.msgpack.Decoder(list[Session]).decode
    with suppress(EOFError, OSError):
        while (batch := parent.recv_bytes()) != _END:
            for session in decode(batch):
                facts, local = analyse(session), session.started_at.astimezone(zone)
                # The hours of the site's clock, which in some zones begin at half past in UTC.
                facts.hour = session.started_at - (local - local.replace(minute=0, second=0, microsecond=0))
                facts.keywords = []
                summary.add(facts)
            summary.trim()
        parent.send(summary)
