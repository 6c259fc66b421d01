"""Holds a few items to a list's specification, row by row, where there is no engine to arrange them."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from nextclick.catalog.filters import Condition, Context, conditions, name_of, values_of
from nextclick.catalog.store import Catalog
from nextclick.events.contract import CatalogRow, Event, RecommendedItem
from nextclick.events.rules import Block, Bury, Filter
from nextclick.rules.resolver import NAMES_ITS_PAGE, ListSpec

_Share = tuple[int, int | str]  # a cap's number, or -1 for groups, and the value that items share

_MOST_VERDICTS = 5000


class _Verdict(Struct, gc=False):
    packed: bytes | None  # the row that it is about
    is_allowed: bool
    is_buried: bool
    group: str | None
    shares: tuple[tuple[_Share, int], ...]


class Eligibility:
    """Filters that refer to an event are left out without one, as are those on an unknown item in view.

    Then `is_complete` is False: it can check the engine's list, but not add to it.
    """

    def __init__(
        self, catalog: Catalog, spec: ListSpec, partial_catalog: bool, now: float, event: Event | None = None
    ) -> None:
        self._catalog, self.spec, self._partial_catalog = catalog, spec, partial_catalog
        self._verdicts: dict[str, _Verdict] = {}
        in_view = event.item_id if event and event.type in NAMES_ITS_PAGE else None
        context = Context(now, catalog.without_embedding(in_view), event.facets if event else None)

        def is_known(test: Filter) -> bool:
            return not ((test.relative and context.in_view is None) or (test.facet and event is None))

        known = spec._replace(required=tuple(filter(is_known, spec.required)))
        self._required, rules = known.conditions(catalog, context), spec.rules.adjustments.values()
        self._blocked, self._buried = (
            [
                conditions(rule.selection, context)
                for rule in rules
                if isinstance(rule, kind) and all(map(is_known, rule.filters))
            ]
            for kind in (Block, Bury)
        )
        tests = [
            *spec.required,
            *(test for rule in rules if isinstance(rule, Block) for test in rule.filters),
        ]
        self.is_complete = all(map(is_known, tests)) and bool(event or not spec.matches_facets)
        self._varies = spec.matches_facets or any(
            test.varies for filters in (spec.required, *(rule.filters for rule in rules)) for test in filters
        )

    def at(self, now: float, event: Event | None) -> "Eligibility":
        """The same specification for one list."""
        return (
            Eligibility(self._catalog, self.spec, self._partial_catalog, now, event) if self._varies else self
        )

    def allows(self, item_id: str, row: CatalogRow | None) -> bool:
        return (
            self._catalog.is_available(item_id, row)
            and (row is not None or self._partial_catalog or self.spec.reranks or not self._catalog)
            and _meets(self._required, item_id, row)
            and not any(each and _meets(each, item_id, row) for each in self._blocked)
        )

    def choose(
        self, items: Iterable[RecommendedItem], top: int, barred: Collection[str]
    ) -> list[RecommendedItem]:
        """The first that may stand together. It reads no further than it must.

        `barred` may name items and groups. A barred item bars its whole group.
        """
        chosen: dict[str, RecommendedItem] = {}
        taken: dict[_Share, int] = {}
        for item, shares in self._buried_last(items, barred) if top else ():
            if item.item_id in chosen or (shares and any(taken.get(key, 0) >= most for key, most in shares)):
                continue
            for key, _ in shares:
                taken[key] = taken.get(key, 0) + 1
            chosen[item.item_id] = item
            if len(chosen) == top:
                break
        return list(chosen.values())

    def _verdict(self, item_id: str) -> _Verdict:
        """Kept for as long as the item has the same row."""
        packed = self._catalog.packed.get(item_id)
        if (known := self._verdicts.get(item_id)) and known.packed is packed and packed:
            return known
        if len(self._verdicts) >= _MOST_VERDICTS:
            self._verdicts.clear()
        row = self._catalog.without_embedding(item_id)
        is_buried = any(_meets(each, item_id, row) for each in self._buried)
        shares = () if self.spec.reranks else tuple(self._shares(row).items())
        verdict = _Verdict(packed, self.allows(item_id, row), is_buried, row.group if row else None, shares)
        self._verdicts[item_id] = verdict
        return verdict

    def _shares(self, row: CatalogRow | None) -> dict[_Share, int]:
        """With how many items of a list may have each."""
        shares: dict[_Share, int] = {(-1, row.group): 1} if row and row.group else {}
        for number, cap in enumerate(self.spec.rules.caps):
            shares |= {(number, keys[0]): cap.most for keys in values_of(row, name_of(cap.attribute))}
        return shares

    def _buried_last(
        self, items: Iterable[RecommendedItem], barred: Collection[str]
    ) -> Iterator[tuple[RecommendedItem, tuple[tuple[_Share, int], ...]]]:
        row_of, buried = self._catalog.without_embedding, []
        groups = {row.group if (row := row_of(each)) else each for each in barred} - {None}
        for item in items:
            verdict = self._verdict(item.item_id)
            ended = item.rule_id is not None and item.rule_id not in self.spec.rules.promotions
            if ended or not verdict.is_allowed or item.item_id in barred or verdict.group in groups:
                continue
            if verdict.is_buried and not item.rule_id:
                buried.append((item, verdict.shares))
            else:
                yield item, verdict.shares
        yield from buried


def _meets(wanted: Iterable[Condition], item_id: str, row: CatalogRow | None) -> bool:
    return all(condition.holds(item_id, row) for condition in wanted)
