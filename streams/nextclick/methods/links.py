"""Augment, prune, HITS: pages that are linked with the visitor's current goal, clicked yet or not."""

import re
from collections.abc import Container, Iterable, Sequence

import msgspec
import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from nextclick.engine.model.model import Model
from nextclick.engine.plain import KnownItems
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, Source
from nextclick.engine.strategies import Strategy
from nextclick.events.contract import CatalogRow, Event
from nextclick.events.pages import URL_LENGTH, Address
from nextclick.methods.classic import split_goals
from nextclick.methods.cohorts import host_of
from nextclick_models.base.candidates import CANDIDATE, SHORTLIST, empty_rows
from nextclick_models.base.compiled import Array
from nextclick_models.base.signal import Expired
from nextclick_models.base.steps import COUNTS
from nextclick_models.methods.hits import hubs_and_authorities
from nextclick_models.methods.interest import LATEST
from nextclick_models.methods.similar import likeness_to

MOST_LINKS = 32  # from a page, and to it
_UNLIKE = 0.1
_LINKED_FROM, _LINKS_TO = range(2)
_SEPARATORS = re.compile(r"[\s,;|]+")


class _Graph(Struct):
    """Each page's latest links, both ways."""

    out: dict[str, list[str]] = {}
    into: dict[str, list[str]] = {}

    def link(self, page: str, target: str) -> None:
        for ends, end in (self.out.setdefault(page, []), target), (self.into.setdefault(target, []), page):
            if end not in ends:
                ends.insert(0, end)
                del ends[MOST_LINKS:]

    def set_links(self, page: str, targets: Sequence[str]) -> None:
        for target in self.out.pop(page, ()):
            left = [other for other in self.into.pop(target, ()) if other != page]
            if left:
                self.into[target] = left
        for target in reversed(targets[:MOST_LINKS]):
            self.link(page, target)

    def keep(self, pages: Container[str]) -> None:
        self.out, self.into = (
            {page: [end for end in ends if end in pages] for page, ends in side.items() if page in pages}
            for side in (self.out, self.into)
        )


class _LinkedPages(Struct):
    listed: _Graph  # by the catalog
    followed: _Graph  # as referrers show
    addresses: dict[str, int]


