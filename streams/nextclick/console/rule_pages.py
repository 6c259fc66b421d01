"""Lists of campaigns, other rules and scenarios, and the editor of them all."""

import re
import secrets
from collections.abc import Mapping

from msgspec.structs import replace
from starlette.responses import Response

from nextclick.console import wording
from nextclick.console.call import NotFound, PageCall, redirect
from nextclick.console.figure_pages import rows_by
from nextclick.console.rule_forms import TESTS, FormError, RuleForm, blank_form, form_of, kind_of, rule_of
from nextclick.engine.strategies import STRATEGIES
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Experiment, Rule, RuleChange, Scenario
from nextclick.hosts.backend import Unavailable
from nextclick.rules.rulebook import SHIPPED_SCENARIOS
from nextclick.stores.reader import EVER
from nextclick.stores.tables import key_text

PAGE_ROWS = 100


async def campaigns(call: PageCall) -> Response:
    summary = await call.figures.summary(EVER, results=True)
    results = {row.name: row for row in rows_by(summary, "rule_id")}
    return await _listing(call, "campaigns", result_of=lambda rule_id: results.get(key_text(rule_id)))


async def rules(call: PageCall) -> Response:
    return await _listing(call, "rules")


async def scenarios(call: PageCall) -> Response:
    return await call.render(
        "scenarios.html",
        scenarios=scenarios_of(call.backend.rules),
        changed=set(call.backend.rules),
        shipped=SHIPPED_SCENARIOS,
        done=call.query("done"),
    )


async def _listing(call: PageCall, section: str, **values: object) -> Response:
    query = call.query("q").casefold()
    found = [
        (rule_id, rule)
        for rule_id, rule in call.backend.rules.items()
        if wording.KINDS[kind_of(rule)].section == section and query in f"{rule_id} {rule.name}".casefold()
    ]
    order = ("Active", "Scheduled", "Ended")
    found.sort(key=lambda each: (order.index(wording.status(each[1], call.now)), each[1].name or each[0]))
    return await call.render(
        f"{section}.html",
        rules=found[:PAGE_ROWS],
        count=len(found),
        query=call.query("q"),
        kind_of=kind_of,
        done=call.query("done"),
        **values,
    )


def scenarios_of(rules: Mapping[str, Rule]) -> dict[str, Scenario]:
    return SHIPPED_SCENARIOS | {name: rule for name, rule in rules.items() if isinstance(rule, Scenario)}


async def edit(call: PageCall) -> Response:
    rule_id = call.query("id")
    if rule_id:
        rule = _existing(call, rule_id)
        return await _editor(call, kind_of(rule), rule_id, form_of(rule, call.console.zone))
    form = blank_form(call.query("kind"), call.backend.settings.engine.strategy)
    if call.query("item"):
        form["items"], form["item_id"] = "one", call.query("item")
    return await _editor(call, _kind(call.query("kind")), "", form)


async def save(call: PageCall) -> Response:
    kind, rule_id = _kind(call.form.text("kind")), call.form.get("id", "")
    try:
        change = await change_of(call)
        await _keep_variants(call, change)
        await call.backend.change_rules([change])
    except NextclickError as error:
        mistake = error if isinstance(error, FormError) else FormError("", str(error))
        status = 503 if isinstance(error, Unavailable) else 400
        return await _editor(call, kind, rule_id, call.form, mistake, status)
    return redirect(f"/{wording.KINDS[kind].section}", done="saved")


async def end(call: PageCall) -> Response:
    rule_id = call.form.get("id", "")
    rule = _existing(call, rule_id)
    if wording.status(rule, call.now) == "Active":
        await call.backend.change_rules([RuleChange(rule_id, replace(rule, ends_at=call.now))])
    return redirect(f"/{wording.KINDS[kind_of(rule)].section}", done="ended")


async def delete(call: PageCall) -> Response:
    rule_id = call.form.get("id", "")
    rule = _existing(call, rule_id)
    await call.backend.change_rules([RuleChange(rule_id)])
    return redirect(f"/{wording.KINDS[kind_of(rule)].section}", done="deleted")


