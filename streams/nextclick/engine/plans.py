"""A plan is a list's specification as numbers for the models, but for what depends on its page or time."""

from functools import lru_cache

import msgspec
import numpy as np

from nextclick.catalog.filters import Context
from nextclick.catalog.index import attribute_code
from nextclick.engine.campaigns import Promotions
from nextclick.engine.conditions import ConditionTables, Run
from nextclick.engine.state import State
from nextclick.engine.strategies import Strategy, find_strategy
from nextclick.engine.writer.log_format import stored_name
from nextclick.events.rules import Block, Boost, Bury
from nextclick.rules.resolver import ListSpec, RuleSet
from nextclick.rules.rulebook import CART, HOME
from nextclick_models.base.compiled import packer
from nextclick_models.base.specs import LIST_SPEC, UNAVAILABLE
from nextclick_models.pipeline import OUTPUTS

TAIL = packer(LIST_SPEC, "top")  # what may differ between lists of one plan

_NOTES = "experiment", "variant", "notice"
_MOST_STRATEGIES = 1000
_MOST_RULE_SETS = 1000


class PlannedRules:
    def __init__(self, rules: RuleSet) -> None:
        self.promotions = Promotions(rules.promotions)
        self.shared: dict[str, Block | Boost | Bury] = {}
        self.varying: list[Block | Boost | Bury] = []
        for rule_id, rule in rules.adjustments.items():
            if any(test.varies for test in rule.filters):
                self.varying.append(rule)
            else:
                self.shared[rule_id] = rule
        on_items = (*self.varying, *rules.promotions.values())
        self.compare = any(test.relative for rule in on_items for test in rule.filters)
        self.caps = {
            attribute_code(cap.attribute): cap.most for cap in sorted(rules.caps, key=lambda c: -c.most)
        }


class Plan:
    """`conditions` is None if they differ from list to list."""

    def __init__(
        self, spec: ListSpec, rules: PlannedRules, head: bytes, top: int, conditions: Run | None
    ) -> None:
        self.spec, self.rules, self.head, self.top, self.conditions = spec, rules, head, top, conditions
        self.packed = head + TAIL.pack(top, *(conditions or (0, 0)), *[0] * 7)
        notes = {name: value for name in _NOTES if (value := getattr(spec, name)) is not None}
        members = b"," + msgspec.json.encode(notes)[1:-1] if notes else b""
        self.stored = b"%s\n%s\n" % (stored_name(spec.scenario), members)  # for `write_entries`
        self.compares = rules.compare or any(test.relative for test in spec.required)  # with the item in view
        self.varies = conditions is None or bool(
            rules.varying or spec.rules.promotions or spec.reranks or spec.skips_cart
        )
        self.has_own_step = spec.reranks or spec.scenario in (CART, HOME)


class Planner:
    """When `is_stale`, call `reset` as soon as no step waits that was planned before."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._planned = lru_cache(maxsize=_MOST_RULE_SETS)(PlannedRules)
        self.reset()

    def reset(self) -> None:
        self.strategies: list[Strategy] = []  # a packed specification holds its index here
        self.tables = ConditionTables(self._state.model)
        self._shared: dict[object, tuple[int, int, int]] = {}
        self._made_for = self._model_state()
        model, row = self._state.model, np.zeros(1, LIST_SPEC)
        row["mask"], row["filter_bits"] = model.listable_bits(model.settings.partial_catalog)
        self.any_list = row  # allows all that may be listed, under no rule

    @property
    def is_stale(self) -> bool:
        return self.tables.crowded or self._made_for != self._model_state()

    def _model_state(self) -> object:
        """All that plans take from the model. A change of rows is not among it."""
        model = self._state.model
        return model.filters.renumberings, model.listable_bits(False), model.listable_bits(True)

    def plan(self, spec: ListSpec) -> Plan:
        state, strategy, rules = self._state, find_strategy(spec.strategy), self._planned(spec.rules)
        if strategy not in self.strategies:
            self.strategies.append(strategy)
            self.tables.crowded |= len(self.strategies) > _MOST_STRATEGIES
        for kind in strategy.sources:
            if not isinstance(kind, str) and kind not in state.sources:
                state.add_source(kind(state.model))

        row = np.zeros((), LIST_SPEC)
        mask, row["filter_bits"] = state.model.listable_bits(
            spec.reranks or state.model.settings.partial_catalog
        )
        row["mask"] = mask or UNAVAILABLE * bool(spec.required or spec.rules.adjustments)
        row["outputs"] = sum(1 << bit for bit, output in enumerate(OUTPUTS) if output in strategy.sources)
        row["fill"], row["as_given"] = not spec.closed, spec.reranks
        row["strategy"] = self.strategies.index(strategy)
        row["rule_set"], row["first_shared"], row["shared_count"] = self._shared_adjustments(rules)
        for place, cap in enumerate(() if spec.reranks else rules.caps.items()):
            row["capped"][place], row["caps"][place] = cap

        varies = spec.matches_facets or any(test.varies for test in spec.required)
        conditions = None if varies else self.tables.add(spec.conditions(state.model.catalog, Context()))
        return Plan(spec, rules, row.tobytes()[: -TAIL.size], spec.top if strategy.sources else 0, conditions)

    def _shared_adjustments(self, rules: PlannedRules) -> tuple[int, int, int]:
        """Equal ones get one number, under which each item's verdict is kept."""
        if not rules.shared:
            return 0, 0, 0
        if rules not in self._shared:
            key, index = (*rules.shared, rules.shared.get("")), self._state.model.filters
            if key not in self._shared:
                index.rule_sets += 1
                self._shared[key] = (
                    index.rule_sets,
                    *self.tables.add_adjustments(rules.shared.values(), Context()),
                )
            self._shared[rules] = self._shared[key]
            self.tables.crowded |= len(self._shared) > 2 * _MOST_RULE_SETS
        return self._shared[rules]
