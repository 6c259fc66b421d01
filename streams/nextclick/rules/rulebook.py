"""The rules that users have set, and which of them hold at a time."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from xxhash import xxh3_64_intdigest

from nextclick.catalog.text import as_number, as_text, normalise, ranged, words
from nextclick.engine.searches import QUERY, Searches
from nextclick.errors import NextclickError
from nextclick.events.contract import Keyword
from nextclick.events.rules import (
    DEFAULT_SCENARIO,
    MOST_RULES,
    Campaign,
    Cap,
    Experiment,
    Filter,
    ListOptions,
    Range,
    Require,
    Rule,
    RuleChange,
    Scenario,
    Variant,
)
from nextclick_models.candidates import CAPS

CART = "cart"  # whatever its strategy, it never offers what is in the cart
SHIPPED_SCENARIOS = {
    DEFAULT_SCENARIO: Scenario(name="Default"),
    "home": Scenario(name="Home page", top=8),
    "item": Scenario(name="Item page"),
    "search": Scenario(name="Search results"),
    CART: Scenario(name="Cart", top=4, strategy="switching(bought_together, learned)"),
    "recently_viewed": Scenario(name="Recently viewed", top=8, strategy="recent"),
}


def changed(
    rules: Mapping[str, Rule], changes: Iterable[RuleChange], check_strategy: Callable[[str], object]
) -> dict[str, Rule]:
    """The rules after the changes, in order of id. Raises NextclickError if they cannot be followed."""
    rules = dict(rules)
    for change in changes:
        rules.pop(change.id, None)
        if change.rule is not None:
            for name in strategies_named([change.rule]):
                check_strategy(name)
            rules[change.id] = change.rule
    if len(rules) > MOST_RULES:
        raise NextclickError(f"There may be at most {MOST_RULES:,} rules. Delete some that have ended.")
    if len({rule.attribute for rule in rules.values() if isinstance(rule, Cap)}) > CAPS:
        raise NextclickError(f"Caps may be on at most {CAPS} different attributes. Delete one.")
    return dict(sorted(rules.items()))


def strategies_named(rules: Iterable[Rule]) -> list[str]:
    names = []
    for rule in rules:
        if isinstance(rule, Scenario) and rule.strategy:
            names.append(rule.strategy)
        elif isinstance(rule, Experiment):
            names += [variant.strategy for variant in rule.variants]
    return names


def in_force(rules: dict[str, Rule], time: float) -> tuple[dict[str, Rule], float, float]:
    """The rules that hold at a time, and from when until when that stays so."""
    holding, since, until = {}, -math.inf, math.inf
    for rule_id, rule in rules.items():
        start, stop = _seconds(rule.starts_at, -math.inf), _seconds(rule.ends_at, math.inf)
        if start <= time < stop:
            holding[rule_id] = rule
        since = max(since, *(edge for edge in (start, stop, since) if edge <= time))
        until = min(until, *(edge for edge in (start, stop, until) if edge > time))
    return holding, since, until


def scenario_of(holding: Mapping[str, Rule], name: str) -> Scenario:
    """An unknown name gets the default scenario."""
    if isinstance(rule := holding.get(name), Scenario):
        return rule
    return SHIPPED_SCENARIOS.get(name) or scenario_of(holding, DEFAULT_SCENARIO)


def rules_of(holding: Mapping[str, Rule], scenario: str) -> dict[str, Rule]:
    return {key: rule for key, rule in holding.items() if not rule.scenarios or scenario in rule.scenarios}


def required_of(scenario: Scenario, rules: Iterable[Rule], options: ListOptions) -> tuple[Filter, ...]:
    """A call may replace its scenario's filters, but not a rule's."""
    own = scenario.filters if options.filters is None else options.filters
    return own + tuple(test for rule in rules if isinstance(rule, Require) for test in rule.selection)


def experiment_of(holding: Mapping[str, Rule], scenario: str) -> tuple[str, Experiment] | None:
    """A scenario with a strategy of its own joins only an experiment that names it."""
    has_own = bool(scenario_of(holding, scenario).strategy)
    for rule_id, rule in holding.items():
        if isinstance(rule, Experiment) and (scenario in rule.scenarios or not (rule.scenarios or has_own)):
            return rule_id, rule
    return None


def variant_of(experiment_id: str, experiment: Experiment, visitor_id: str) -> Variant:
    draw = xxh3_64_intdigest(visitor_id.encode(), xxh3_64_intdigest(experiment_id.encode())) / 2**64
    left = draw * sum(variant.weight for variant in experiment.variants)
    for variant in experiment.variants:
        left -= variant.weight
        if left < 0:
            break
    return variant


class Trigger:
    """When a campaign speaks to a session."""

    def __init__(self, campaign: Campaign) -> None:
        self._phrases = {phrase: set(words(phrase)) for phrase in map(normalise, campaign.keywords)}
        self._facets: dict[str, Range | set[str]] = {}
        for name, wanted in campaign.facets.items():
            values = wanted if isinstance(wanted, tuple) else (wanted,)
            texts = {as_text(value) for value in values if not isinstance(value, Range)}
            self._facets[normalise(name)] = wanted if isinstance(wanted, Range) else texts
        self.always = not (self._phrases or self._facets)
        # Searches that share none of these with `hints_of` cannot match, which is quick to see.
        self.hints = set(self._phrases).union(*self._phrases.values())
        for name, accepted in self._facets.items():
            self.hints |= accepted if isinstance(accepted, set) else {name}

    def preference(self, searches: Searches, keywords: Iterable[Keyword]) -> float | None:
        """The profile's weight on what triggers the campaign, or None if nothing does."""
        matched: set[tuple[str, str]] = set()
        by_facet: dict[str, set[tuple[str, str]]] = {}
        for search in searches.recent:
            typed = set(words(search.query))
            if search.query in self._phrases or any(
                phrase and phrase <= typed for phrase in self._phrases.values()
            ):
                matched.add((QUERY, search.query))
            for name, wanted in self._facets.items():
                if isinstance(wanted, set) and search.query in wanted:
                    by_facet.setdefault(name, set()).add((QUERY, search.query))
            for name, value in search.facets:
                if value in self._phrases:
                    matched.add((name, ranged(name, value)))
                wanted = self._facets.get(name, set())
                if wanted.holds(as_number(value)) if isinstance(wanted, Range) else value in wanted:
                    by_facet.setdefault(name, set()).add((name, ranged(name, value)))
        if len(by_facet) == len(self._facets):
            matched.update(*by_facet.values())
        if not matched:
            return None
        return sum(keyword.weight for keyword in keywords if (keyword.parameter, keyword.value) in matched)


def hints_of(searches: Searches) -> set[str]:
    hints: set[str] = set()
    for search in searches.recent:
        hints.update((search.query,), words(search.query), *search.facets)
    return hints


def _seconds(moment: datetime | None, default: float) -> float:
    return moment.timestamp() if moment else default
