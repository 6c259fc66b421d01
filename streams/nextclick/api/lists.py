"""Lists as HTTP serves them: current, complete, and with what a page needs to draw them."""

import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, islice
from secrets import token_hex
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from nextclick.analytics.outcomes import items_of
from nextclick.engine.reasons import BUILT_IN
from nextclick.engine.strategies import Strategy, find_strategy
from nextclick.events.contract import FUNNEL, Event, Recommendation, RecommendedItem
from nextclick.events.rules import (
    DEFAULT_SCENARIO,
    EXTERNAL,
    HOLDOUT,
    LONGEST_LIST,
    Experiment,
    ListOptions,
    Rule,
    Variant,
)
from nextclick.hosts.backend import Backend, Stored
from nextclick.rules.eligibility import Eligibility
from nextclick.rules.rulebook import CART, in_force

_NO_OPTIONS = ListOptions()
_FROM_CATALOG = next(reason for reason in BUILT_IN if reason.source == "catalog")
_MOST_PLACES = 256
_MOST_ROWS_TRIED = 10_000
_SPARES_SECONDS = 1.0


class ServedItem(Struct, omit_defaults=True, gc=False):
    """An item of a list, with the catalog's title, link, image and price where it has them."""

    item_id: str
    score: float
    source: str
    reason: str
    rule_id: str | None = None
    title: str | None = None
    url: str | None = None
    image: str | None = None
    price: float | None = None


class Refused(Struct):
    """An event that was not taken. `index` is its place in the array, from 0."""

    index: int
    reason: str
    detail: str


class ServedList(Struct, omit_defaults=True, gc=False):
    """A recommendation event, best item first."""

    recommendation_id: str
    event_id: str
    visitor_id: str
    session_id: str
    timestamp: datetime
    scenario: str
    items: list[ServedItem]
    experiment: str | None = None
    variant: str | None = None
    notice: str | None = None
    control: Annotated[
        str | None,
        Meta(description="In an experiment: `holdout` (show nothing) or `external` (show your own)."),
    ] = None
    fallback: Annotated[bool, Meta(description="Popular items, because no personal list was at hand.")] = (
        False
    )
    rejected: list[Refused] = []


class _Shown(Struct, gc=False):
    title: str | None = None
    url: str | None = None
    image: str | None = None
    price: float | None = None


_decode_shown = msgspec.msgpack.Decoder(_Shown).decode


@lru_cache(maxsize=4096)
def _shown(packed: bytes | None) -> tuple[Any, ...]:
    return astuple(_decode_shown(packed)) if packed else ()


def _barred(stored: Stored, scenario: str, strategy: Strategy) -> set[str]:
    steps = stored.profile.items if stored.profile and (scenario == CART or strategy.skips_cart) else {}
    return {*stored.excluded, *(item_id for item_id, step in steps.items() if step >= FUNNEL["add_to_cart"])}


def _from_catalog(item_id: str) -> RecommendedItem:
    return RecommendedItem(item_id, 0, _FROM_CATALOG.source, _FROM_CATALOG.text)


class _Place:
    """A scenario and a call's options, and the items that a refill may draw on."""

    def __init__(
        self, backend: Backend, holding: dict[str, Rule], scenario: str, options: ListOptions
    ) -> None:
        self.eligibility = Eligibility(backend.catalog, holding, scenario, options)
        self._backend, self._scenario = backend, scenario
        self._popular: list[RecommendedItem] = []
        self._popular_until = 0.0
        self._listed: list[RecommendedItem] | None = None

    def spares(self) -> Iterator[RecommendedItem]:
        if time.monotonic() >= self._popular_until:
            # A rule's slot is for the visitors whom it addresses, and is counted only in a session.
            popular = self._backend.popular(self._scenario)
            self._popular = [item for item in popular if item.rule_id is None]
            self._popular_until = time.monotonic() + _SPARES_SECONDS
        yield from self._popular
        if self._listed is None:
            rows = islice(self._backend.catalog.items(), _MOST_ROWS_TRIED)
            allowed = (item_id for item_id, row in rows if self.eligibility.allows(item_id, row))
            self._listed = list(map(_from_catalog, islice(allowed, 3 * LONGEST_LIST)))
        yield from self._listed


