"""The events of a log that count, each with its visit, as `nextclick.analytics.definitions` has it."""

import itertools
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from nextclick.analytics.definitions import counts, is_visit
from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Event, Session
from nextclick.events.counting import LARGEST_VALUE, revenue_of
from nextclick.events.frames import as_events
from nextclick.events.log import BATCH_ROWS, Log
from nextclick.settings import EngineSettings

# They are about lists. How often a site asks for one, or shows one, must not change what is scored.
ABOUT_LISTS = frozenset({"request", "impression"})
CRAWLER, REPEATED, NO_CONSENT = "from crawlers", "sent again", "without consent"
IMPLAUSIBLE, REFUSED = "implausible", "refused by the engine"
SURPLUS = "from an address with too many sessions"
_LEFT_OUT = -1


@dataclass(slots=True)
class _Unclosed:
    number: int
    places: list[int] = field(default_factory=list)  # of its events in the log


class CountedLog:
    """Iterate, as often as needed, for a session's number and an event.

    `visits` counts the visits, and `left_out` the other events by cause.
    """

    def __init__(
        self, log: Log | Iterable[Any], settings: EngineSettings, catalog: Iterable[CatalogRow]
    ) -> None:
        self.visits, self.left_out = 0, Counter[str]()
        self._log = log if isinstance(log, Log) else _in_order(as_events(log))
        self._sessions = array("i")  # by place in the log
        self._shortened: dict[int, Event] = {}  # orders without the lines that they repeat
        self._unclosed: dict[str, _Unclosed] = {}

        # Only an engine knows a crawler by its pace, a redelivery, or an order's repeated lines.
        engine = Engine(EngineSettings(top=1, strategy="recent", max_items=settings.max_items))
        engine.update_catalog(CatalogRow(row.item_id, price=row.price, group=row.group) for row in catalog)
        events = self._all_events()
        while batch := list(itertools.islice(events, BATCH_ROWS)):
            self._add(batch, engine)
        self._close(engine.close_sessions().sessions)
        self.left_out = +self.left_out

    def __iter__(self) -> Iterator[tuple[int, Event]]:
        shortened = self._shortened
        for place, (session, event) in enumerate(zip(self._sessions, self._all_events(), strict=True)):
            if session != _LEFT_OUT:
                yield session, shortened.get(place, event)

    def actions(self) -> Iterator[Event]:
        """One event for each row of the encoded log."""
        return (_plain(event) for _, event in self if event.type not in ABOUT_LISTS)

    def _all_events(self) -> Iterator[Event]:
        log = self._log
        return itertools.chain.from_iterable(log.events()) if isinstance(log, Log) else iter(log)

    def _add(self, batch: list[Event], engine: Engine) -> None:
        given = [(place, event) for place, event in enumerate(batch, len(self._sessions)) if event.consent]
        output = engine.process([_answerable(event) for _, event in given])
        self._sessions.extend([_LEFT_OUT] * len(batch))
        self.left_out[NO_CONSENT] += len(batch) - len(given)
        self.left_out[REPEATED] += output.redeliveries
        self.left_out[REFUSED] += len(output.rejects)
        for index, session_id, kept in zip(
            output.positions, output.session_ids, output.answered, strict=True
        ):
            place, event = given[index]
            session = self._unclosed.get(session_id) or self._unclosed.setdefault(
                session_id, _Unclosed(place)
            )
            session.places.append(place)
            if event.value and not abs(revenue_of(event)) <= LARGEST_VALUE:
                self.left_out[IMPLAUSIBLE] += 1
                continue
            if event.order_id and event.type not in ABOUT_LISTS:
                if kept.type == "request":
                    self.left_out[REPEATED] += 1
                    continue
                if (kept.item_id, kept.item_ids, kept.value) != (event.item_id, event.item_ids, event.value):
                    self._shortened[place] = replace(kept, event_id=event.event_id)
            self._sessions[place] = session.number
        self._close(output.sessions)

    def _close(self, sessions: list[Session]) -> None:
        for session in sessions:
            self.visits += is_visit(session)
            places, cause = self._unclosed.pop(session.session_id).places, CRAWLER
            if session.surplus:
                cause = SURPLUS
            elif counts(session):
                places, cause = [places[number - 1] for number in session.implausible or ()], IMPLAUSIBLE
            for place in places:
                self.left_out[cause] += self._sessions[place] != _LEFT_OUT
                self._sessions[place] = _LEFT_OUT


def _in_order(events: list[Event]) -> list[Event]:
    for number, event in enumerate(events, 1):
        if event.timestamp is None:
            raise NextclickError(f"Event {number} has no timestamp. An evaluation needs one on each event.")
        if event.timestamp.tzinfo is None:
            events[number - 1] = replace(event, timestamp=event.timestamp.replace(tzinfo=UTC))
    return sorted(events, key=attrgetter("timestamp"))


def _plain(event: Event) -> Event:
    """A logged scenario, option or page would override the strategy and length under test."""
    if event.scenario or event.options or event.page_id:
        return replace(event, scenario=None, options=None, page_id=None)
    return event


def _answerable(event: Event) -> Event:
    """The engine names the session only of an event that it answers."""
    return _plain(replace(event, type="request", item_ids=None) if event.type in ABOUT_LISTS else event)
