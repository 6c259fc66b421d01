"""Scenario, options and rules in; a list's specification out. The engine and the gateway both use it."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, NamedTuple, Protocol, TypeVar

from nextclick.catalog.filters import Condition, Context, Selection, conditions, facet_conditions
from nextclick.catalog.store import Catalog
from nextclick.events import limits
from nextclick.events import rules as kinds
from nextclick.events.contract import Recommendation
from nextclick.events.rules import CONTROLS, DEFAULT_SCENARIO, Experiment, ListOptions, Rule, Variant
from nextclick.rules.experiments import covers, draw, strategy_in, variant_of
from nextclick.rules.rulebook import CART, matches_facets, scenario_named
from nextclick.settings import EngineSettings

Prepared = TypeVar("Prepared")

NAMES_ITS_PAGE = frozenset({"view", "enter", "request"})  # such an event's item is the one in view

_MOST_KEPT = 5000


class StrategyTraits(Protocol):
    @property
    def closed(self) -> bool: ...
    @property
    def reranks(self) -> bool: ...
    @property
    def skips_cart(self) -> bool: ...


class RuleSet:
    """The rules that hold in a scenario, by kind and id. Scenarios with the same rules share one."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.required: Selection = ()
        self.adjustments: dict[str, kinds.Block | kinds.Boost | kinds.Bury] = {}
        self.promotions: dict[str, kinds.Pin | kinds.Campaign] = {}
        self.caps: list[kinds.Cap] = []
        blocked_ids = []
        for rule_id, rule in rules.items():
            match rule:
                case kinds.Block(item_id=str(item_id)):
                    blocked_ids.append(item_id)
                case kinds.Block() | kinds.Boost() | kinds.Bury():
                    self.adjustments[rule_id] = rule
                case kinds.Pin() | kinds.Campaign():
                    self.promotions[rule_id] = rule
                case kinds.Require():
                    self.required += rule.selection
                case kinds.Cap():
                    self.caps.append(rule)
        if blocked_ids:  # as one rule, which is one look-up. No other has an empty id.
            self.adjustments[""] = kinds.Block(filters=(kinds.Filter("item_id", any_of=tuple(blocked_ids)),))


class ListSpec(NamedTuple):
    scenario: str
    strategy: str
    notice: str | None  # what the caller should know of how the list was made
    experiment: str | None
    variant: str | None
    top: int
    closed: bool
    reranks: bool
    skips_cart: bool
    matches_facets: bool
    required: Selection
    rules: RuleSet

    def conditions(self, catalog: Catalog, context: Context) -> tuple[Condition, ...]:
        """All that an item of this list must meet."""
        found = conditions(self.required, context) if self.required else ()
        if self.matches_facets and context.facets:
            found += facet_conditions(context.facets, catalog.facet_names)
        return found


