"""Why a rule that is well formed may still not work. The editor says so before it saves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import partial
from itertools import islice

from nextclick.catalog.filters import FIELDS, ITEM_ID, Context, conditions, keys_of, name_of
from nextclick.catalog.text import as_text, normalise
from nextclick.console.call import PageCall
from nextclick.console.rule_forms import FormError, spelled
from nextclick.engine.engine import Engine
from nextclick.engine.strategies import find_strategy
from nextclick.events import rules
from nextclick.events.rules import Filter, Rule, RuleChange, Value
from nextclick.rules.eligibility import Eligibility
from nextclick.rules.resolver import ListSpec, Resolver
from nextclick.rules.rulebook import scenarios_of
from nextclick_models.base.attributes import INFINITY

_NEVER = datetime.max.replace(tzinfo=UTC)
_KEYWORDS_READ = 2000
_MOST_DOUBTS = 8


def check_attributes(attributes: list[str], rule: Rule, earlier: Rule | None) -> None:
    """A misspelt attribute matches nothing, which under “allow only” would empty every list."""

    def named(each: Rule | None) -> dict[str, str]:
        names = {test.attribute: "filter_attribute" for test in getattr(each, "filters", ())}
        return names | {getattr(each, name): name for name in ("by", "attribute") if getattr(each, name, "")}

    known = set(map(name_of, ("item_id", *FIELDS, *attributes)))
    for name, field in named(rule).items():
        if name not in named(earlier) and name_of(name) not in known:
            offered = ", ".join(["price", *attributes][:20])
            raise FormError(field, f"The catalog has no attribute “{name}”. It has: {offered}.")


async def doubts(call: PageCall, change: RuleChange) -> list[str]:
    """None is an error, since the catalog and the searches may yet change."""
    rule, found = change.rule, []
    assert rule
    if rule.ends_at and rule.ends_at <= call.now:
        found.append("Its end has passed, so it has no effect.")
    if call.backend.catalog and await call.console.index.refresh():
        found += islice(_of_values(call, rule), _MOST_DOUBTS)
    if isinstance(rule, rules.Boost) and rule.factor == 1:
        found.append("A factor of 1 changes nothing.")
    if isinstance(rule, rules.Campaign):
        found += await _of_facets(call, rule)
    if isinstance(rule, rules.Pin | rules.Campaign):
        found += _of_place(call, change.id, rule)
    return found[:_MOST_DOUBTS]


def _of_values(call: PageCall, rule: Rule) -> Iterator[str]:
    index, by = call.console.index, getattr(rule, "by", None)
    if by and not _has_numbers(index.values_of(by)[0]):
        yield f"“{by}” is no number, so nothing can be boosted by it."
    if getattr(rule, "strategy", None) == "latest" and not index.values_of("published_at")[0]:
        yield "No item has a published_at, so there are no latest items."
    for test in getattr(rule, "filters", ()):
        name, listed = test.attribute, (*test.any_of, *test.none_of)
        if name_of(name) == ITEM_ID:
            partial_catalog = call.backend.settings.engine.partial_catalog
            unknown = (each for each in listed if not (partial_catalog or str(each) in call.backend.catalog))
            yield from (f"The catalog has no item “{spelled(each)}”." for each in unknown)
            continue
        values, are_all = index.values_of(name)
        for value in _missing(listed, values) if are_all else ():
            yield f"No item has “{spelled(value)}” as its {name}.{_suggestion(value, values)}"
        is_bounded = test.min is not None or test.max is not None
        if name == by or not (is_bounded or test.max_age_days or test.relative in ("higher", "lower")):
            continue
        if not _has_numbers(values):
            yield f"No item has a number or a date as its {name}, so none can pass."
        elif is_bounded and are_all:
            [bounds] = conditions([Filter(name, min=test.min, max=test.max)], Context())
            if not any(low <= keys_of(each)[0] <= high for each in values for low, high in bounds.ranges):
                yield f"No item's {name} is in that range."


async def _of_facets(call: PageCall, campaign: rules.Campaign) -> list[str]:
    """A site's search filters are known from its catalog, and from the searches that led to clicks."""
    found, searched, index = [], None, call.console.index
    for name, wanted in campaign.facets.items():
        listed = () if isinstance(wanted, rules.Range) else wanted if isinstance(wanted, tuple) else (wanted,)
        values, are_all = index.values_of(name)
        if values and (not are_all or not _missing(listed, values)):
            continue
        searched = await call.backend.inspect(_searched) if searched is None else searched
        values += searched.get(normalise(name), ())
        if not values:
            names = [*searched, *index.attributes, "price"]
            found.append(f"No search or item is known to have “{name}”.{_suggestion(name, names)}")
        for value in _missing(listed, values) if values else ():
            if len(found) < _MOST_DOUBTS and not _has_numbers([value]):  # numbers are learned as ranges
                unknown = f"No search or item is known to have “{spelled(value)}” as its {name}."
                found.append(unknown + _suggestion(value, values))
    return found


