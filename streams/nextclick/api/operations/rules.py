"""Campaigns, scenarios, experiments and the other rules over HTTP. All share one set of ids."""

from collections.abc import Iterator
from functools import partial, update_wrapper
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.responses import Response

from nextclick.api.calls import Call, Operation, Refusal, json
from nextclick.events import values
from nextclick.events.rules import Campaign, Experiment, Rule, RuleChange, Scenario
from nextclick.events.times import moment


async def list_rules(call: Call, kind: Any) -> Response:
    """An object with one entry for each id."""
    return json({rule_id: rule for rule_id, rule in (await _rules(call)).items() if isinstance(rule, kind)})


async def get_rule(call: Call, kind: Any) -> Response:
    """As it was set."""
    return json(await _found(call, kind))


async def put_rule(call: Call, kind: Any) -> Response:
    """Makes it, or replaces it whole. It takes effect within a second."""
    change = _change(call.id, values.decode_json(await call.body()), kind)
    earlier = (await _rules(call)).get(call.id)
    if earlier and not isinstance(earlier, kind):
        raise Refusal(409, f"A {_name(type(earlier))} has the id {values.shown(call.id)}. Choose another.")
    await call.site.backend.change_rules([replace(change, by=call.signer.name)])
    return json(change.rule)


async def delete_rule(call: Call, kind: Any) -> Response:
    """It ends within a second."""
    await _found(call, kind)
    await call.site.backend.change_rules([RuleChange(call.id, by=call.signer.name)])
    return Response(status_code=204)


async def get_history(call: Call) -> Response:
    """Every change with its time and key, earliest first. It is a file for `nextclick replay --rules`."""
    return json(await call.site.backend.rule_history())


async def _rules(call: Call) -> dict[str, Rule]:
    await call.site.backend.catch_up(catalog=False)
    return dict(call.site.backend.rules)


async def _found(call: Call, kind: Any) -> Rule:
    rule = (await _rules(call)).get(call.id)
    if rule is None or not isinstance(rule, kind):
        raise Refusal(404, f"There is no {_name(kind)} {values.shown(call.id)}.")
    return rule


def _change(rule_id: str, given: object, kind: Any) -> RuleChange:
    if not isinstance(given, dict):
        raise Refusal(400, f"A {_name(kind)} is a JSON object.")
    fields = {
        name: value for name, value in given.items() if value is not None and (name, value) != ("id", rule_id)
    }
    if kind is not Rule:
        fields.setdefault("kind", _name(kind))
    for name in fields.keys() & {"starts_at", "ends_at"}:
        try:
            fields[name] = moment(fields[name])
        except values.Invalid as why:
            raise Refusal(400, f"{name} is wrong: {why}.") from None
    try:
        return msgspec.convert({"id": rule_id, "rule": msgspec.convert(fields, kind)}, RuleChange)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"The {_name(kind)} is wrong: {error}.") from None


def _name(kind: Any) -> str:
    return "rule" if kind is Rule else str(kind.__name__).lower()


def _operations(kind: Any, example: object) -> Iterator[Operation]:
    name = _name(kind)
    group, one = f"{name.title()}s", f"/v1/{name}s/{{id}}"
    listing, getting, putting, deleting = (
        update_wrapper(partial(handler, kind=kind), handler)
        for handler in (list_rules, get_rule, put_rule, delete_rule)
    )
    yield Operation("PUT", one, putting, "merchandiser", group, f"Set the {name}", kind, kind, example)
    yield Operation("GET", one, getting, "viewer", group, f"Get the {name}", kind)
    yield Operation("DELETE", one, deleting, "merchandiser", group, f"Delete the {name}")
    yield Operation("GET", f"/v1/{name}s", listing, "viewer", group, f"List the {name}s", dict[str, kind])


_VARIANTS = [{"name": "ours", "strategy": "learned", "weight": 9}, {"name": "none", "strategy": "holdout"}]

OPERATIONS = [
    *_operations(Campaign, {"item_id": "tent", "keywords": ["camping"], "ends_at": "2030-09-01T00:00:00Z"}),
    *_operations(Scenario, {"top": 4, "filters": [{"attribute": "price", "max": 20}]}),
    *_operations(Experiment, {"variants": _VARIANTS, "scenarios": ["item"]}),
    *_operations(Rule, {"kind": "block", "filters": [{"attribute": "category", "any_of": ["knives"]}]}),
    Operation(
        "GET", "/v1/rule-history", get_history, "viewer", "Rules", "Export the history", list[RuleChange]
    ),
]
