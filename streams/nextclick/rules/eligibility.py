"""What the catalog and the rules allow in one list, judged row by row.

The engine judges whole catalogs at once, in arrays. A gateway has no engine, and only a few items to judge.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache

from nextclick.catalog.store import FIELDS, Catalog
from nextclick.catalog.text import as_number, as_text, as_texts
from nextclick.events.contract import CatalogRow, RecommendedItem
from nextclick.events.rules import (
    Attribute,
    Block,
    Bury,
    Cap,
    Filter,
    ListOptions,
    Rule,
    Variant,
)
from nextclick.rules.rulebook import experiment_of, required_of, rules_of, scenario_of, variant_of
from nextclick.settings import EngineSettings

_Share = tuple[int, tuple[str, ...]]  # a cap's number, or -1 for groups, and the value that items share


class Eligibility:
    """For one scenario, under the rules in force at one time."""

    def __init__(
        self, catalog: Catalog, holding: Mapping[str, Rule], name: str, options: ListOptions
    ) -> None:
        self._catalog, self._holding, self._name, self._options = catalog, holding, name, options
        self._scenario, rules = scenario_of(holding, name), rules_of(holding, name).values()
        self._required = required_of(self._scenario, rules, options)
        blocks = [rule for rule in rules if isinstance(rule, Block)]
        self._blocked_ids = {rule.item_id for rule in blocks}
        self._blocked = [rule.filters for rule in blocks if rule.filters]
        self._buried = [rule.selection for rule in rules if isinstance(rule, Bury)]
        self._caps = [rule for rule in rules if isinstance(rule, Cap)]

    def top(self, default: int) -> int:
        return self._options.top or self._scenario.top or default

    def strategy(self, settings: EngineSettings, variant: Variant | None) -> str:
        chosen = variant.strategy if variant else self._scenario.strategy
        return self._options.strategy or chosen or settings.strategy

    def trial(self, visitor_id: str) -> tuple[str, Variant] | None:
        found = None if self._options.strategy else experiment_of(self._holding, self._name)
        return found and (found[0], variant_of(*found, visitor_id))

    def allows(self, item_id: str, row: CatalogRow | None) -> bool:
        return (
            self._catalog.is_available(item_id, row)
            and item_id not in self._blocked_ids
            and _passes(self._required, item_id, row)
            and not any(_passes(selection, item_id, row) for selection in self._blocked)
        )

    def choose(
        self, items: Iterable[RecommendedItem], top: int, barred: Collection[str]
    ) -> list[RecommendedItem]:
        """The first that may stand together. It reads no further than it must."""
        chosen: dict[str, RecommendedItem] = {}
        taken: Counter[_Share] = Counter()
        for item, row in self._buried_last(items, barred) if top else ():
            shares: list[tuple[_Share, int]] = [((-1, (row.group,)), 1)] if row and row.group else []
            for number, cap in enumerate(self._caps):
                if texts := as_texts(_value(cap.attribute, row)):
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
            item_id, row = item.item_id, self._catalog.get(item.item_id)
            ended = item.rule_id is not None and item.rule_id not in self._holding
            if ended or item_id in barred or not self.allows(item_id, row):
                continue
            if not item.rule_id and any(_passes(selection, item_id, row) for selection in self._buried):
                buried.append((item, row))
            else:
                yield item, row
        yield from buried


def _passes(selection: Iterable[Filter], item_id: str, row: CatalogRow | None) -> bool:
    for test in selection:
        value = _value(test.attribute, row)
        texts = (item_id,) if test.attribute == "item_id" else as_texts(value)
        wanted, unwanted = _spelled(test)
        if (wanted and wanted.isdisjoint(texts)) or not unwanted.isdisjoint(texts):
            return False
        if test.min is not None or test.max is not None:
            number = value if isinstance(value, float) else as_number(texts[0]) if value else math.nan
            low, high = (
                -math.inf if test.min is None else test.min,
                math.inf if test.max is None else test.max,
            )
            if not low <= number <= high:
                return False
    return True


@lru_cache(maxsize=1024)
def _spelled(test: Filter) -> tuple[frozenset[str], frozenset[str]]:
    spell = str if test.attribute == "item_id" else as_text
    return frozenset(map(spell, test.any_of)), frozenset(map(spell, test.none_of))


def _value(attribute: str, row: CatalogRow | None) -> Attribute | None:
    if row is None:
        return None
    name = attribute.casefold()
    if name in FIELDS:
        field: Attribute | None = getattr(row, name)
        return field
    return next((value for key, value in row.attributes.items() if key.casefold() == name), None)
