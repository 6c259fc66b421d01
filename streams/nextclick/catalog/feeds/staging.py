"""Fetches and checks a whole feed before anything changes.

A server runs this as a process of its own, so that parsing and any sentence model cost it no memory and
delay no list.
"""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import IO

import msgspec
from msgspec import Struct

from nextclick.catalog.feeds.download import Validators, fetched
from nextclick.catalog.feeds.spool import write_spool
from nextclick.catalog.rows import CatalogFiles
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.settings import InputSettings


class FeedRequest(Struct):
    """`name` stands for a temporary file in messages. With `known`, a feed that is as it was is not read."""

    source: str
    settings: InputSettings
    most_rows: int
    name: str | None = None
    known: Validators | None = None


class StagedFeed(Struct):
    digest: str
    summary: str
    validators: Validators
    next_change: datetime | None
    lacks_line_end: bool


def stage(request: FeedRequest, spool: IO[bytes]) -> StagedFeed | None:
    """Writes the rows to `spool`. None if the feed is as it was."""
    with fetched(request.source, request.known, request.name) as found:
        if not found.files:
            return None
        files = CatalogFiles(found.files, request.settings)

        def rows() -> Iterator[CatalogRow]:
            for number, row in enumerate(files):
                if number == request.most_rows:
                    raise NextclickError(f"{files.name} has over {number:,} rows. Raise engine.max_items.")
                yield row

        digest, reader = write_spool(rows(), spool), files.reader
    return StagedFeed(
        digest, files.summary(), found.validators, reader.clock.next_change, reader.lacks_line_end
    )


async def stage_apart(request: FeedRequest, spool: IO[bytes]) -> StagedFeed | None:
    """As `stage`, in another process. The request goes by a pipe, as its URL may hold a password."""
    command = [sys.executable, "-P", "-m", __name__, str(spool.fileno())]
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, pass_fds=[spool.fileno()])
    try:
        answer, _ = await child.communicate(msgspec.json.encode(request))
    finally:
        with suppress(ProcessLookupError):
            child.terminate()
        await child.wait()
    if child.returncode:
        raise NextclickError(
            f"Reading the feed ended with the status {child.returncode}. See the server's log."
        )
    staged: StagedFeed | str | None = msgspec.json.decode(answer, type=StagedFeed | str | None)
    if isinstance(staged, str):
        raise NextclickError(staged)
    return staged


def _main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(1))  # so that temporary files are deleted
    os.nice(5)
    gc.set_threshold(100_000)  # rows make no cycles
    with open(int(sys.argv[1]), "wb") as spool:
        try:
            answer: object = stage(msgspec.json.decode(sys.stdin.buffer.read(), type=FeedRequest), spool)
        except NextclickError as error:
            answer = str(error).encode(errors="backslashreplace").decode()
    sys.stdout.buffer.write(msgspec.json.encode(answer))


if __name__ == "__main__":
    _main()
