"""Sums up sessions in a second process, since analysing them takes as long as cutting the log into them."""

import gc
import multiprocessing
import signal
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from zoneinfo import ZoneInfo

import msgspec

from nextclick.analytics.facts import analyse
from nextclick.analytics.summary import Summary
from nextclick.errors import NextclickError
from nextclick.events.contract import Session

_END = b""


def summarise(batches: Iterable[list[Session]], zone: ZoneInfo) -> Summary:
    """Its hours are those of the site's clock, which in some zones begin at half past in UTC."""
    context = multiprocessing.get_context("spawn")  # the file readers have threads, which a fork would break
    ours, theirs = context.Pipe()
    analyst = context.Process(target=_work, args=(theirs, zone), daemon=True)
    analyst.start()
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
        analyst.join()
    return summary


def _work(parent: Connection, zone: ZoneInfo) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the pipe closes
    gc.disable()  # nothing here makes a cycle
    summary, decode = Summary(), msgspec.msgpack.Decoder(list[Session]).decode
    with suppress(EOFError, OSError):
        while (batch := parent.recv_bytes()) != _END:
            for session in decode(batch):
                facts, local = analyse(session), session.started_at.astimezone(zone)
                facts.hour = session.started_at - (local - local.replace(minute=0, second=0, microsecond=0))
                facts.keywords = []
                summary.add(facts)
            summary.trim()
        parent.send(summary)
