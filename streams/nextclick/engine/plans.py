"""Turns a scenario, the rules in force and a call's options into one plan for a list."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from nextclick.catalog.filters import MARKS_A_PLAN, Selection
from nextclick.catalog.store import NEW_FOR
from nextclick.engine.model import Model
from nextclick.engine.reasons import CAMPAIGN, NEW_ITEM, PINNED
from nextclick.engine.sessions import Open
from nextclick.engine.strategies import ALWAYS_READY, Strategy, find_strategy
from nextclick.events import rules as kinds
from nextclick.events.contract import Event
from nextclick.events.rules import DEFAULT_SCENARIO, LONGEST_LIST, ListOptions, Rule, Variant
from nextclick.rules.rulebook import (
    CART,
    SHIPPED_SCENARIOS,
    Trigger,
    experiment_of,
    hints_of,
    in_force,
    required_of,
    rules_of,
    scenario_of,
    strategies_named,
    variant_of,
)
from nextclick.settings import EngineSettings
from nextclick_models.candidates import ASK, UNAVAILABLE
from nextclick_models.core import OUTPUTS

_NEW_ITEM_ONE_IN = 20  # lists
_NEW_ITEM_POSITION = 4
_CAMPAIGNS_TRIED = 4  # the best match may be the very item in view
_MEMBERS_TRIED = 3
_MOST_PLANS = 1000


class Claim(NamedTuple):
    """A rule's wish for a position: for one item, or for the best candidate with some marks."""

    position: int
    turn: int
    item_id: str | None
    mask: int
    marks: int
    reason: int
    rule_id: str | None


class _Promotion(NamedTuple):
    rule_id: str
    rule: kinds.Campaign | kinds.Pin
    members: list[str]
    mark: tuple[int, int] | None

    def claims(self, position: int, turn: int, reason: int, draw: int) -> list[Claim]:
        """The visitor's best candidate among the members, or else some members by turns."""
        best = [Claim(position, turn, None, *self.mark, reason, self.rule_id)] if self.mark else []
        count = len(self.members)
        tried = (self.members[(draw + step) % count] for step in range(min(count, _MEMBERS_TRIED)))
        return best + [Claim(position, turn, item_id, 0, 0, reason, self.rule_id) for item_id in tried]


