"""The lists that a made-up visitor would get, with the rule being edited and without it."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from starlette.responses import Response

from nextclick.console.call import PageCall
from nextclick.console.rule_checks import doubts
from nextclick.console.rule_forms import FormError, spelled, split
from nextclick.console.rule_pages import change_of, find_item
from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events.contract import Event, RecommendedItem
from nextclick.events.rules import (
    DEFAULT_SCENARIO,
    Campaign,
    Experiment,
    Filter,
    ListOptions,
    Range,
    Rule,
    RuleChange,
    Scenario,
)
from nextclick.rules.experiments import strategy_in
from nextclick.rules.rulebook import scenario_named, scenarios_of

_LONGEST_QUERY = 200
_LONGEST_FACETS = 1000


class PreviewColumn(NamedTuple):
    """`items` is None for a strategy that has not started, in whose place the engine would use another."""

    heading: str
    items: list[RecommendedItem] | None


async def preview(call: PageCall) -> Response:
    if not call.form.text("key"):
        call.form["key"] = "preview"
    try:
        change = await change_of(call)
        found = await doubts(call, change)
        assert change.rule
        rule = replace(change.rule, starts_at=None, ends_at=None)
        change, events = RuleChange(change.id, rule), await _visit(call, change)
        columns = []
        for heading, changes, strategy in _cases(call, change, events[-1].scenario or DEFAULT_SCENARIO):
            items = await call.backend.inspect(partial(_list, events, changes, strategy))
            columns.append(PreviewColumn(heading, items))
    except NextclickError as error:
        return await call.render("preview.html", problem=str(error))
    return await call.render(
        "preview.html",
        problem=None,
        doubts=found,
        rule=rule,
        rule_id=change.id,
        events=events,
        columns=columns,
        compares=not isinstance(rule, Experiment),
        takes_turns=isinstance(rule, Campaign) and bool(rule.filters),
    )


def _list(
    events: list[Event], changes: list[RuleChange], strategy: str | None, engine: Engine
) -> list[RecommendedItem] | None:
    if strategy and not engine.is_running(strategy):
        return None
    return engine.preview(
        [*events[:-1], replace(events[-1], options=ListOptions(strategy=strategy))], changes
    )


def _cases(
    call: PageCall, change: RuleChange, scenario: str
) -> list[tuple[str, list[RuleChange], str | None]]:
    if isinstance(rule := change.rule, Experiment):
        now = call.backend.rules
        return [
            (f"{each.name}: {each.strategy}", [change], strategy_in(rule, each, scenario, now))
            for each in rule.variants
        ]
    if isinstance(change.rule, Scenario):
        return [("With these settings", [change], change.rule.strategy), ("As it is now", [], None)]
    return [("With this rule", [change], None), ("Without it", [RuleChange(change.id)], None)]


async def _visit(call: PageCall, change: RuleChange) -> list[Event]:
    """What the form says that the visitor did, and whatever else the rule needs to have an effect."""
    form, rule, index = call.form, change.rule, call.console.index
    assert rule
    filters: tuple[Filter, ...] = getattr(rule, "filters", ())
    scenario = change.id if isinstance(rule, Scenario) else form.text("try_scenario")
    visitor = Event("preview", "request", call.now, scenario=scenario or _where_it_applies(call, rule))
    query, facets = form.text("try_query")[:_LONGEST_QUERY] or None, _typed_facets(form.text("try_facets"))
    if isinstance(rule, Campaign) and not (query or facets):
        query = next(iter(rule.keywords), None)
        facets = {} if query else {name: (_sample(wanted),) for name, wanted in rule.facets.items()}
    for test in filters:
        if test.facet and not form.text("try_facets"):
            facets[test.facet] = tuple(map(spelled, index.values_of(test.attribute)[0][:1]))
    visitor.facets = {name: values for name, values in facets.items() if values} or None
    events = (
        [replace(visitor, type="search", query=query)]
        if query or (facets and isinstance(rule, Campaign))
        else []
    )
    opened = [await find_item(call, form.text("try_item"), "try_item")] if form.text("try_item") else []
    if not opened and any(test.relative for test in filters):
        opened = [item.item_id for item in await call.backend.inspect(lambda engine: engine.popular(1))]
    return events + [replace(visitor, type="view", item_id=item_id) for item_id in opened] or [visitor]


def _where_it_applies(call: PageCall, rule: Rule) -> str | None:
    """For a pin, the list must be long enough."""
    rules, names = call.backend.rules, rule.scenarios or scenarios_of(call.backend.rules)
    position, usual = getattr(rule, "position", 1), call.backend.settings.engine.top
    long_enough = (name for name in names if (scenario_named(name, rules).top or usual) >= position)
    return next(long_enough, next(iter(names)))


def _typed_facets(text: str) -> dict[str, tuple[str, ...]]:
    """
    >>> _typed_facets("colour: red, blue; price: 10-50")
    {'colour': ('red', 'blue'), 'price': ('10-50',)}
    """
    pairs = [part.partition(":") for part in text[:_LONGEST_FACETS].split(";") if part.strip()]
    if not all(name.strip() and values.strip() for name, _, values in pairs):
        raise FormError("try_facets", "Write the facets like this: colour: red, blue; price: 10-50")
    return {name.strip(): tuple(split(values, "try_facets")) for name, _, values in pairs}


def _sample(wanted: str | float | tuple[str | float, ...] | Range) -> str:
    if isinstance(wanted, Range):
        return spelled(wanted.max if wanted.max is not None else wanted.min or 0)
    return spelled(wanted[0] if isinstance(wanted, tuple) else wanted)
