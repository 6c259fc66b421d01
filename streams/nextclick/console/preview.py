"""The lists that a made-up visitor would get, with the rule being edited and without it."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from starlette.responses import Response

from nextclick.console.call import PageCall
from nextclick.console.rule_forms import spelled
from nextclick.console.rule_pages import change_of, find_item
from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events.contract import Event, RecommendedItem
from nextclick.events.rules import Campaign, Experiment, ListOptions, Range, RuleChange, Scenario

_LONGEST_QUERY = 200


class PreviewColumn(NamedTuple):
    """`items` is None for a strategy that has not started, in whose place the engine would use another."""

    heading: str
    items: list[RecommendedItem] | None


async def preview(call: PageCall) -> Response:
    if not call.form.text("key"):
        call.form["key"] = "preview"
    try:
        change = await change_of(call)
        assert change.rule
        rule = replace(change.rule, starts_at=None, ends_at=None)
        change, events = RuleChange(change.id, rule), await _visit(call, change)
        columns = []
        for heading, changes, strategy in _cases(change):
            items = await call.backend.inspect(partial(_list, events, changes, strategy))
            columns.append(PreviewColumn(heading, items))
    except NextclickError as error:
        return await call.render("preview.html", problem=str(error))
    return await call.render(
        "preview.html",
        problem=None,
        rule=rule,
        rule_id=change.id,
        events=events,
        columns=columns,
        compares=not isinstance(rule, Experiment),
    )


def _list(
    events: list[Event], changes: list[RuleChange], strategy: str | None, engine: Engine
) -> list[RecommendedItem] | None:
    if strategy and not engine.is_running(strategy):
        return None
    return engine.preview(
        [*events[:-1], replace(events[-1], options=ListOptions(strategy=strategy))], changes
    )


def _cases(change: RuleChange) -> list[tuple[str, list[RuleChange], str | None]]:
    if isinstance(change.rule, Experiment):
        return [(f"{each.name}: {each.strategy}", [change], each.strategy) for each in change.rule.variants]
    if isinstance(change.rule, Scenario):
        return [("With these settings", [change], change.rule.strategy), ("As it is now", [], None)]
    return [("With this rule", [change], None), ("Without it", [RuleChange(change.id)], None)]


async def _visit(call: PageCall, change: RuleChange) -> list[Event]:
    """What the form says that the visitor did. If it names no search, one that triggers the campaign."""
    form, rule = call.form, change.rule
    assert rule
    scenario = change.id if isinstance(rule, Scenario) else form.text("try_scenario")
    visitor = Event("preview", "request", call.now, scenario=scenario or next(iter(rule.scenarios), None))
    events = []
    if query := form.text("try_query")[:_LONGEST_QUERY]:
        events.append(replace(visitor, type="search", query=query))
    elif isinstance(rule, Campaign) and rule.keywords:
        events.append(replace(visitor, type="search", query=rule.keywords[0]))
    elif isinstance(rule, Campaign) and rule.facets:
        facets = {name: (_sample(wanted),) for name, wanted in rule.facets.items()}
        events.append(replace(visitor, type="search", facets=facets))
    if form.text("try_item"):
        item_id = await find_item(call, form.text("try_item"), "try_item")
        events.append(replace(visitor, type="view", item_id=item_id))
    return events or [visitor]


def _sample(wanted: str | float | tuple[str | float, ...] | Range) -> str:
    if isinstance(wanted, Range):
        return spelled(wanted.max if wanted.max is not None else wanted.min or 0)
    return spelled(wanted[0] if isinstance(wanted, tuple) else wanted)