class Plan:
    def __init__(self, strategy: Strategy, ask: bytes, experiment: str | None, variant: str | None) -> None:
        self.strategy, self.ask, self.experiment, self.variant = strategy, ask, experiment, variant
        self.pins: list[_Promotion] = []
        self.campaigns: list[tuple[_Promotion, Trigger, float]] = []
        self.new_items: list[tuple[str, float]] = []
        self.has_claims = self.skips_cart = False
        self.notice: str | None = None

    def claims(self, current: Open, time: float) -> list[Claim]:
        """In order of position."""
        session = current.session
        draw = xxh3_64_intdigest(session.session_id.encode(), session.event_count)
        claims: list[Claim] = []
        taken = []
        for turn, pin in enumerate(self.pins, 2):
            assert isinstance(pin.rule, kinds.Pin)
            taken.append(pin.rule.position - 1)
            claims += pin.claims(taken[-1], turn, PINNED, draw)
        matches = []
        searches = current.searches if self.campaigns else None
        hints = hints_of(searches) if searches else set()
        for campaign, trigger, importance in self.campaigns:
            preference = 0.0 if trigger.always else None
            if searches and not hints.isdisjoint(trigger.hints):
                preference = trigger.preference(searches, session.profile.keywords)
            if preference is not None:
                matches.append((-importance, -preference, campaign.rule_id, campaign))
        first_free = min(set(range(len(taken) + 1)) - set(taken))
        for *_, campaign in sorted(matches)[:_CAMPAIGNS_TRIED]:
            claims += campaign.claims(first_free, 1, CAMPAIGN, draw)
        if self.new_items and draw % _NEW_ITEM_ONE_IN == 0 and _NEW_ITEM_POSITION not in taken:
            item_id, added_at = self.new_items[draw // _NEW_ITEM_ONE_IN % len(self.new_items)]
            if time - added_at < NEW_FOR:
                claims.append(Claim(_NEW_ITEM_POSITION, 0, item_id, 0, 0, NEW_ITEM, None))
        return sorted(claims, key=lambda claim: claim.position)


class Planner:
    def __init__(self, settings: EngineSettings, rules: dict[str, Rule], model: Model) -> None:
        self._settings, self._rules, self._model = settings, rules, model
        self._holding: dict[str, Rule] = {}
        self._experiments: dict[str, tuple[str, kinds.Experiment] | None] = {}  # by scenario
        self._plans: dict[Hashable, Plan] = {}
        self._since, self._until = math.inf, -math.inf
        self.strategies: list[Strategy] = []
        self.crowded = False

    def strategies_in_use(self) -> list[Strategy]:
        named = strategies_named([*SHIPPED_SCENARIOS.values(), *self._rules.values()])
        names = [self._settings.strategy, *self._settings.also_run, *ALWAYS_READY, *named]
        return [find_strategy(name) for name in dict.fromkeys(names)]

    def forget_plans(self) -> None:
        """After the catalog or the items' numbers change. Never while steps wait that were planned before."""
        self._plans.clear()
        self._experiments.clear()
        self.strategies.clear()
        if self._model.selections.crowded:
            self._model.selections.clear()
        self.crowded = False

    def usual(self) -> Plan | None:
        """The plan of every event with no scenario or options, if no rule or claim makes them differ."""
        if self._rules:
            return None
        if DEFAULT_SCENARIO not in self._plans:
            self._plans[DEFAULT_SCENARIO] = self._make(DEFAULT_SCENARIO, ListOptions(), None)
        plan = self._plans[DEFAULT_SCENARIO]
        return None if plan.has_claims or plan.skips_cart else plan

    def choose(self, current: Open, event: Event, time: float) -> Plan:
        if not self._since <= time < self._until:
            self._holding, self._since, self._until = in_force(self._rules, time)
            self._experiments.clear()
            self._plans.clear()
        scenario = event.scenario or DEFAULT_SCENARIO
        key: Hashable = scenario if event.options is None else (scenario, event.options)
        trial = None
        if self._holding and current.key and not (event.options and event.options.strategy):
            trial = self._trial(scenario, event.visitor_id)
            key = (key, trial) if trial else key
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plans[key] = self._make(scenario, event.options or ListOptions(), trial)
            self.crowded = self._model.selections.crowded or len(self._plans) > _MOST_PLANS
        if event.item_ids and plan.strategy.reranks:  # even an item that nobody has clicked comes back
            for item_id in event.item_ids:
                if item_id not in self._model.items.numbers:
                    self._model.add_item(item_id)
        return plan

    def _trial(self, scenario: str, visitor_id: str) -> tuple[str, Variant] | None:
        if scenario not in self._experiments:
            self._experiments[scenario] = experiment_of(self._holding, scenario)
        found = self._experiments[scenario]
        return found and (found[0], variant_of(*found, visitor_id))

    def _strategy(self, *wishes: str | None) -> tuple[Strategy, str | None]:
        """The first wish that is running, and a notice for the caller if that is not their first."""
        names = [name for name in (*wishes, self._settings.strategy) if name]
        name = next(name for name in names if self._model.has_sources(find_strategy(name).sources))
        notice = (
            f"The strategy {names[0]} is not running, so {name} answered. "
            "To start it, name it in a scenario or in engine.also_run."
        )
        return find_strategy(name), None if name == names[0] else notice

    def _make(self, name: str, options: ListOptions, trial: tuple[str, Variant] | None) -> Plan:
        scenario, selections = scenario_of(self._holding, name), self._model.selections
        strategy, notice = self._strategy(options.strategy, trial[1].strategy if trial else scenario.strategy)
        rules = rules_of(self._holding, name)
        required = required_of(scenario, rules.values(), options)
        blocked = _blocked(rules.values())
        mask, marks = selections.mark(required, blocked) if required or blocked else (0, 0)
        if strategy not in self.strategies:
            self.strategies.append(strategy)

        ask = np.zeros((), ASK)
        ask["mask"], ask["marks"] = mask | (UNAVAILABLE if self._model.has_unavailable else 0), marks
        top = options.top or scenario.top or (LONGEST_LIST if strategy.reranks else self._settings.top)
        ask["top"] = top if strategy.sources else 0
        ask["outputs"] = sum(1 << bit for bit, output in enumerate(OUTPUTS) if output in strategy.sources)
        ask["fill"], ask["strategy"] = not strategy.closed, self.strategies.index(strategy)
        ask["gains"] = selections.gain_row(
            tuple(r for r in rules.values() if isinstance(r, kinds.Boost | kinds.Bury))
        )
        for cap in sorted((r for r in rules.values() if isinstance(r, kinds.Cap)), key=lambda r: -r.most):
            ask["caps"][selections.class_row(cap.attribute)] = cap.most

        plan = Plan(strategy, ask.tobytes(), trial[0] if trial else None, trial[1].name if trial else None)
        plan.notice, plan.skips_cart = notice, strategy.skips_cart or name == CART
        marked = 0
        for rule_id, rule in rules.items():
            if isinstance(rule, kinds.Pin | kinds.Campaign) and (
                name in rule.scenarios or not strategy.closed
            ):
                members = selections.members(rule.filters) if rule.filters else [str(rule.item_id)]
                marked += bool(rule.filters)
                mark = selections.mark(rule.filters) if rule.filters and marked < MARKS_A_PLAN else None
                promotion = _Promotion(rule_id, rule, members, mark)
                if isinstance(rule, kinds.Pin):
                    plan.pins.append(promotion)
                else:
                    plan.campaigns.append((promotion, Trigger(rule), rule.importance))
        plan.new_items = [] if strategy.closed else list(self._model.catalog.added_at.items())
        plan.has_claims = bool(plan.pins or plan.campaigns or plan.new_items)
        return plan


def _blocked(rules: Iterable[Rule]) -> tuple[Selection, ...]:
    """Blocks of single items are one selection, since each selection is a pass over all items."""
    blocks = [rule for rule in rules if isinstance(rule, kinds.Block)]
    item_ids = tuple(rule.item_id for rule in blocks if rule.item_id is not None)
    by_id = [(kinds.Filter("item_id", any_of=item_ids),)] if item_ids else []
    return (*by_id, *(rule.filters for rule in blocks if rule.filters))
