"""Scenario, options and rules in; a list's specification out. The engine and the gateway both use it."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, NamedTuple, Protocol, TypeVar

from xxhash import xxh3_64_intdigest

from nextclick.catalog.filters import Selection
from nextclick.events import rules as kinds
from nextclick.events.rules import DEFAULT_SCENARIO, Experiment, ListOptions, Rule, Scenario, Variant
from nextclick.rules.rulebook import CART, SHIPPED_SCENARIOS
from nextclick.settings import EngineSettings

Prepared = TypeVar("Prepared")

_MOST_KEPT = 1000


class StrategyTraits(Protocol):
    @property
    def closed(self) -> bool: ...
    @property
    def reranks(self) -> bool: ...
    @property
    def skips_cart(self) -> bool: ...


class ListSpec(NamedTuple):
    scenario: str
    strategy: str
    notice: str | None  # why that is not the strategy that was asked for
    experiment: str | None
    variant: str | None
    top: int
    closed: bool
    reranks: bool
    skips_cart: bool
    required: Selection
    blocked: tuple[Selection, ...]
    boosts: tuple[kinds.Boost | kinds.Bury, ...]
    caps: tuple[kinds.Cap, ...]
    promotions: dict[str, kinds.Pin | kinds.Campaign]  # by rule id


class Resolver(Generic[Prepared]):
    """Hands each specification to `prepare` once, and keeps the result for as long as the same rules hold.

    `running` gives a strategy by its name, or None if it cannot answer now.
    """

    def __init__(
        self,
        rules: Mapping[str, Rule],
        settings: EngineSettings,
        running: Callable[[str], StrategyTraits | None],
        prepare: Callable[[ListSpec], Prepared],
    ) -> None:
        self._rules, self._settings, self._running, self._prepare = rules, settings, running, prepare
        self._in_force: dict[str, Rule] = {}
        self._since, self._until = math.inf, -math.inf
        self._experiments: dict[str, tuple[str, Experiment] | None] = {}  # by scenario
        self._prepared: dict[Hashable, Prepared] = {}

    def forget(self) -> None:
        self._experiments.clear()
        self._prepared.clear()

    def resolve(
        self, scenario: str | None, options: ListOptions | None, visitor_id: str | None, time: float
    ) -> Prepared:
        """Without `visitor_id`, as without consent, the list is in no experiment."""
        if not self._since <= time < self._until:
            self._move_to(time)
        name, arm = scenario or DEFAULT_SCENARIO, None
        if self._in_force and visitor_id and not (options and options.strategy):
            arm = self._arm(name, visitor_id)
        found = self._prepared.get((name, options, arm))
        if found is None:
            if len(self._prepared) >= _MOST_KEPT:
                self.forget()
            found = self._prepare(self._specify(name, options or ListOptions(), arm))
            self._prepared[name, options, arm] = found
        return found

    def _move_to(self, time: float) -> None:
        """Finds the rules in force, and from when until when they stay the same."""
        self._in_force, edges = {}, [-math.inf, math.inf]
        for rule_id, rule in self._rules.items():
            edges.append(start := rule.starts_at.timestamp() if rule.starts_at else -math.inf)
            edges.append(stop := rule.ends_at.timestamp() if rule.ends_at else math.inf)
            if start <= time < stop:
                self._in_force[rule_id] = rule
        self._since, self._until = max(e for e in edges if e <= time), min(e for e in edges if e > time)
        self.forget()

    def _scenario(self, name: str) -> Scenario:
        """An unknown name gets the default scenario."""
        if isinstance(rule := self._in_force.get(name), Scenario):
            return rule
        return SHIPPED_SCENARIOS.get(name) or self._scenario(DEFAULT_SCENARIO)

    def _arm(self, name: str, visitor_id: str) -> tuple[str, Variant] | None:
        """A scenario with a strategy of its own joins only an experiment that names it."""
        if name not in self._experiments:
            own = self._scenario(name).strategy
            found = ((key, rule) for key, rule in self._in_force.items() if isinstance(rule, Experiment))
            joined = (pair for pair in found if name in pair[1].scenarios or not (pair[1].scenarios or own))
            self._experiments[name] = next(joined, None)
        experiment = self._experiments[name]
        return experiment and (experiment[0], variant_of(*experiment, visitor_id))

    def _specify(self, name: str, options: ListOptions, arm: tuple[str, Variant] | None) -> ListSpec:
        scenario = self._scenario(name)
        wishes = options.strategy, arm[1].strategy if arm else scenario.strategy, self._settings.strategy
        first, *_ = names = [wish for wish in wishes if wish]
        strategy, traits = next((each, found) for each in names if (found := self._running(each)))
        notice = (
            f"The strategy {first} is not running, so {strategy} answered. "
            "To start it, name it in a scenario or in engine.also_run."
        )
        by_id = {
            key: rule for key, rule in self._in_force.items() if not rule.scenarios or name in rule.scenarios
        }
        rules = by_id.values()
        # Blocks of single items are one selection, since each selection is a pass over all items.
        blocks = [rule for rule in rules if isinstance(rule, kinds.Block)]
        item_ids = tuple(rule.item_id for rule in blocks if rule.item_id is not None)
        by_item = [(kinds.Filter("item_id", any_of=item_ids),)] if item_ids else []
        return ListSpec(
            scenario=name,
            strategy=strategy,
            notice=None if strategy == first else notice,
            experiment=arm[0] if arm else None,
            variant=arm[1].name if arm else None,
            top=options.top or scenario.top or (kinds.LONGEST_LIST if traits.reranks else self._settings.top),
            closed=traits.closed,
            reranks=traits.reranks,
            skips_cart=traits.skips_cart or name == CART,
            # A call may replace its scenario's filters, but not a rule's.
            required=(scenario.filters if options.filters is None else options.filters)
            + tuple(test for rule in rules if isinstance(rule, kinds.Require) for test in rule.selection),
            blocked=(*by_item, *(rule.filters for rule in blocks if rule.filters)),
            boosts=tuple(rule for rule in rules if isinstance(rule, kinds.Boost | kinds.Bury)),
            caps=tuple(rule for rule in rules if isinstance(rule, kinds.Cap)),
            promotions={
                key: rule
                for key, rule in by_id.items()
                if isinstance(rule, kinds.Pin | kinds.Campaign)
                and (name in rule.scenarios or not traits.closed)
            },
        )


def variant_of(experiment_id: str, experiment: Experiment, visitor_id: str) -> Variant:
    draw = xxh3_64_intdigest(visitor_id.encode(), xxh3_64_intdigest(experiment_id.encode())) / 2**64
    left = draw * sum(variant.weight for variant in experiment.variants)
    for variant in experiment.variants:
        left -= variant.weight
        if left < 0:
            break
    return variant