class Links(Source):
    name = "links"
    reasons = (Reason("linked", "Linked from {}", "item"), Reason("linked", "Links to {}", "item"))

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._site = _LinkedPages(_Graph(), _Graph(), {})
        self.index_rows(model.catalog.values())

    def index_rows(self, rows: Iterable[CatalogRow]) -> None:
        for row in rows:
            links = next((value for name, value in row.attributes.items() if name.lower() == "links"), ())
            if not isinstance(links, tuple):
                links = tuple(_SEPARATORS.split(links)) if isinstance(links, str) else (f"{links:.0f}",)
            self._site.listed.set_links(
                row.item_id, [each for each in links if each not in ("", row.item_id)]
            )
            if row.url:
                self._site.addresses[row.item_id] = _address(row.url)

    def run(self, batch: Batch, wanted: Array) -> Array:
        rows, known, site = empty_rows(len(wanted)), KnownItems(self.model), self._site
        steps = batch.states[["item", "level", "flags", "current"]].tolist()
        for index, (event, (item, level, flags, current)) in enumerate(zip(batch.events, steps, strict=True)):
            known.note(item, level, flags)
            if event is not None and flags & COUNTS and level == 1 and (event.url or event.referrer):
                self._learn(event, self.model.variants.ids_of(batch.states["items"][index, :current]))
            if wanted[index] and current and (site.listed.out or site.followed.out):
                found = self._propose(batch.states[index : index + 1], known)
                rows[index, : len(found) + 1] = [*found, (0, 0, 0, 0)][:SHORTLIST]
        return rows

    def _learn(self, event: Event, recent_items: list[str]) -> None:
        """A referrer is a link when it is a page that this session has viewed."""
        site, hosts = self._site, {host_of(event.url), host_of(event.referrer)} - {""}
        if event.url:
            site.addresses[recent_items[0]] = _address(event.url)
        if event.referrer and len(hosts) < 2:
            address = _address(event.referrer)
            if page := next((each for each in recent_items[1:] if site.addresses.get(each) == address), None):
                site.followed.link(page, recent_items[0])

    def _targets(self, page: str) -> list[str]:
        return [*self._site.listed.out.get(page, ()), *self._site.followed.out.get(page, ())]

    def _propose(self, states: Array, known: KnownItems) -> list[tuple[int, float, int, int]]:
        goal = self._current_goal(states)
        added = self._pruned(self._augmented(goal, known), list(goal.values()))
        if not added:
            return []
        places = {page: place for place, page in enumerate([*added, *goal])}
        links = np.zeros((len(places), len(places)))
        for page, place in places.items():
            links[place, [places[target] for target in self._targets(page) if target in places]] = 1
        if not links.any():  # the links that brought them here have since been pushed out
            return []
        hubs, authorities = hubs_and_authorities(links)
        # A page that links nowhere is no hub, and is still shown.
        scores = zip(added.values(), (hubs + 0.1 * authorities + 0.01).tolist(), strict=False)
        return [(item, score, reason, cause) for (item, reason, cause), score in scores]

    def _current_goal(self, states: Array) -> dict[str, int]:
        items = states["items"][0, : min(states["current"][0], LATEST)].tolist()
        latest = dict(zip(self.model.variants.ids_of(np.array(items)), items, strict=True))
        linked = [
            (latest[to], 1, 0, item)
            for page, item in latest.items()
            for to in self._targets(page)
            if to in latest
        ]
        pairs = np.array([[*linked, (0, 0, 0, 0)]], CANDIDATE)
        goals = split_goals(self.model, states, np.ones(1, np.bool_), pairs)[0]
        return {page: item for (page, item), goal in zip(latest.items(), goals, strict=False) if goal == 0}

    def _augmented(self, goal: dict[str, int], known: KnownItems) -> dict[str, tuple[int, int, int]]:
        """The pages one link away, each with its number, reason and cause."""
        added: dict[str, tuple[int, int, int]] = {}
        for page, cause in goal.items():
            for graph in self._site.listed, self._site.followed:
                for reason, side in (_LINKED_FROM, graph.out), (_LINKS_TO, graph.into):
                    for other in side.get(page, ()):
                        if other not in goal and len(added) < SHORTLIST and (item := known.number(other)):
                            added.setdefault(other, (item, reason, cause))
        return added

    def _pruned(
        self, added: dict[str, tuple[int, int, int]], goal: list[int]
    ) -> dict[str, tuple[int, int, int]]:
        """Without those whose content is unlike all of the goal's. What has no content stays."""
        facts, items = (
            self.model.signals.content.facts,
            np.array([item for item, _, _ in added.values()], np.intp),
        )
        described = [item for item in goal if facts["described"][item]]
        alike = np.ones((len(described), len(items)), np.float32)
        for item, found in zip(described, alike, strict=True):
            likeness_to(facts, item, items, found)
        unlike = (alike < _UNLIKE).all(axis=0) & (facts["described"][items] > 0) & bool(described)
        return {page: entry for (page, entry), drop in zip(added.items(), unlike, strict=True) if not drop}

    def save(self) -> bytes:
        return msgspec.msgpack.encode(self._site)

    def load(self, saved: bytes) -> None:
        self._site = msgspec.msgpack.decode(saved, type=_LinkedPages)

    def sweep(self, expired: Expired) -> None:
        if not expired.items.any():
            return
        site, alive = self._site, self.model.items.numbers
        site.followed.keep(alive)
        site.addresses = {page: address for page, address in site.addresses.items() if page in alive}


LINKED = Strategy((Links,))


def _address(url: str) -> int:
    return xxh3_64_intdigest(Address.of(url[:URL_LENGTH]).page().encode())
