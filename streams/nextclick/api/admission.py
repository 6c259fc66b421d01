"""Restricts an event by who sends it and by whether the visitor consents."""

import time
from collections import OrderedDict
from secrets import token_hex

from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.events.fields import FIELDS
from nextclick.events.rules import CRITIQUE, ListOptions
from nextclick.events.values import Invalid
from nextclick.hosts.backend import Backend, check_storable
from nextclick.rules.rulebook import SHIPPED_SCENARIOS

SHORTEST_ID = 16
MOST_LIST_KINDS = 200
_IDLE_SECONDS = 600


class Forbidden(Invalid):
    """Refused only because the admin token is missing."""


def check_id(visitor_id: str) -> None:
    """Whoever knows an id may read its lists, so it must be one that nobody can guess."""
    if len(visitor_id) < SHORTEST_ID:
        raise Forbidden(
            "visitor_id is too short",
            f"use a random one of {SHORTEST_ID} characters or more, such as a UUID, or send the admin token",
        )


class Admission:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._last_used: OrderedDict[tuple[str | None, ListOptions | None], float] = OrderedDict()

    def admit(self, event: Event, *, trusted: bool) -> Event:
        """Raises `Invalid`. It may change the event that it is given."""
        if not event.consent:
            event = _anonymous(event)
        if not trusted:
            self._restrict(event)
        if event.options:
            _check_options(event.options)
        return event

    def _restrict(self, event: Event) -> None:
        check_id(event.visitor_id)
        if event.user_id is not None:
            raise Forbidden(
                "user_id needs the admin token", "send this event from your server, or leave it out"
            )
        if options := event.options:
            # New filters and each critique cost the engine a pass over the catalog; a hybrid, several lists.
            if options.filters is not None:
                raise Forbidden("options.filters needs the admin token", "or put the filters in a scenario")
            if options.strategy == CRITIQUE or "(" in (options.strategy or ""):
                raise Forbidden("options.strategy needs the admin token", "for a critique or a hybrid")
        event.timestamp = None  # its arrival dates it
        if not self._is_defined(event.scenario) and not self._has_room((event.scenario, None)):
            event.scenario = None
        if options and not self._has_room((event.scenario, options)):
            event.options = None

    def _is_defined(self, scenario: str | None) -> bool:
        return scenario is None or scenario in SHIPPED_SCENARIOS or scenario in self._backend.rules

    def _has_room(self, list_kind: tuple[str | None, ListOptions | None]) -> bool:
        """The engine makes a plan for each scenario and options. A site has a few, and keeps using them."""
        last_used, now = self._last_used, time.monotonic()
        if last_used.pop(list_kind, None) is None and len(last_used) >= MOST_LIST_KINDS:
            if now - next(iter(last_used.values())) < _IDLE_SECONDS:
                return False
            last_used.popitem(last=False)
        last_used[list_kind] = now
        return True


def _anonymous(event: Event) -> Event:
    kept = {field.name: getattr(event, field.name) for field in FIELDS if field.spec.anonymous}
    return Event(f"once-{token_hex(16)}", event.type, event.timestamp, consent=False, **kept)


def _check_options(options: ListOptions) -> None:
    try:
        check_storable(options)
        if options.strategy:
            find_strategy(options.strategy)
    except NextclickError as error:
        raise Invalid("options is not valid", str(error)) from None
