"""Holds a few items to a list's specification, row by row, where there is no engine to arrange them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from nextclick.catalog.filters import OneItem, passes, value_of
from nextclick.catalog.store import Catalog
from nextclick.catalog.text import as_texts
from nextclick.events.contract import CatalogRow, RecommendedItem
from nextclick.events.rules import Bury
from nextclick.rules.resolver import ListSpec

_Share = tuple[int, tuple[str, ...]]  # a cap's number, or -1 for groups, and the value that items share


class Eligibility:
    def __init__(self, catalog: Catalog, spec: ListSpec) -> None:
        self._catalog, self.spec = catalog, spec
        self._buried = [rule.selection for rule in spec.boosts if isinstance(rule, Bury)]

    def allows(self, item: OneItem) -> bool:
        return (
            self._catalog.is_available(*item)
            and passes(self.spec.required, item)
            and not any(passes(selection, item) for selection in self.spec.blocked)
        )

    def choose(
        self, items: Iterable[RecommendedItem], top: int, barred: Collection[str]
    ) -> list[RecommendedItem]:
        """The first that may stand together. It reads no further than it must."""
        chosen: dict[str, RecommendedItem] = {}
        taken: Counter[_Share] = Counter()
        for item, row in self._buried_last(items, barred) if top else ():
            shares: list[tuple[_Share, int]] = [((-1, (row.group,)), 1)] if row and row.group else []
            for number, cap in enumerate(self.spec.caps):
                if texts := as_texts(value_of(row, cap.attribute)):
                    shares.append(((number, texts), cap.most))
            if item.item_id not in chosen and all(taken[share] < most for share, most in shares):
                taken.update(share for share, _ in shares)
                chosen[item.item_id] = item
                if len(chosen) == top:
                    break
        return list(chosen.values())

    def _buried_last(
        self, items: Iterable[RecommendedItem], barred: Collection[str]
    ) -> Iterator[tuple[RecommendedItem, CatalogRow | None]]:
        buried = []
        for item in items:
            one = OneItem(item.item_id, self._catalog.get(item.item_id))
            ended = item.rule_id is not None and item.rule_id not in self.spec.promotions
            if ended or item.item_id in barred or not self.allows(one):
                continue
            if not item.rule_id and any(passes(selection, one) for selection in self._buried):
                buried.append((item, one.row))
            else:
                yield item, one.row
        yield from buried
