"""`nextclick upload`."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING, Annotated

import typer

from nextclick.cli.options import Config, EventFiles
from nextclick.errors import NextclickError

if TYPE_CHECKING:
    from nextclick.events.contract import Event

_BODY_BYTES = 500_000  # proxies commonly refuse more than 1 MB
_ANSWER_SECONDS = 60


def upload(
    events: EventFiles,
    key: Annotated[str, typer.Option(envvar="NEXTCLICK_KEY", help="A server key, or the admin token.")] = "",
    server: Annotated[str, typer.Option(help="The address of `nextclick serve`.")] = "http://127.0.0.1:8000",
    config: Config = None,
) -> None:
    """Send files of events to a running server over HTTP, in order of time."""
    from rich.console import Console
    from rich.progress import track

    from nextclick.events.log import read_log
    from nextclick.settings import load_settings

    if not re.fullmatch("[!-~]+", key := key.strip()):
        raise NextclickError("A key is needed. Set NEXTCLICK_KEY to a server key, or to the admin token.")
    console = Console(stderr=True)
    with read_log(events, load_settings(config).input) as log:
        stream = chain.from_iterable(log.events())
        shown = track(
            stream, "Sending", log.total, console=console, transient=True, disable=not console.is_terminal
        )
        refused = _post_all(server.rstrip("/"), key, _bodies(_with_ids(shown)))
    print(log.summary(), file=sys.stderr)
    for reason, count in refused.most_common():
        print(f"The server refused {count:,}: {reason}", file=sys.stderr)
    if refused.total() == log.total:
        raise NextclickError("The server took no event. The console's Rejects page has examples.")
    print(f"Sent {log.total - refused.total():,} events to {server}.")


def _with_ids(events: "Iterable[Event]") -> "Iterator[Event]":
    """With an id, an event that is sent again counts once: after a failure, or in an overlapping export."""
    for moment, together in groupby(events, lambda event: event.timestamp):
        assert moment
        earlier = Counter[str]()
        for event in together:
            earlier[event.visitor_id] += 1
            event.event_id = event.event_id or f"{moment.timestamp()}-{earlier[event.visitor_id]}"
            yield event


def _bodies(events: "Iterable[Event]") -> Iterator[bytes]:
    import msgspec

    from nextclick.events.limits import BATCH_EVENTS

    batch: list[bytes] = []
    size = 0
    for text in map(msgspec.json.Encoder().encode, events):
        if len(batch) == BATCH_EVENTS or size > _BODY_BYTES:
            yield b"[%b]" % b",".join(batch)
            batch, size = [], 0
        batch.append(text)
        size += len(text)
    yield b"[%b]" % b",".join(batch)


def _post_all(server: str, key: str, bodies: Iterable[bytes]) -> Counter[str]:
    """Counts the refused events by reason."""
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    retry = Retry(8, connect=1, backoff_factor=0.5, status_forcelist=(502, 503, 504), allowed_methods=None)
    headers, refused = {"Authorization": f"Bearer {key}"}, Counter[str]()
    with requests.Session() as session:
        session.mount(server, HTTPAdapter(max_retries=retry))
        for body in bodies:
            try:
                response = session.post(f"{server}/v1/events", body, headers=headers, timeout=_ANSWER_SECONDS)
                answer = response.json()
            except requests.RequestException as error:
                raise NextclickError(
                    f"Cannot send to {server}: {error}. Check --server, and run this again."
                ) from None
            if "rejected" not in answer:
                raise NextclickError(f"{server} answered {response.status_code}: {answer.get('error')}")
            refused.update(each["reason"] for each in answer["rejected"])
    return refused
