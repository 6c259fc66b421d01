"""Lists as HTTP serves them: current, complete, and with what a page needs to draw them."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import chain, islice
from secrets import token_hex
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from nextclick.engine.reasons import BUILT_IN
from nextclick.engine.sessions.profiles import in_cart
from nextclick.engine.strategies import running_strategy, sources_in_use
from nextclick.events.contract import Event, Recommendation, RecommendedItem
from nextclick.events.counting import items_of
from nextclick.events.rules import EXTERNAL, HOLDOUT, LONGEST_LIST, Experiment, Rule, Variant
from nextclick.hosts.backend import Backend, Stored
from nextclick.rules.eligibility import Eligibility
from nextclick.rules.experiments import subject_of
from nextclick.rules.resolver import ListSpec, Resolver

_FROM_CATALOG = next(reason for reason in BUILT_IN if reason.source == "catalog")
_MOST_ROWS_TRIED = 10_000
_SPARES_SECONDS = 1.0
_MOST_PAGE_ITEMS = 200_000  # remembered, of all pages together
_LISTS_A_PAGE = 50


class ServedItem(RecommendedItem, omit_defaults=True, gc=False):
    """An item of a list, with the catalog's title, link, image and price where it has them."""

    title: str | None = None
    url: str | None = None
    image: str | None = None
    price: float | None = None


class Refused(Struct):
    """An event that was not taken. `index` is its place in the array, from 0."""

    index: int
    reason: str
    detail: str


class ServedList(Recommendation, omit_defaults=True, gc=False):
    """A recommendation event, best item first."""

    items: list[ServedItem]  # type: ignore[assignment]
    control: Annotated[
        str | None,
        Meta(description="In an experiment: `holdout` (show nothing) or `external` (show your own)."),
    ] = None
    fallback: Annotated[bool, Meta(description="Popular items, as no personal list was at hand.")] = False
    rejected: list[Refused] = msgspec.field(default_factory=list)


class ServedLists(Struct, omit_defaults=True):
    """A list for each event that was taken and is no impression, in their order."""

    lists: list[ServedList]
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


def _barred(stored: Stored, spec: ListSpec) -> set[str]:
    return {*stored.excluded, *(in_cart(stored.profile) if stored.profile and spec.skips_cart else ())}


def _from_catalog(item_id: str) -> RecommendedItem:
    return RecommendedItem(item_id, 0, _FROM_CATALOG.source, _FROM_CATALOG.text)


class _Place(Eligibility):
    """With the items that a refill may draw on."""

    def __init__(self, backend: Backend, spec: ListSpec) -> None:
        super().__init__(backend.catalog, spec, backend.settings.engine.partial_catalog, time.time())
        self._backend = backend
        self._popular: list[RecommendedItem] = []
        self._popular_until = 0.0
        self._listed: list[RecommendedItem] = []
        self._version, self._listed_until = -1, 0.0

    def spares(self) -> Iterator[RecommendedItem]:
        if time.monotonic() >= self._popular_until:
            # A rule's slot is for the visitors whom it addresses, and is counted only in a session.
            popular = self._backend.popular(self.spec.scenario)
            self._popular = [item for item in popular if item.rule_id is None]
            self._popular_until = time.monotonic() + _SPARES_SECONDS
        yield from self._popular
        if self._version != self._backend.version and (began := time.monotonic()) >= self._listed_until:
            catalog = self._backend.catalog
            tried = islice(catalog, _MOST_ROWS_TRIED)
            allowed = (each for each in tried if self.allows(each, catalog.without_embedding(each)))
            self._listed = list(map(_from_catalog, islice(allowed, 3 * LONGEST_LIST)))
            # However often the catalog changes, searching it takes little of the time.
            took = time.monotonic() - began
            self._version, self._listed_until = self._backend.version, began + 50 * took * (took > 0.002)
        yield from self._listed


class _PageLists:
    """What this server has lately put on each page. The engine does not know of fallback lists."""

    def __init__(self) -> None:
        self._pages: OrderedDict[int, dict[str, tuple[str, ...]]] = OrderedDict()  # item ids, by event id
        self._size = 0

    def others(self, event: Event) -> set[str]:
        """The items of the page's other events."""
        page = self._pages.get(hash((event.visitor_id, event.page_id)), {})
        return {item for event_id, items in page.items() if event_id != event.event_id for item in items}

    def add(self, event: Event, served: ServedList) -> None:
        page = self._pages.setdefault(key := hash((event.visitor_id, event.page_id)), {})
        self._pages.move_to_end(key)
        name = event.event_id or served.recommendation_id
        if name in page:  # it was sent again
            self._size -= len(page.pop(name)) + 1
        if len(page) < _LISTS_A_PAGE:
            in_view = (event.item_id,) if event.item_id and event.type == "view" else ()
            page[name] = (*in_view, *(item.item_id for item in served.items))
            self._size += len(page[name]) + 1
        while self._size > _MOST_PAGE_ITEMS:
            self._size -= sum(len(items) + 1 for items in self._pages.popitem(last=False)[1].values())