def _searched(engine: Engine) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for keyword in engine.top_keywords(_KEYWORDS_READ):
        found.setdefault(keyword.parameter, []).append(keyword.value)
    return found


def _of_place(call: PageCall, rule_id: str, rule: rules.Pin | rules.Campaign) -> Iterator[str]:
    """Judged by the rules that will be in force when it starts."""
    backend, start = call.backend, max(call.now, rule.starts_at or call.now)
    resolver: Resolver[ListSpec] = Resolver(
        backend.rules, backend.settings.engine, find_strategy, lambda spec: spec
    )
    names = rule.scenarios or scenarios_of(backend.rules)
    specs = [resolver.resolve(name, None, None, start.timestamp()) for name in names]
    specs = [spec for spec in specs if rule.scenarios or not spec.closed]
    fails = any if rule.scenarios else all
    if rule.item_id is not None and specs:
        item_id, row = str(rule.item_id), backend.catalog.without_embedding(str(rule.item_id))
        judge = partial(Eligibility, backend.catalog, partial_catalog=backend.settings.engine.partial_catalog)
        if not backend.catalog.is_available(item_id, row):
            yield "The item is unavailable, so no list will hold it."
        elif fails(not judge(spec, now=start.timestamp()).allows(item_id, row) for spec in specs):
            yield "The catalog, a block or a filter keeps this item out of the list."
    if isinstance(rule, rules.Pin):
        yield from _of_position(backend.rules, rule_id, rule, start, specs)


def _of_position(
    stored: Mapping[str, Rule], pin_id: str, pin: rules.Pin, start: datetime, specs: list[ListSpec]
) -> Iterator[str]:
    position, short = f"position {pin.position}", [spec for spec in specs if spec.top < pin.position]
    if short and pin.scenarios:
        yield f"The list of {short[0].scenario} has {short[0].top} items, so it has no {position}."
    elif short and short == specs:
        yield f"The longest list has {max(spec.top for spec in specs)} items, so none has {position}."
    for other_id, other in stored.items():
        if other_id != pin_id and isinstance(other, rules.Pin) and other.position == pin.position:
            meets = not (pin.scenarios and other.scenarios) or {*pin.scenarios} & {*other.scenarios}
            end = min(pin.ends_at or _NEVER, other.ends_at or _NEVER)
            if meets and max(start, other.starts_at or start) < end:
                yield f"The pin “{other.name or other_id}” holds {position} too, so one of them moves."


def _has_numbers(values: Iterable[Value]) -> bool:
    return any(keys_of(each)[0] < INFINITY for each in values)


def _missing(listed: Sequence[Value], values: Iterable[Value]) -> list[Value]:
    keys = {key for each in values for key in keys_of(each)} if listed else set()
    return [each for each in listed if keys_of(each)[0] not in keys]


def _suggestion(typed: Value, known: Sequence[Value]) -> str:
    spellings = {as_text(each): spelled(each) for each in known}
    close = get_close_matches(as_text(typed), spellings, 1)
    return f" Did you mean “{spellings[close[0]]}”?" if close else ""
