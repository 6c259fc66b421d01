"""Lists of campaigns, other rules and scenarios, and the editor of them all."""

import re
import secrets
from hashlib import blake2b

import msgspec
from msgspec.structs import replace
from starlette.responses import Response

from nextclick.console import wording
from nextclick.console.call import NotFound, PageCall, redirect
from nextclick.console.figure_pages import rows_by
from nextclick.console.paging import page_of
from nextclick.console.rule_checks import check_attributes, doubts
from nextclick.console.rule_forms import (
    FACET_TESTS,
    TESTS,
    FormError,
    RuleForm,
    blank_form,
    form_of,
    kind_of,
    rule_of,
)
from nextclick.engine.strategies import STRATEGIES
from nextclick.errors import NextclickError
from nextclick.events.rules import Experiment, Rule, RuleChange, Scenario
from nextclick.hosts.backend import Unavailable
from nextclick.rules.experiments import refuse_overlaps
from nextclick.rules.rulebook import SHIPPED_SCENARIOS, matches_facets, scenarios_of
from nextclick.stores.reader import EVER
from nextclick.stores.tables import key_text

PAGE_ROWS = 50


async def campaigns(call: PageCall) -> Response:
    summary = await call.figures.summary(EVER, traffic=False, results=True)
    results = {row.name: row for row in rows_by(summary, "rule_id")}
    return await _listing(call, "campaigns", result_of=lambda rule_id: results.get(key_text(rule_id)))


async def rules(call: PageCall) -> Response:
    return await _listing(call, "rules")


async def scenarios(call: PageCall) -> Response:
    return await call.render(
        "scenarios.html",
        page=page_of(call, list(scenarios_of(call.backend.rules).items()), PAGE_ROWS),
        matches_facets=matches_facets,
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
        page=page_of(call, found, PAGE_ROWS),
        query=call.query("q"),
        kind_of=kind_of,
        done=call.query("done"),
        **values,
    )


async def edit(call: PageCall) -> Response:
    rule_id = call.query("id")
    if rule_id:
        rule = _existing(call, rule_id)
        form = form_of(rule, call.console.zone)
        form["version"] = _version(call.backend.rules.get(rule_id))
        return await _editor(call, kind_of(rule), rule_id, form)
    form = blank_form(call.query("kind"), call.backend.settings.engine.strategy)
    form["suffix"] = secrets.token_hex(4)  # of the id, so that sending the form twice makes one rule
    if call.query("item"):
        form["items"], form["item_id"] = "one", call.query("item")
    return await _editor(call, _kind(call.query("kind")), "", form)


async def save(call: PageCall) -> Response:
    form, kind = call.form, _kind(call.form.text("kind"))
    try:
        change = await change_of(call)
        if change.rule != call.backend.rules.get(change.id):  # or else it was sent twice
            _check_current(call, change.id)
            await _keep_variants(call, change)
            found = await doubts(call, change)
            if found and form.text("despite") != _version(found):
                return await _editor(call, kind, form.get("id", ""), form, None, 400, found)
            await call.backend.change_rules([change])
    except NextclickError as error:
        mistake = error if isinstance(error, FormError) else FormError("", str(error))
        status = 503 if isinstance(error, Unavailable) else 409 if isinstance(error, _Outdated) else 400
        return await _editor(call, kind, form.get("id", ""), form, mistake, status)
    return redirect(f"/{wording.KINDS[kind].section}", done="saved")


async def end(call: PageCall) -> Response:
    rule_id = call.form.get("id", "")
    rule = _existing(call, rule_id)
    if wording.status(rule, call.now) == "Active":
        await call.backend.change_rules([RuleChange(rule_id, replace(rule, ends_at=call.now), by=call.name)])
    return redirect(f"/{wording.KINDS[kind_of(rule)].section}", done="ended")