async def change_of(call: PageCall) -> RuleChange:
    """What the posted form asks for. Raises `FormError`."""
    form, kind, rule_id = call.form, _kind(call.form.text("kind")), call.form.get("id", "")
    earlier = call.backend.rules.get(rule_id)
    if earlier and kind_of(earlier) != kind:
        raise FormError("", "Someone has made this into a rule of another kind. Open it again from its list.")
    if form.text("items") == "one" and form.text("item_id") not in ("", getattr(earlier, "item_id", None)):
        form["item_id"] = await find_item(call, form.text("item_id"), "item_id")
    rule = rule_of(kind, form, call.console.zone)
    if await call.console.index.refresh():
        _check_attributes(call.console.index.attributes, rule, earlier)
    return RuleChange(rule_id or _new_id(call, rule), rule)


async def find_item(call: PageCall, text: str, field: str) -> str:
    """By id or title. A typo must not become an item id, because a campaign would show it to visitors."""
    catalog = call.backend.catalog
    if text in catalog or not catalog:
        return text
    await call.console.index.refresh()
    found = await call.console.index.search(text, 50)
    named = [item_id for item_id in found if call.console.title_of(item_id).casefold() == text.casefold()]
    if len(named) == 1:
        return named[0]
    if not named and await call.backend.inspect(lambda engine: bool(engine.neighbours(text))):
        return text
    problem = "Several items are" if named else "No item is"
    raise FormError(field, f"{problem} called “{text}”. Choose one of the suggestions, or type its id.")


def _check_attributes(attributes: list[str], rule: Rule, earlier: Rule | None) -> None:
    """A misspelt attribute matches nothing, which under “allow only” would empty every list."""

    def named(each: Rule | None) -> dict[str, str]:
        names = {test.attribute: "filter_attribute" for test in getattr(each, "filters", ())}
        return names | {getattr(each, name): name for name in ("by", "attribute") if getattr(each, name, "")}

    known = [*set(CatalogRow.__struct_fields__) - {"attributes"}, *attributes]
    for name, field in named(rule).items():
        if name not in named(earlier) and name.casefold() not in map(str.casefold, known):
            offered = ", ".join(["price", *attributes][:20])
            raise FormError(field, f"The catalog has no attribute “{name}”. It has: {offered}.")


def _new_id(call: PageCall, rule: Rule) -> str:
    if not isinstance(rule, Scenario):
        # Results are kept by id, so a new rule must not take that of a deleted one.
        words = re.findall(r"[a-z0-9]+", (rule.name or "").lower())[:5] or [kind_of(rule)]
        return f"{'-'.join(words)[:60]}-{secrets.token_hex(3)}"
    key = call.form.text("key")
    if not re.fullmatch(r"[\w.-]{1,64}", key):
        raise FormError(
            "key", "Give a key of up to 64 letters, digits, dashes and underscores, like blog_post."
        )
    if key in call.backend.rules or key in SHIPPED_SCENARIOS:
        raise FormError("key", f"The key “{key}” is taken. Choose another, or edit that one.")
    return key


async def _keep_variants(call: PageCall, change: RuleChange) -> None:
    earlier, rule = call.backend.rules.get(change.id), change.rule
    differs = (
        isinstance(earlier, Experiment) and isinstance(rule, Experiment) and earlier.variants != rule.variants
    )
    if differs and key_text(change.id) in await call.figures.experiments():
        raise FormError(
            "variant_name",
            "Visitors are already in these variants, and a change would mix their results. "
            "End this experiment and start a new one.",
        )


async def _editor(
    call: PageCall,
    kind: str,
    rule_id: str,
    form: RuleForm,
    mistake: FormError | None = None,
    status: int = 200,
) -> Response:
    await call.console.index.refresh()
    places = {name: each.name or name for name, each in scenarios_of(call.backend.rules).items()}
    chosen = [form.text("strategy"), *form.getlist("variant_strategy")]
    strategies = [*wording.STRATEGIES, *STRATEGIES, *filter(None, chosen)]
    return await call.render(
        "editor.html",
        status,
        kind=kind,
        rule_id=rule_id,
        stored=call.backend.rules.get(rule_id),
        shipped=rule_id in SHIPPED_SCENARIOS,
        form=form,
        mistake=mistake,
        places=places | {name: name for name in form.getlist("scenarios") if name not in places},
        strategies=list(dict.fromkeys(strategies)),
        attributes=call.console.index.values,
        tests=TESTS,
    )


def _existing(call: PageCall, rule_id: str) -> Rule:
    rule = call.backend.rules.get(rule_id) or SHIPPED_SCENARIOS.get(rule_id)
    if rule is None:
        raise NotFound("There is no such rule. It may have been deleted.")
    return rule


def _kind(kind: str) -> str:
    if kind not in wording.KINDS:
        raise NotFound("There is no such kind of rule.")
    return kind
