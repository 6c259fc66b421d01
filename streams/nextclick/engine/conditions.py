"""Conditions, and rules that adjust scores or place items, as rows of the compiled code's tables."""

import math
import struct
from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np

from nextclick.catalog.filters import ITEM_ID, Condition, Context, conditions, merged
from nextclick.catalog.index import attribute_code
from nextclick.engine.campaigns import WantedPlace
from nextclick.engine.model.model import Model
from nextclick.engine.reasons import CAMPAIGN, NEW_ITEM
from nextclick.events.rules import Block, Boost, Bury, Campaign, Pin
from nextclick_models.base.compiled import Array, packer
from nextclick_models.base.specs import ADJUSTMENT, BLOCKED, BURIED, CONDITION, PLACEMENT, FilterTables

Run = tuple[int, int]  # the first of some rows of a table, and how many they are

_MOST_RUNS = 30_000
_MOST_BYTES = 8 << 20
_pack_condition, _pack_adjustment = packer(CONDITION).pack, packer(ADJUSTMENT).pack
_pack_placement = packer(PLACEMENT).pack


class _GrowingRows:
    def __init__(self, dtype: np.dtype[np.generic]) -> None:
        self._dtype, self._bytes, self.used = dtype, bytearray(64 * dtype.itemsize), 0
        self.rows: Array = np.frombuffer(self._bytes, dtype)

    def add(self, packed: bytes) -> Run:
        start, size = self.used, self._dtype.itemsize
        self.used += len(packed)
        if self.used > len(self._bytes):
            self._bytes = self._bytes + bytes(self.used)
            self.rows = np.frombuffer(self._bytes, self._dtype)
        self._bytes[start : self.used] = packed
        return start // size, len(packed) // size


class ConditionTables:
    """They only grow, so that steps which wait keep their rows. When `crowded`, replace them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._conditions, self._adjustments = _GrowingRows(CONDITION), _GrowingRows(ADJUSTMENT)
        self._ranges = _GrowingRows(np.dtype((np.int64, 2)))
        self._runs: dict[tuple[Condition, ...], Run] = {(): (0, 0)}
        self.placements = _GrowingRows(PLACEMENT)
        self._placed: dict[tuple[WantedPlace, ...], Run] = {(): (0, 0)}
        self.rule_numbers: dict[str, int] = {}  # a placed item's cause
        self.crowded = False

    def tables(self) -> FilterTables:
        index = self._model.filters
        rows = self._conditions.rows, self._ranges.rows, self._adjustments.rows
        return FilterTables(*rows, index.values, index.spans, index.verdicts)

    def add(self, wanted: tuple[Condition, ...]) -> Run:
        found = self._runs.get(wanted)
        if found is None:
            found = self._runs[wanted] = self._conditions.add(b"".join(map(self._packed, wanted)))
            self.crowded |= len(self._runs) > _MOST_RUNS or self._ranges.used > _MOST_BYTES
        return found

    def add_adjustments(self, rules: Iterable[Block | Boost | Bury], context: Context) -> Run:
        packed = []
        for rule in rules:
            wanted = conditions(rule.selection, context)
            if not wanted and isinstance(rule, Block):  # the event lacks its facet
                continue
            if isinstance(rule, Boost):
                effect = attribute_code(rule.by) if rule.by else 0, math.log2(rule.factor)
            else:
                effect = 0, BLOCKED if isinstance(rule, Block) else BURIED
            packed.append(_pack_adjustment(*self.add(wanted), *effect))
        self.crowded |= self._adjustments.used > _MOST_BYTES
        return self._adjustments.add(b"".join(packed))

    def known_placements(self, wanted: tuple[WantedPlace, ...]) -> Run | None:
        return self._placed.get(wanted)

    def add_placements(
        self,
        wanted: tuple[WantedPlace, ...],
        rules: Mapping[str, Pin | Campaign],
        context: Context,
        new_items: frozenset[str],
    ) -> Run:
        """In order of position. A place for a new item takes one of `new_items`."""
        packed, varies = [], False
        for position, choice, reason, rule_id in sorted(wanted, key=lambda place: place.position):
            if reason == NEW_ITEM:
                members, varies = self.add((Condition(ITEM_ID, item_ids=new_items),)), True
                packed.append(_pack_placement(0, *members, False, True, reason, 0, position, choice))
                continue
            rule, cause = rules[rule_id], self.rule_numbers.setdefault(rule_id, len(self.rule_numbers))
            item = self._model.item_number(str(rule.item_id)) if rule.item_id is not None else 0
            members = self.add(conditions(rule.filters, context))
            varies |= any(test.varies for test in rule.filters)
            if item or rule.filters:
                packed.append(
                    _pack_placement(item, *members, True, reason == CAMPAIGN, reason, cause, position, choice)
                )
        run = self.placements.add(b"".join(packed))
        if not varies:
            self._placed[wanted] = run
        self.crowded |= len(self._placed) > _MOST_RUNS or self.placements.used > _MOST_BYTES
        return run

    def _packed(self, condition: Condition) -> bytes:
        ranges = condition.ranges
        if condition.attribute == ITEM_ID:
            # An unknown id is numbered now, so that the condition holds when its first click comes.
            numbers = filter(None, map(self._model.item_number, sorted(condition.item_ids)))
            ranges = merged((number, number) for number in numbers)
        run = self._ranges.add(struct.pack(f"{2 * len(ranges)}q", *chain.from_iterable(ranges)))
        return _pack_condition(attribute_code(condition.attribute), condition.negated, *run)