async def delete(call: PageCall) -> Response:
    rule_id, kind = call.form.get("id", ""), call.form.text("kind")
    if rule := call.backend.rules.get(rule_id):  # or else it was sent twice
        await call.backend.change_rules([RuleChange(rule_id, by=call.name)])
    return redirect(f"/{wording.KINDS[kind_of(rule) if rule else _kind(kind)].section}", done="deleted")


async def change_of(call: PageCall) -> RuleChange:
    """What the posted form asks for. Raises `NextclickError`."""
    form, kind, rules = call.form, _kind(call.form.text("kind")), call.backend.rules
    rule_id = form.get("id", "") or _made_before(call)
    earlier = rules.get(rule_id)
    if earlier and kind_of(earlier) != kind:
        raise FormError("", "Someone has made this into a rule of another kind. Open it again from its list.")
    if form.text("items") == "one" and form.text("item_id") not in ("", getattr(earlier, "item_id", None)):
        form["item_id"] = await find_item(call, form.text("item_id"), "item_id")
    rule = rule_of(kind, form, call.console.zone)
    if await call.console.index.refresh():
        check_attributes(call.console.index.attributes, rule, earlier)
    rule_id = rule_id or _new_id(call, rule)
    refuse_overlaps([rule_id], rules, {**rules, rule_id: rule}, call.now)
    return RuleChange(rule_id, rule, by=call.name or None)


class _Outdated(FormError):
    pass


def _check_current(call: PageCall, rule_id: str) -> None:
    """Once told, the user may save again: the form then stands for the rule as it is now."""
    form, stored = call.form, call.backend.rules.get(rule_id)
    is_new = not form.get("id")
    if not stored if is_new else form.get("version", _version(stored)) == _version(stored):
        return
    form["id"], form["version"] = rule_id, _version(stored)
    if is_new:
        what, effect = "This form has been saved before", "change that rule"
    elif stored is None:
        what, effect = "This was deleted after you opened it", "bring it back"
    elif wording.status(stored, call.now) == "Ended":
        what, effect = "This was ended or changed after you opened it", "run it with the dates below"
    else:
        what, effect = "This was changed after you opened it", "replace that change with yours"
    raise _Outdated("", f"{what}, so nothing was saved. Save again to {effect}.")


def _version(state: object) -> str:
    return blake2b(msgspec.json.encode(state), digest_size=8).hexdigest()


def _suffix(call: PageCall) -> str:
    return call.form.text("suffix") if re.fullmatch(r"[0-9a-f]{8}", call.form.text("suffix")) else ""


def _made_before(call: PageCall) -> str:
    """The id of the rule that this form for a new one has already made, if any."""
    ending = f"-{_suffix(call)}"
    return next((each for each in call.backend.rules if each.endswith(ending)), "") if _suffix(call) else ""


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
    if not named and await call.console.index.is_known(text):
        return text
    problem = "Several items are" if named else "No item is"
    raise FormError(field, f"{problem} called “{text}”. Choose one of the suggestions, or type its id.")


def _new_id(call: PageCall, rule: Rule) -> str:
    if not isinstance(rule, Scenario):
        # Results are kept by id, so a new rule must not take that of a deleted one.
        words = re.findall(r"[a-z0-9]+", (rule.name or "").lower())[:5] or [kind_of(rule)]
        return f"{'-'.join(words)[:60]}-{_suffix(call) or secrets.token_hex(4)}"
    key = call.form.text("key")
    if not re.fullmatch(r"[\w.-]{1,64}", key):
        raise FormError(
            "key", "Give a key of up to 64 letters, digits, dashes and underscores, like blog_post."
        )
    if call.backend.rules.get(key, None if key in SHIPPED_SCENARIOS else rule) != rule:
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
    found: list[str] | None = None,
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
        tests={"filter": TESTS, "facet": {test: TESTS[test] for test in FACET_TESTS}},
        doubts=found,
        despite=_version(found) if found else "",
        matches_facets=matches_facets(rule_id, Scenario()),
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