class _Arm(NamedTuple):
    experiment: str
    variant: Variant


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
        self._experiments: dict[str, Experiment] = {}
        self._naming: dict[str, list[str]] = {}  # the ids of the rules that name each scenario
        self._rule_sets: dict[Hashable, RuleSet] = {}
        self._covering: dict[str, list[str]] = {}  # the ids of each scenario's experiments
        self._prepared: dict[Hashable, Prepared] = {}

    def forget(self) -> None:
        self._covering.clear()
        self._prepared.clear()

    def resolve(
        self, scenario: str | None, options: ListOptions | None, subject: str | None, time: float
    ) -> Prepared:
        """`subject` is whom experiments assign. Without one, as without consent, the list is in none."""
        if not self._since <= time < self._until:
            self._move_to(time)
        name = scenario or DEFAULT_SCENARIO
        arm = self._arm(name, options, subject) if self._experiments and subject else None
        return self._prepared.get((name, options, arm)) or self._prepare_new(name, options, arm)

    def resolve_again(self, made: Recommendation, options: ListOptions | None, time: float) -> Prepared:
        """For a list that was made already, in the variant that it names."""
        if not self._since <= time < self._until:
            self._move_to(time)
        rule = self._experiments.get(made.experiment or "")
        variants = (each for each in (rule.variants if rule else ()) if each.name == made.variant)
        arm = next((_Arm(made.experiment or "", each) for each in variants), None)
        return self._prepared.get((made.scenario, options, arm)) or self._prepare_new(
            made.scenario, options, arm
        )

    def _prepare_new(self, name: str, options: ListOptions | None, arm: _Arm | None) -> Prepared:
        prepared = self._prepare(self._specify(name, options or ListOptions(), arm))
        if len(self._prepared) >= _MOST_KEPT:
            self.forget()
        self._prepared[name, options, arm] = prepared
        return prepared

    def _move_to(self, time: float) -> None:
        """Finds the rules in force, and from when until when they stay the same."""
        self._in_force, self._naming, self._rule_sets, edges = {}, {}, {}, [-math.inf, math.inf]
        for rule_id, rule in self._rules.items():
            edges.append(start := rule.starts_at.timestamp() if rule.starts_at else -math.inf)
            edges.append(stop := rule.ends_at.timestamp() if rule.ends_at else math.inf)
            if start <= time < stop:
                self._in_force[rule_id] = rule
                for name in rule.scenarios:
                    self._naming.setdefault(name, []).append(rule_id)
        self._since, self._until = max(e for e in edges if e <= time), min(e for e in edges if e > time)
        self._experiments = {
            key: rule for key, rule in self._in_force.items() if isinstance(rule, Experiment)
        }
        self.forget()

    def _arm(self, name: str, options: ListOptions | None, subject: str) -> _Arm | None:
        """Overlapping experiments are refused when set. Should some be stored, they share the visitors."""
        if name not in self._covering:
            found = self._experiments.items()
            self._covering[name] = [key for key, rule in found if covers(rule, name, self._in_force)]
        if not (covering := self._covering[name]):
            return None
        chosen = covering[int(draw("", subject) * len(covering)) % len(covering) if covering[1:] else 0]
        experiment = self._experiments[chosen]
        if options and options.strategy and not experiment.has_control:
            return None
        return _Arm(chosen, variant_of(chosen, experiment, subject))

    def _rule_set(self, name: str, closed: bool) -> RuleSet:
        """A closed list takes only the pins and campaigns that name its scenario."""
        key = tuple(self._naming.get(name, ())), closed
        if key not in self._rule_sets:
            self._rule_sets[key] = RuleSet(
                {
                    rule_id: rule
                    for rule_id, rule in self._in_force.items()
                    if name in rule.scenarios
                    or not (rule.scenarios or (closed and isinstance(rule, kinds.Pin | kinds.Campaign)))
                }
            )
        return self._rule_sets[key]

    def _specify(self, name: str, options: ListOptions, arm: _Arm | None) -> ListSpec:
        scenario = scenario_named(name, self._in_force)
        wishes = [options.strategy, scenario.strategy, self._settings.strategy]
        if arm and (
            tried := strategy_in(self._experiments[arm.experiment], arm.variant, name, self._in_force)
        ):
            wishes[0 if tried in CONTROLS else 1] = tried
        first, *_ = names = [wish for wish in wishes if wish]
        strategy, traits = next((each, found) for each in names if (found := self._running(each)))
        notice = None
        if strategy != first:
            notice = (
                f"The strategy {first} is not running, so {strategy} answered. "
                "To start it, name it in a scenario or in engine.also_run."
            )
        elif arm and (covering := self._covering.get(name, []))[1:]:
            notice = f"The experiments {', '.join(covering)} overlap here, so they share the visitors."
        rules = self._rule_set(name, traits.closed)
        critiques = tuple(kinds.Filter(each.attribute, relative=each.want) for each in options.critiques)
        return ListSpec(
            scenario=name,
            strategy=strategy,
            notice=notice,
            experiment=arm.experiment if arm else None,
            variant=arm.variant.name if arm else None,
            top=options.top or scenario.top or (limits.ITEM_IDS if traits.reranks else self._settings.top),
            closed=traits.closed,
            reranks=traits.reranks,
            skips_cart=traits.skips_cart or name == CART,
            matches_facets=matches_facets(name, scenario) and not traits.reranks,  # the site has matched them
            required=scenario.filters + (options.filters or ()) + critiques + rules.required,
            rules=rules,
        )
