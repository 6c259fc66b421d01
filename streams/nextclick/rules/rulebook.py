"""The rules that users have set, and the scenarios that exist without any."""

from collections.abc import Callable, Iterable, Mapping

from nextclick.catalog.filters import name_of
from nextclick.errors import NextclickError
from nextclick.events.rules import (
    DEFAULT_SCENARIO,
    MOST_RULES,
    SEARCH_SCENARIO,
    Cap,
    Experiment,
    Rule,
    RuleChange,
    Scenario,
)
from nextclick_models.base.specs import CAPS

HOME = "home"
CART = "cart"  # whatever its strategy, it never offers what is in the cart
SHIPPED_SCENARIOS = {
    DEFAULT_SCENARIO: Scenario(name="Default"),
    HOME: Scenario(name="Home page", top=8),
    "item": Scenario(name="Item page"),
    SEARCH_SCENARIO: Scenario(name="Search results"),
    CART: Scenario(name="Cart", top=4),
    "recently_viewed": Scenario(name="Recently viewed", top=8, strategy="recent"),
}


def scenarios_of(rules: Mapping[str, Rule]) -> dict[str, Scenario]:
    return SHIPPED_SCENARIOS | {name: rule for name, rule in rules.items() if isinstance(rule, Scenario)}


def scenario_named(name: str, rules: Mapping[str, Rule]) -> Scenario:
    """An unknown name gets the default scenario."""
    if isinstance(rule := rules.get(name), Scenario):
        return rule
    return SHIPPED_SCENARIOS.get(name) or scenario_named(DEFAULT_SCENARIO, rules)


def matches_facets(name: str, scenario: Scenario) -> bool:
    return name == SEARCH_SCENARIO if scenario.match_facets is None else scenario.match_facets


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
    if len({name_of(rule.attribute) for rule in rules.values() if isinstance(rule, Cap)}) > CAPS:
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
