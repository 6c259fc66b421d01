"""Restricts an event by who sends it and by whether the visitor consents."""

import time
from collections import OrderedDict
from dataclasses import dataclass, field
from secrets import token_hex

from nextclick.api.pseudonyms import Pseudonyms
from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events.contract import USER_PREFIX, Event
from nextclick.events.cost import event_cost
from nextclick.events.fields import FIELDS
from nextclick.events.rules import CRITIQUE, ListOptions
from nextclick.events.values import Invalid
from nextclick.hosts.backend import Backend, check_storable
from nextclick.rules.rulebook import SHIPPED_SCENARIOS

SHORTEST_ID = 16
MOST_LIST_KINDS = 200
NEW_KINDS_A_REQUEST = 8
NEW_KIND_COST = 20  # in clicks
_IDLE_SECONDS = 600


class Forbidden(Invalid):
    """Refused only because the caller has no key."""


@dataclass(slots=True)
class Caller:
    """Of one request. `network` is None with a key; `cost` sums, in clicks, what was admitted without."""

    network: str | None
    new_kinds_left: int
    cost: int = 0
    sender: str | None = None
    page_salts: dict[str, str] = field(default_factory=dict)


def check_id(visitor_id: str) -> None:
    """Whoever knows an id may read its lists, so it must be one that nobody can guess."""
    if visitor_id.startswith(USER_PREFIX):
        raise Forbidden("a user's id needs a key", f"{USER_PREFIX} begins one; send the device's visitor_id")
    if len(visitor_id) < SHORTEST_ID:
        raise Forbidden(
            "visitor_id is too short",
            f"use a random one of {SHORTEST_ID} characters or more, such as a UUID, or send a key",
        )


class Admission:
    def __init__(self, backend: Backend, pseudonyms: Pseudonyms) -> None:
        self._backend, self._pseudonyms = backend, pseudonyms
        self._last_used: OrderedDict[tuple[str | None, ListOptions | None], float] = OrderedDict()

    def admit(self, event: Event, caller: Caller) -> Event:
        """Raises `Invalid`. It may change the event that it is given."""
        if not event.consent:
            event = self._anonymous(event, caller)
        event.sender = None
        if event.options:
            _check_options(event.options)
        if caller.network is not None:
            _check_keyless(event)
            event.timestamp = None  # its arrival dates it
            if event.consent:  # else it teaches nothing, and a sender would tie it to others
                event.sender = caller.sender = caller.sender or self._pseudonyms.sender(caller.network)
            if not self._is_defined(event.scenario) and not self._has_room((event.scenario, None), caller):
                event.scenario = None
            if event.options and not self._has_room((event.scenario, event.options), caller):
                event.options = None
            caller.cost += event_cost(event)
        return event

    def _anonymous(self, event: Event, caller: Caller) -> Event:
        once = token_hex(16)
        if page_id := event.page_id:
            # A short id may be that of other people's pages too, so it holds for this request alone.
            salt = "" if len(page_id) >= SHORTEST_ID else caller.page_salts.setdefault(page_id, once)
            once = self._pseudonyms.for_one_page(page_id, salt, event.visitor_id, caller.network or "")
        kept = {each.name: getattr(event, each.name) for each in FIELDS if each.spec.anonymous}
        return Event(f"once-{once}", event.type, event.timestamp, consent=False, **kept)

    def _is_defined(self, scenario: str | None) -> bool:
        return scenario is None or scenario in SHIPPED_SCENARIOS or scenario in self._backend.rules

    def _has_room(self, list_kind: tuple[str | None, ListOptions | None], caller: Caller) -> bool:
        """Each scenario and options gets a plan, and spares for fallbacks. A site keeps using a few."""
        last_used, now = self._last_used, time.monotonic()
        if last_used.pop(list_kind, None) is None:
            if not caller.new_kinds_left:
                return False
            if len(last_used) >= MOST_LIST_KINDS:
                if now - next(iter(last_used.values())) < _IDLE_SECONDS:
                    return False
                last_used.popitem(last=False)
            caller.new_kinds_left -= 1
            caller.cost += NEW_KIND_COST
        last_used[list_kind] = now
        return True


def _check_keyless(event: Event) -> None:
    if event.user_id is not None:
        raise Forbidden("user_id needs a key", "send this event from your server, or leave it out")
    check_id(event.visitor_id)
    if options := event.options:
        # Filters could probe private attributes, such as a margin. A critique or a hybrid is dear.
        if options.filters is not None:
            raise Forbidden("options.filters needs the admin token or a key", "or put them in a scenario")
        if options.strategy == CRITIQUE or "(" in (options.strategy or ""):
            raise Forbidden("options.strategy needs the admin token or a key", "for a critique or a hybrid")


def _check_options(options: ListOptions) -> None:
    try:
        check_storable(options)
        if options.strategy:
            find_strategy(options.strategy)
    except NextclickError as error:
        raise Invalid("options is not valid", str(error)) from None