class Lists:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._version, self._pages = backend, -1, _PageLists()
        self._rules: dict[str, Rule] | None = None
        self._catalog = backend.catalog

    async def answers(
        self, events: Sequence[Event], made: Sequence[Recommendation | None]
    ) -> list[ServedList]:
        """To events that were just submitted, or could not be."""
        lists, found = [], dict[str, Stored]()
        if not all(made):  # together, since each may wait in vain for Redis
            missing = {event.visitor_id for event, each in zip(events, made, strict=True) if not each}
            found.update(zip(missing, await asyncio.gather(*map(self._backend.stored, missing)), strict=True))
        for event, each in zip(events, made, strict=True):
            on_page = self._pages.others(event) if event.page_id else ()
            if each and self._stands(each, event, on_page):
                served = self._served(each)
            else:
                if event.visitor_id not in found:
                    found[event.visitor_id] = await self._backend.stored(event.visitor_id)
                served = self._substitute(event, each, found[event.visitor_id], on_page)
            if event.page_id:
                self._pages.add(event, served)
            lists.append(served)
        return lists

    async def latest(self, visitor_id: str) -> ServedList:
        stored = await self._backend.stored(visitor_id)
        if stored.recommendation is None:
            return self._fallback(Event(visitor_id, "request"), stored)
        return self._served(self._mended(stored, time.time()))

    def followed(self, made: Recommendation) -> ServedList:
        """A list that was made a moment ago, for an event that we may not have seen."""
        catalog = self._backend.catalog
        items = [
            item
            for item in made.items
            if catalog.is_available(item.item_id, catalog.without_embedding(item.item_id))
        ]
        return self._served(replace(made, items=items))

    def _stands(self, made: Recommendation, event: Event, on_page: Collection[str]) -> bool:
        """Its worker may not yet have seen the latest change. Only then is it worth asking what to avoid."""
        if on_page and any(item.item_id in on_page for item in made.items):
            return False
        if self._backend.answers_are_current:
            return True
        moment = made.timestamp.timestamp()
        place = self._places().resolve_again(made, event.options, moment).at(moment, event)
        return len(place.choose(made.items, len(made.items), ())) == len(made.items)

    def _substitute(
        self, event: Event, made: Recommendation | None, stored: Stored, on_page: Collection[str]
    ) -> ServedList:
        stored = replace(stored, options=event.options, excluded=[*stored.excluded, *on_page])
        if made:
            stored = replace(stored, recommendation=made, in_view=items_of(event) or stored.in_view)
            return self._served(self._mended(stored, made.timestamp.timestamp(), event))
        # It was sent again, or its list was stored but not announced.
        if stored.recommendation and stored.recommendation.event_id == event.event_id:
            return self._served(self._mended(stored, time.time(), event))
        return self._fallback(event, stored)

    def _mended(self, stored: Stored, moment: float, event: Event | None = None) -> Recommendation:
        made = stored.recommendation
        assert made
        place, avoided = self._places().resolve_again(made, stored.options, moment), set(stored.in_view)
        eligibility = place.at(moment, event)
        refills = eligibility.is_complete and not place.spec.closed
        spares = (each for each in (place.spares() if refills else ()) if each.item_id not in avoided)
        items = eligibility.choose(chain(made.items, spares), len(made.items), _barred(stored, place.spec))
        own = {item.item_id for item in made.items}
        return replace(
            made, items=[each if each.item_id in own else replace(each, score=0) for each in items]
        )

    def _fallback(self, event: Event, stored: Stored) -> ServedList:
        now = datetime.now(UTC)
        place = self._places().resolve(event.scenario, event.options, subject_of(event), now.timestamp())
        last = stored.recommendation
        if last and last.experiment and last.experiment == place.spec.experiment and not event.user_id:
            # A signed-in device keeps its user's variant, though the event does not name the user.
            last = replace(last, scenario=place.spec.scenario)
            place = self._places().resolve_again(last, event.options, now.timestamp())
        spec, barred, eligibility = place.spec, _barred(stored, place.spec), place.at(now.timestamp(), event)
        if spec.reranks and event.type in ("request", "search"):  # the caller's own order is the best we know
            items = eligibility.choose(map(_from_catalog, items_of(event)), spec.top, barred)
        else:
            top = spec.top if eligibility.is_complete and not spec.closed else 0
            items = eligibility.choose(place.spares(), top, {*items_of(event), *barred})
        made = Recommendation(
            f"fallback-{token_hex(8)}", event.event_id or "", event.visitor_id, "", now, spec.scenario, items
        )
        made.experiment, made.variant = spec.experiment, spec.variant
        return replace(self._served(made), fallback=True)

    def _places(self) -> Resolver[_Place]:
        backend = self._backend
        if self._version != backend.version and (
            self._rules != backend.rules or self._catalog is not backend.catalog
        ):
            self._catalog = backend.catalog
            rules, settings = dict(backend.rules), backend.settings.engine
            running = partial(running_strategy, sources_in_use(settings, rules))
            self._rules, self._resolver = rules, Resolver(rules, settings, running, partial(_Place, backend))
        self._version = backend.version
        return self._resolver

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
