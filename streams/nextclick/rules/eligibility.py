"""Holds a few items to a list's specification, row by row, where there is no engine to arrange them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from nextclick.catalog.filters import Condition, Context, conditions, name_of, values_of
from nextclick.catalog.store import Catalog
from nextclick.events.contract import CatalogRow, Event, RecommendedItem
from nextclick.events.rules import Block, Bury, Filter
from nextclick.rules.resolver import NAMES_ITS_PAGE, ListSpec

_Share = tuple[int, int | str]  # a cap's number, or -1 for groups, and the value that items share


class Eligibility:
    """Filters that refer to an event are left out without one, as are those on an unknown item in view.

    Then `is_complete` is False: it can check the engine's list, but not add to it.
    """

    def __init__(
        self, catalog: Catalog, spec: ListSpec, partial_catalog: bool, now: float, event: Event | None = None
    ) -> None:
        self._catalog, self.spec, self._partial_catalog = catalog, spec, partial_catalog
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
        taken: Counter[_Share] = Counter()
        for item, row in self._buried_last(items, barred) if top else ():
            shares = {} if self.spec.reranks else self._shares(row)
            if item.item_id not in chosen and all(taken[share] < most for share, most in shares.items()):
                taken.update(shares.keys())
                chosen[item.item_id] = item
                if len(chosen) == top:
                    break
        return list(chosen.values())

    def _shares(self, row: CatalogRow | None) -> dict[_Share, int]:
        """With how many items of a list may have each."""
        shares: dict[_Share, int] = {(-1, row.group): 1} if row and row.group else {}
        for number, cap in enumerate(self.spec.rules.caps):
            shares |= {(number, keys[0]): cap.most for keys in values_of(row, name_of(cap.attribute))}
        return shares

    def _buried_last(
        self, items: Iterable[RecommendedItem], barred: Collection[str]
    ) -> Iterator[tuple[RecommendedItem, CatalogRow | None]]:
        row_of, buried = self._catalog.without_embedding, []
        groups = {row.group if (row := row_of(each)) else each for each in barred} - {None}
        for item in items:
            row = row_of(item.item_id)
            ended = item.rule_id is not None and item.rule_id not in self.spec.rules.promotions
            if ended or item.item_id in barred or (row and row.group in groups):
                continue
            if not self.allows(item.item_id, row):
                continue
            if not item.rule_id and any(_meets(each, item.item_id, row) for each in self._buried):
                buried.append((item, row))
            else:
                yield item, row
        yield from buried


def _meets(wanted: Iterable[Condition], item_id: str, row: CatalogRow | None) -> bool:
    return all(condition.holds(item_id, row) for condition in wanted)