class Lists:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._settings = backend, backend.settings.engine
        self._version, self._since, self._until = -1, math.inf, -math.inf
        self._holding: dict[str, Rule] = {}
        self._places: dict[tuple[str, ListOptions], _Place] = {}

    async def answer(self, event: Event, made: Recommendation | None) -> ServedList:
        """To an event that was just submitted."""
        if made and self._backend.answers_are_current:
            return self._served(made)
        if made:
            return await self._checked_answer(made, event)
        stored = await self._backend.stored(event.visitor_id)
        if stored.recommendation and stored.recommendation.event_id == event.event_id:  # it was sent again
            return self._served(self._mended(replace(stored, options=event.options), time.time()))
        return self._fallback(event, stored)

    async def latest(self, visitor_id: str) -> ServedList:
        stored = await self._backend.stored(visitor_id)
        if stored.recommendation is None:
            return self._fallback(Event(visitor_id, "request"), stored)
        return self._served(self._mended(stored, time.time()))

    def followed(self, made: Recommendation) -> ServedList:
        """A list that was made a moment ago, for an event that we may not have seen."""
        catalog = self._backend.catalog
        items = [item for item in made.items if catalog.is_available(item.item_id, catalog.get(item.item_id))]
        return self._served(replace(made, items=items))

    async def _checked_answer(self, made: Recommendation, event: Event) -> ServedList:
        """Its worker may not yet have seen the latest change. Only then is it worth asking what to avoid."""
        moment = made.timestamp.timestamp()
        eligibility = self._place(made.scenario, event.options, moment).eligibility
        if len(eligibility.choose(made.items, len(made.items), ())) < len(made.items):
            stored = await self._backend.stored(event.visitor_id)
            in_view = items_of(event) or stored.in_view
            made = self._mended(
                replace(stored, recommendation=made, in_view=in_view, options=event.options), moment
            )
        return self._served(made)

    def _mended(self, stored: Stored, moment: float) -> Recommendation:
        made = stored.recommendation
        assert made
        place, top = self._place(made.scenario, stored.options, moment), len(made.items)
        strategy = find_strategy(place.eligibility.strategy(self._settings, self._variant(made)))
        avoided = set(stored.in_view)
        spares = (each for each in (() if strategy.closed else place.spares()) if each.item_id not in avoided)
        items = place.eligibility.choose(
            chain(made.items, spares), top, _barred(stored, made.scenario, strategy)
        )
        own = {item.item_id for item in made.items}
        return replace(
            made, items=[each if each.item_id in own else replace(each, score=0) for each in items]
        )

    def _fallback(self, event: Event, stored: Stored) -> ServedList:
        scenario, now = event.scenario or DEFAULT_SCENARIO, datetime.now(UTC)
        place = self._place(scenario, event.options, now.timestamp())
        experiment, variant = (event.consent and place.eligibility.trial(event.visitor_id)) or (None, None)
        strategy = find_strategy(place.eligibility.strategy(self._settings, variant))
        barred = _barred(stored, scenario, strategy)
        if strategy.reranks and event.type == "request":  # the caller's own order is the best we know
            candidates = map(_from_catalog, items_of(event))
            items = place.eligibility.choose(candidates, place.eligibility.top(LONGEST_LIST), barred)
        else:
            top = 0 if strategy.closed else place.eligibility.top(self._settings.top)
            items = place.eligibility.choose(place.spares(), top, {*items_of(event), *barred})
        made = Recommendation(
            f"fallback-{token_hex(8)}", event.event_id or "", event.visitor_id, "", now, scenario, items
        )
        made.experiment, made.variant = experiment, variant.name if variant else None
        return replace(self._served(made), fallback=True)

    def _place(self, scenario: str, options: ListOptions | None, moment: float) -> _Place:
        backend, key = self._backend, (scenario, options or _NO_OPTIONS)
        if self._version != backend.version or not self._since <= moment < self._until:
            self._holding, self._since, self._until = in_force(dict(backend.rules), moment)
            self._version, self._places = backend.version, {}
        if key not in self._places:
            if len(self._places) >= _MOST_PLACES:
                self._places.clear()
            self._places[key] = _Place(backend, self._holding, *key)
        return self._places[key]

    def _variant(self, made: Recommendation) -> Variant | None:
        rule = self._backend.rules.get(made.experiment) if made.experiment else None
        variants = rule.variants if isinstance(rule, Experiment) else ()
        return next((variant for variant in variants if variant.name == made.variant), None)

    def _served(self, made: Recommendation) -> ServedList:
        rows = self._backend.catalog.packed
        items = [ServedItem(*astuple(item), *_shown(rows.get(item.item_id))) for item in made.items]
        result = ServedList(*astuple(made))
        result.items = items
        if made.experiment and (variant := self._variant(made)) and variant.strategy in (HOLDOUT, EXTERNAL):
            result.control = variant.strategy
        return result
